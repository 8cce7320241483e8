//! What the relay changes in the request that `claude` composed.
//!
//! The headers, the login, the system prompt, the tools and the model stay as the CLI wrote them.
//! The relay writes the messages, and the settings for which the CLI has no switch. Given a history,
//! the CLI would take milliseconds for each message, drop calls and large images, and end it with a
//! note on the date that no later request could read from the provider's cache.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::history::{self, Turn};
use crate::coder::model::{Error, Kind, Prompt, ToolChoice, is_enforceable};

pub struct Amendments {
    earlier: Vec<Turn>,
    question: Vec<Value>,
    /// Asks for a call in words, of a model that cannot be forced to make one.
    demand: Option<String>,
    tool_names: Vec<String>,
    tool_choice: Option<Value>,
    is_forced: bool,
    max_tokens: Option<u64>,
    stop_sequences: Vec<String>,
    schema: Option<Value>,
}

/// The CLI's request, as far as the relay reads it.
#[derive(Serialize, Deserialize)]
struct Request {
    #[serde(skip_serializing)]
    messages: Vec<Composed>,
    /// One that the model is known to take.
    max_tokens: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<OfferedTool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    output_config: Map<String, Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Composed {
    Blocks { content: Vec<Marked> },
    Other(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Marked {
    cache_control: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct OfferedTool {
    name: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Thinking {
    #[serde(skip_serializing_if = "Option::is_none")]
    budget_tokens: Option<u64>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize)]
struct Amended {
    #[serde(flatten)]
    request: Request,
    messages: Vec<Turn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stop_sequences: Vec<String>,
}

impl Amendments {
    /// `model` is the provider's id.
    pub fn new(prompt: &Prompt, model: &str) -> Self {
        let (earlier, question) = history::turns(&prompt.messages, model);
        let is_forced = prompt.must_call() && can_be_forced(model);
        let is_blank = |sequence: &&String| sequence.trim().is_empty();
        Self {
            earlier,
            question,
            demand: prompt.demand_for_a_call().filter(|_| !is_forced),
            tool_names: prompt.tools.iter().map(|tool| tool.name.clone()).collect(),
            tool_choice: tool_choice(prompt, is_forced),
            is_forced,
            max_tokens: prompt.max_tokens,
            stop_sequences: prompt
                .stop_sequences
                .iter()
                .filter(|it| !is_blank(it))
                .cloned()
                .collect(),
            schema: prompt.schema.clone().filter(is_enforceable),
        }
    }

    /// Whether the next request will begin with this one. If not, the answer's thinking is bound to
    /// words that will be gone, and must never be sent back.
    pub fn is_repeatable(&self) -> bool {
        self.demand.is_none()
    }

    pub fn apply(mut self, body: &[u8]) -> Result<Vec<u8>, Error> {
        let unexpected = |error| Error::protocol("claude", format!("in its request, {error}"));
        let mut request: Request = serde_json::from_slice(body).map_err(unexpected)?;
        let is_offered = |name: &&String| request.tools.iter().any(|tool| tool.name == **name);
        if let Some(name) = self.tool_names.iter().find(|name| !is_offered(name)) {
            let problem =
                format!("`claude` refuses the tool `{name}`; check its parameters' schema");
            return Err(Error::new(Kind::Invalid, problem));
        }

        if let (Some(mark), Some(Value::Object(last))) =
            (request.cache_mark(), self.question.last_mut())
        {
            last.insert("cache_control".into(), mark.clone());
        }
        self.question.extend(self.demand.as_deref().map(history::text));
        self.earlier.push(Turn::User(self.question));

        request.max_tokens = request.max_tokens.min(self.max_tokens.unwrap_or(u64::MAX));
        let budget = request.thinking.as_ref().and_then(|thinking| thinking.budget_tokens);
        if self.is_forced || budget >= Some(request.max_tokens) {
            // The provider refuses to think under either condition.
            request.thinking = None;
            request.rest.shift_remove("context_management");
        }
        if let Some(schema) = self.schema {
            let format = json!({ "type": "json_schema", "schema": schema });
            request.output_config.insert("format".into(), format);
        }
        request.rest.retain(|name, _| !matches!(name.as_str(), "tool_choice" | "stop_sequences"));
        let Self { earlier: messages, tool_choice, stop_sequences, .. } = self;
        serde_json::to_vec(&Amended { request, messages, tool_choice, stop_sequences })
            .map_err(unexpected)
    }
}

impl Request {
    /// The CLI's last cache breakpoint, whose lifetime depends on the login.
    fn cache_mark(&self) -> Option<&Value> {
        self.messages.iter().rev().find_map(|message| match message {
            Composed::Blocks { content } => {
                content.iter().rev().find_map(|it| it.cache_control.as_ref())
            }
            Composed::Other(_) => None,
        })
    }
}

/// Models of the fifth generation refuse a forced tool, and an unknown one may be of it.
fn can_be_forced(model: &str) -> bool {
    model
        .split('-')
        .find_map(|word| word.parse::<u32>().ok())
        .is_some_and(|generation| generation < 5)
}

fn tool_choice(prompt: &Prompt, is_forced: bool) -> Option<Value> {
    let single = prompt.single_call;
    let (kind, name) = match &prompt.tool_choice {
        _ if prompt.tools.is_empty() => return None,
        ToolChoice::None => return Some(json!({ "type": "none" })),
        ToolChoice::Required if is_forced => ("any", None),
        ToolChoice::Named(name) if is_forced => ("tool", Some(name)),
        _ if single => ("auto", None),
        _ => return None,
    };
    let fields = [
        Some(("type", json!(kind))),
        name.map(|name| ("name", json!(name))),
        single.then_some(("disable_parallel_tool_use", json!(true))),
    ];
    Some(fields.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coder::model::{Message, Tool};

    fn amend(prompt: &Prompt, model: &str, tools: &Value) -> Result<Value, Error> {
        let note = json!({ "type": "text", "text": "The date", "cache_control": { "ttl": "1h" } });
        let composed = json!({
            "model": model, "max_tokens": 100, "tools": tools, "thinking": { "type": "adaptive" },
            "messages": [{ "role": "user", "content": "Hi" }, { "role": "system", "content": [note] }],
        });
        let body = Amendments::new(prompt, model).apply(composed.to_string().as_bytes())?;
        Ok(serde_json::from_slice(&body).unwrap())
    }

    fn forcing() -> Prompt {
        Prompt {
            messages: vec![Message::user("Hi")],
            tools: vec![Tool {
                name: "f".into(),
                description: String::new(),
                parameters: json!({}),
            }],
            tool_choice: ToolChoice::Named("f".into()),
            stop_sequences: vec!["\n".into()],
            ..Prompt::default()
        }
    }

    #[test]
    fn a_call_is_forced_where_the_model_allows_it_and_else_asked_for_after_the_cache_mark() {
        let tools = json!([{ "name": "f" }]);
        let question = json!({ "type": "text", "text": "Hi", "cache_control": { "ttl": "1h" } });
        let forced = json!({
            "model": "claude-haiku-4-5", "max_tokens": 100, "tools": tools,
            "tool_choice": { "type": "tool", "name": "f" },
            "messages": [{ "role": "user", "content": [question] }],
        });
        assert_eq!(amend(&forcing(), "claude-haiku-4-5", &tools), Ok(forced));

        let demand = history::text(&forcing().demand_for_a_call().unwrap());
        for model in ["claude-sonnet-5-6", "unknown"] {
            let asked = json!({
                "model": model, "max_tokens": 100, "tools": tools, "thinking": { "type": "adaptive" },
                "messages": [{ "role": "user", "content": [question, demand] }],
            });
            assert_eq!(amend(&forcing(), model, &tools), Ok(asked));
            assert!(!Amendments::new(&forcing(), model).is_repeatable());
        }
    }

    #[test]
    fn a_tool_that_the_cli_left_out_fails_the_request() {
        let error = amend(&forcing(), "m", &json!([])).unwrap_err();
        assert!(error.kind == Kind::Invalid && error.message.contains("`f`"));
    }
}
