//! The objects of a response, and of the events that stream it.

use std::borrow::Cow;
use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json};

use crate::coder::model::{Phase, Prompt, Tool, ToolChoice};
use crate::shim::update::Outcome;
use crate::shim::wire::openai::{AnswerFormat, InputDetails, OutputDetails, Totals, usage_parts};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Serialize)]
#[serde(tag = "object", rename = "response")]
pub struct Response<'a> {
    pub id: &'a str,
    pub created_at: u64,
    pub model: &'a str,
    pub status: Status,
    #[serde(flatten)]
    pub echo: &'a Echo,
    pub output: Cow<'a, [Item]>,
    pub error: Option<Value>,
    pub incomplete_details: Option<Incomplete>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Not::not")]
    pub silent: bool,
}

/// The part of the request that a response repeats. Clients validate it, and LangChain parses
/// the answer by its `text`.
#[derive(Default, Serialize)]
pub struct Echo {
    tools: Vec<Value>,
    tool_choice: Value,
    parallel_tool_calls: bool,
    text: Value,
}

impl Echo {
    pub fn new(prompt: &Prompt, format: &AnswerFormat) -> Self {
        let tools = prompt.tools.iter().map(|Tool { name, description, parameters }| {
            json!({
                "type": "function",
                "name": name,
                "description": description,
                "parameters": parameters,
                "strict": false,
            })
        });
        let tool_choice = match &prompt.tool_choice {
            ToolChoice::Auto => json!("auto"),
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Named(name) => json!({ "type": "function", "name": name }),
        };
        Self {
            tools: tools.collect(),
            tool_choice,
            parallel_tool_calls: !prompt.single_call,
            text: json!({ "format": format }),
        }
    }
}

#[derive(Serialize)]
pub struct Incomplete {
    pub reason: &'static str,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Item {
    Message {
        id: String,
        role: &'static str,
        status: Status,
        #[serde(skip_serializing_if = "Phase::is_unmarked")]
        phase: Phase,
        content: Vec<Part>,
    },
    Reasoning {
        id: String,
        summary: Vec<Part>,
        #[serde(skip_serializing_if = "Option::is_none")]
        encrypted_content: Option<String>,
    },
    #[serde(untagged)]
    Call {
        id: String,
        call_id: String,
        #[serde(flatten)]
        call: CallItem,
        status: Status,
    },
}

/// The fields of a call that depend on the kind of its tool.
#[derive(Clone, Serialize)]
#[serde(tag = "type")]
pub enum CallItem {
    #[serde(rename = "function_call")]
    Function {
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        name: String,
        arguments: String,
    },
    #[serde(rename = "custom_tool_call")]
    Custom {
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        name: String,
        input: String,
    },
    #[serde(rename = "tool_search_call")]
    Search { execution: &'static str, arguments: Value },
}

impl CallItem {
    /// The call as it is announced, before the events that give its arguments.
    pub fn begun(&self) -> Self {
        let mut begun = self.clone();
        if let Self::Function { arguments: text, .. } | Self::Custom { input: text, .. } =
            &mut begun
        {
            text.clear();
        }
        begun
    }
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    OutputText { text: String, annotations: [(); 0] },
    SummaryText { text: String },
}

#[derive(Serialize)]
pub struct Usage {
    input_tokens: u64,
    input_tokens_details: InputDetails,
    output_tokens: u64,
    output_tokens_details: OutputDetails,
    #[serde(flatten)]
    totals: Totals,
}

impl From<&Outcome> for Usage {
    fn from(outcome: &Outcome) -> Self {
        let (input_tokens_details, output_tokens_details, totals) = usage_parts(outcome);
        Self {
            input_tokens: outcome.ending.usage.input,
            input_tokens_details,
            output_tokens: outcome.ending.usage.output,
            output_tokens_details,
            totals,
        }
    }
}

#[derive(Serialize)]
pub struct Event<'a> {
    pub r#type: &'a str,
    pub sequence_number: u64,
    #[serde(flatten)]
    pub position: Option<Position<'a>>,
    #[serde(flatten)]
    pub payload: Payload<'a>,
}

/// Which item an event is about, and which of its parts.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Position<'a> {
    pub output_index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_index: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_index: Option<u8>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Payload<'a> {
    Response {
        response: &'a Response<'a>,
    },
    /// OpenAI's clients raise an error only for an event that has one at its top.
    Failure {
        response: &'a Response<'a>,
        error: Value,
    },
    Item {
        item: &'a Item,
    },
    Part {
        part: Part,
    },
    Delta {
        delta: &'a str,
        logprobs: [(); 0],
    },
    Text {
        text: &'a str,
        logprobs: [(); 0],
    },
    Arguments {
        name: &'a str,
        arguments: &'a str,
    },
    Input {
        input: &'a str,
    },
}
