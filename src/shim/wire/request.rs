//! A request in the words of no wire format, and the checks that hold for all of them.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::coder::model::{Message, Part, Prompt, Tool, text_of};
use crate::shim::density;
use crate::shim::error::ApiError;
use crate::shim::model_name::is_model_name;
use crate::shim::schema::{JsonFormat, Schema};

const MESSAGE_LIMIT: usize = 20_000;
const TOOL_LIMIT: usize = 1024;
const TOOL_NAME_LIMIT: usize = 128;

#[derive(Debug)]
pub struct Request {
    pub model: Option<String>,
    pub stream: bool,
    pub prompt: Prompt,
    /// What the answer's text must fit.
    pub schema: Option<Schema>,
}

impl Request {
    /// `conversation` is the name of the field that held the messages.
    pub(super) fn new(
        model: Option<String>,
        stream: Option<bool>,
        prompt: Prompt,
        conversation: &str,
    ) -> Result<Self, ApiError> {
        let model = model.filter(|model| !model.is_empty());
        if !model.as_deref().is_none_or(is_model_name) {
            let problem = "is no model's name; choose one from /v1/models";
            return Err(ApiError::invalid("model", problem));
        }
        if !(1..=MESSAGE_LIMIT).contains(&prompt.messages.len()) {
            let problem = format!("must hold 1 to {MESSAGE_LIMIT} messages besides the system's");
            return Err(ApiError::invalid(conversation, problem));
        }
        // The arguments are JSON inside strings, and are parsed later.
        let calls = prompt.messages.iter().filter_map(|message| match message {
            Message::Assistant(answer) => Some(answer.calls().map(|call| call.arguments.as_str())),
            _ => None,
        });
        density::check(&calls.flatten().collect::<Vec<_>>())?;
        let names: HashSet<_> = prompt.tools.iter().map(|tool| &tool.name).collect();
        if names.len() < prompt.tools.len() || names.len() > TOOL_LIMIT {
            let problem =
                format!("must hold at most {TOOL_LIMIT} tools, each with a name of its own");
            return Err(ApiError::invalid("tools", problem));
        }
        if prompt.must_call() && prompt.callable_tools().next().is_none() {
            let problem = "demands a tool that `tools` does not hold";
            return Err(ApiError::invalid("tool_choice", problem));
        }
        Ok(Self { model, stream: stream == Some(true), prompt, schema: None })
    }

    /// `field` is the name of the field that held the format.
    pub(super) fn with_format(
        mut self,
        format: Option<JsonFormat>,
        field: &str,
    ) -> Result<Self, ApiError> {
        self.schema = format.map(|format| format.apply(&mut self.prompt, field)).transpose()?;
        Ok(self)
    }
}

pub fn tool(
    name: String,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
) -> Result<Tool, String> {
    if !(1..=TOOL_NAME_LIMIT).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err(format!(
            "a tool's `name` must be 1 to {TOOL_NAME_LIMIT} characters, on one line"
        ));
    }
    let mut parameters = parameters.unwrap_or_default();
    if parameters.entry("type").or_insert("object".into()) != "object" {
        return Err("a tool's `parameters` must be a schema of type `object`".into());
    }
    Ok(Tool { name, description: description.unwrap_or_default(), parameters: parameters.into() })
}

/// A system message in mid-conversation stays in its place, so that the prefix does not change.
pub fn add_system(prompt: &mut Prompt, parts: &[Part]) {
    if prompt.messages.is_empty() {
        prompt.instruct(&text_of(parts));
    } else {
        prompt.messages.push(Message::user(format!("[System message]\n{}", text_of(parts))));
    }
}
