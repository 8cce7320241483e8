//! The fields that both formats have, and the checks on a whole request.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Request;
use crate::coder::model::{Effort, Message, Part, Prompt, Tool, ToolChoice, text_of};
use crate::context;
use crate::shim::body;
use crate::shim::error::ApiError;

/// Each is replayed to the CLI, which takes time.
const MESSAGE_LIMIT: usize = 20_000;
const TOOL_LIMIT: usize = 1024;
const NAME_LIMIT: usize = 128;
/// An error may quote the value at fault, which may be megabytes long.
const PROBLEM_LIMIT: usize = 300;

/// Such a name can be no flag and no shell word.
pub fn is_model_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:@[]+~".contains(&byte);
    (1..=2 * NAME_LIMIT).contains(&name.len())
        && !name.starts_with('-')
        && name.bytes().all(is_allowed)
}

/// Reads a JSON body. An error names the field.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let json = body::text(body).filter(|json| json.trim_start().starts_with('{'));
    let json = json.ok_or_else(|| ApiError::invalid("body", "must be a JSON object, in UTF-8"))?;
    context::parse_json(json).map_err(|error| {
        // Keeping track of the path costs time, so only a failure is read that way.
        let again = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
        let path = again.map_or_else(|error| error.path().to_string(), |_: T| String::new());
        let field = if matches!(path.as_str(), "" | "." | "?") { "body" } else { &path };
        let short = |text: &str| text.chars().take(PROBLEM_LIMIT).collect::<String>();
        ApiError::invalid(short(field), format!("is not valid: {}", short(&error.to_string())))
    })
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Reasoning {
    pub effort: Option<Effort>,
}

/// Chat nests a function's fields, and Responses does not.
#[derive(Deserialize)]
#[serde(expecting = "a tool")]
pub struct RawTool {
    r#type: Option<String>,
    function: Option<Box<RawTool>>,
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(try_from = "RawTool")]
pub struct CheckedTool(Tool);

impl TryFrom<RawTool> for CheckedTool {
    type Error = String;

    fn try_from(mut tool: RawTool) -> Result<Self, String> {
        if let Some(other) = tool.r#type.take().filter(|kind| kind != "function") {
            return Err(format!("a tool of type `{other}` is not supported; send functions only"));
        }
        let function = tool.function.take().map_or(tool, |function| *function);
        let name = function.name.ok_or("missing field `name`")?;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !(1..=NAME_LIMIT).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err(format!(
                "a tool's `name` must be 1 to {NAME_LIMIT} letters, digits, `_` or `-`"
            ));
        }
        let mut parameters = function.parameters.unwrap_or_default();
        if parameters.entry("type").or_insert(json!("object")) != "object" {
            return Err("a tool's `parameters` must be a schema of type `object`".into());
        }
        let description = function.description.unwrap_or_default();
        Ok(Self(Tool { name, description, parameters: parameters.into() }))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct CheckedChoice(ToolChoice);

impl TryFrom<Value> for CheckedChoice {
    type Error = &'static str;

    fn try_from(choice: Value) -> Result<Self, Self::Error> {
        let name = choice.get("function").unwrap_or(&choice)["name"].as_str();
        Ok(Self(match (choice.as_str(), name) {
            (Some("auto"), _) => ToolChoice::Auto,
            (Some("none"), _) => ToolChoice::None,
            (Some("required"), _) => ToolChoice::Required,
            (_, Some(name)) => ToolChoice::Named(name.into()),
            _ => return Err("expected `auto`, `none`, `required` or a function with a `name`"),
        }))
    }
}

/// What is left of a request once its format's own fields have gone into a prompt.
pub struct Shared {
    pub model: Option<String>,
    pub stream: Option<bool>,
    pub tools: Option<Vec<CheckedTool>>,
    pub tool_choice: Option<CheckedChoice>,
    pub parallel_tool_calls: Option<bool>,
    /// Chat's `response_format`, or the `text.format` of Responses.
    pub format: Value,
}

impl Shared {
    /// `conversation` is the name of the field that held the messages.
    pub fn complete(self, mut prompt: Prompt, conversation: &str) -> Result<Request, ApiError> {
        prompt.tools = self.tools.into_iter().flatten().map(|tool| tool.0).collect();
        prompt.tool_choice = self.tool_choice.map(|choice| choice.0).unwrap_or_default();
        prompt.single_call = self.parallel_tool_calls == Some(false);
        prompt.instruct(&format_instruction(&self.format));

        let model = self.model.filter(|model| !model.is_empty());
        if !model.as_deref().is_none_or(is_model_name) {
            return Err(ApiError::invalid(
                "model",
                "is no model's name; choose one from /v1/models",
            ));
        }
        if !(1..=MESSAGE_LIMIT).contains(&prompt.messages.len()) {
            let problem = format!("must hold 1 to {MESSAGE_LIMIT} messages besides the system's");
            return Err(ApiError::invalid(conversation, problem));
        }
        let names: HashSet<_> = prompt.tools.iter().map(|tool| &tool.name).collect();
        if names.len() < prompt.tools.len() || names.len() > TOOL_LIMIT {
            let problem =
                format!("must hold at most {TOOL_LIMIT} tools, each with a name of its own");
            return Err(ApiError::invalid("tools", problem));
        }
        if prompt.must_call() && prompt.callable_tools().next().is_none() {
            return Err(ApiError::invalid(
                "tool_choice",
                "demands a tool that `tools` does not hold",
            ));
        }
        Ok(Request { model, stream: self.stream.unwrap_or_default(), prompt })
    }
}

fn format_instruction(format: &Value) -> String {
    let only_json = "Answer with JSON alone, and no code fence.";
    match format["type"].as_str() {
        Some("json_object") => only_json.into(),
        Some("json_schema") => {
            let schema = &format.get("json_schema").unwrap_or(format)["schema"];
            format!("{only_json} It must match this schema: {schema}")
        }
        _ => String::new(),
    }
}

/// A system message in mid-conversation stays in its place, so that the prefix does not change.
pub fn add_system(prompt: &mut Prompt, parts: &[Part]) {
    if prompt.messages.is_empty() {
        prompt.instruct(&text_of(parts));
    } else {
        prompt.messages.push(Message::user(format!("[System message]\n{}", text_of(parts))));
    }
}

pub fn required<T>(value: Option<T>, field: impl FnOnce() -> String) -> Result<T, ApiError> {
    value.ok_or_else(|| ApiError::invalid(field(), "is missing"))
}
