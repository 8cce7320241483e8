//! What the scripted model answers, as a function of its script and the request.

use serde::Deserialize;
use serde_json::{Value, json};

/// The words of a refused request.
pub const REFUSAL: &str = "This made-up key is not valid";
/// The end of every turn. It has what careless handling of output would change.
pub const REPLY: &str =
    "Grüße, 世界 — \"quoted\" `code`\n\n\tindented\nsession_id: not-an-id\nThe end.";
/// Hermes may hide a tool behind these two: one finds its name, and the other calls it.
const SEARCH: &str = "tool_search";
const CALL: &str = "tool_call";

/// What the model does with one prompt.
#[derive(Clone)]
pub enum Script {
    /// Makes each call in turn, whatever comes of it, and then gives [`REPLY`].
    Calls(Vec<Call>),
    /// Answers 401 with [`REFUSAL`].
    Refuse,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// In a script, the name without the prefix that Hermes may give it.
    pub tool: String,
    pub arguments: Value,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Text(&'static str),
    Call(Call),
    Refusal,
}

/// A request for a chat completion.
#[derive(Deserialize)]
pub struct Request {
    messages: Vec<Message>,
    tools: Option<Vec<Tool>>,
    pub stream: Option<bool>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Option<Content>,
    tool_calls: Option<Vec<Tool>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    #[serde(default)]
    text: String,
}

/// A tool that is offered, or a call of one.
#[derive(Deserialize)]
struct Tool {
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    parameters: Value,
}

impl Call {
    pub fn new(tool: &str, arguments: Value) -> Self {
        Self { tool: tool.into(), arguments }
    }
}

impl Request {
    /// A request without tools is a side job of Hermes, such as a title.
    pub fn is_turn(&self) -> bool {
        self.tools.as_ref().is_some_and(|tools| !tools.is_empty())
    }

    /// The text of all messages.
    pub fn text(&self) -> String {
        self.messages.iter().map(Message::text).collect::<Vec<_>>().join("\n")
    }

    /// The place of the last user message that has `prompt`.
    pub fn position_of(&self, prompt: &str) -> Option<usize> {
        let has = |message: &Message| message.role == "user" && message.text().contains(prompt);
        self.messages.iter().rposition(has)
    }

    fn offered(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&Function> {
        self.tools.iter().flatten().map(|tool| &tool.function).find(|tool| is_wanted(&tool.name))
    }
}

impl Message {
    fn text(&self) -> String {
        match &self.content {
            Some(Content::Text(text)) => text.clone(),
            Some(Content::Parts(parts)) => parts.iter().map(|part| &*part.text).collect(),
            None => String::new(),
        }
    }
}

impl Script {
    /// The next answer in the turn whose prompt is the message at `start`.
    pub fn answer(&self, request: &Request, start: usize) -> Answer {
        let Self::Calls(calls) = self else { return Answer::Refusal };
        let turn = &request.messages[start..];
        let made: Vec<_> = (turn.iter().flat_map(|message| message.tool_calls.iter().flatten()))
            .map(|call| &*call.function.name)
            .collect();
        let Some(call) = calls.get(made.iter().filter(|name| **name != SEARCH).count()) else {
            return Answer::Text(REPLY);
        };
        let found = turn.last().filter(|_| made.last() == Some(&SEARCH)).map(Message::text);
        Answer::Call(reach(call, request, found.as_deref()))
    }
}

/// How a model would make `call`, given the result of the search that it has just made, if any.
/// A tool that is nowhere to be found is called all the same, as a model might.
fn reach(call: &Call, request: &Request, found: Option<&str>) -> Call {
    let is_it = |name: &str| {
        name == call.tool || name.starts_with("mcp_") && name.ends_with(&format!("_{}", call.tool))
    };
    if let Some(offered) = request.offered(is_it) {
        return Call::new(&offered.name, call.arguments.clone());
    }
    let named = |wanted| request.offered(|name| name == wanted);
    let (Some(search), Some(caller)) = (named(SEARCH), named(CALL)) else { return call.clone() };
    // Later releases take a list where earlier ones take one item.
    let takes = |tool: &Function, key| tool.parameters["properties"].get(key).is_some();
    let Some(found) = found else {
        let (many, one) = (json!({ "queries": [call.tool] }), json!({ "query": call.tool }));
        return Call::new(SEARCH, if takes(search, "queries") { many } else { one });
    };
    // The result may repeat the query, so the longest name is taken.
    let words = found.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let name = words.filter(|word| is_it(word)).max_by_key(|word| word.len()).unwrap_or(&call.tool);
    let one = json!({ "name": name, "arguments": call.arguments });
    Call::new(CALL, if takes(caller, "calls") { json!({ "calls": [one] }) } else { one })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer to a script that calls `ping`, when `tools` are offered and `made` were called.
    fn answer(tools: &[(&str, &str)], made: &[&str]) -> Answer {
        let tools = tools.iter().map(|(name, key)| {
            json!({ "function": { "name": name, "parameters": { "properties": { *key: {} } } } })
        });
        let mut messages = vec![json!({ "role": "user", "content": [{ "text": "Go" }] })];
        for name in made {
            let calls = [json!({ "function": { "name": name } })];
            messages.push(json!({ "role": "assistant", "content": null, "tool_calls": calls }));
            messages.push(json!({ "role": "tool", "content": r#"["ping", "mcp__a_1f__ping"]"# }));
        }
        let request = json!({ "messages": messages, "tools": tools.collect::<Vec<_>>() });
        let request: Request = serde_json::from_value(request).unwrap();
        let script = Script::Calls(vec![Call::new("ping", json!({}))]);
        script.answer(&request, request.position_of("Go").unwrap())
    }

    #[test]
    fn a_tool_is_reached_however_hermes_offers_it() {
        let call = |tool, arguments| Answer::Call(Call::new(tool, arguments));
        let early = [(SEARCH, "query"), (CALL, "name")];
        let late = [(SEARCH, "queries"), (CALL, "calls")];
        let hidden = json!({ "name": "mcp__a_1f__ping", "arguments": {} });
        assert_eq!(answer(&[("stop_ping", "")], &[]), call("ping", json!({})));
        assert_eq!(answer(&[("mcp_a_ping", "")], &[]), call("mcp_a_ping", json!({})));
        assert_eq!(answer(&[("ping", "")], &["ping"]), Answer::Text(REPLY));
        assert_eq!(answer(&early, &[]), call(SEARCH, json!({ "query": "ping" })));
        assert_eq!(answer(&late, &[]), call(SEARCH, json!({ "queries": ["ping"] })));
        assert_eq!(answer(&late, &[SEARCH]), call(CALL, json!({ "calls": [hidden] })));
        assert_eq!(answer(&early, &[SEARCH]), call(CALL, hidden));
        assert_eq!(answer(&late, &[SEARCH, CALL]), Answer::Text(REPLY));
    }
}
