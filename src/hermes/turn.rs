//! What goes into a turn and what comes out of it, on any transport.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

/// The most that Hermes may write in one turn. A model's longest reply is below 1 MiB.
pub const REPLY_LIMIT: usize = 32 << 20;
/// The most that a prompt may hold, with its images.
pub const PROMPT_LIMIT: usize = 64 << 20;

/// What the user says.
#[derive(Clone, Debug, Default, Deserialize, TS)]
pub struct Prompt {
    pub text: String,
    #[serde(default)]
    pub images: Vec<Image>,
    /// The JSON Schema that the answer must fit.
    #[ts(type = "object", optional)]
    pub schema: Option<Value>,
    /// The model must answer without calling a tool.
    #[serde(skip)]
    pub is_without_tools: bool,
}

/// A picture that goes with a prompt.
#[derive(Clone, Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase", expecting = "{ data, mimeType }")]
pub struct Image {
    /// In base64.
    pub data: String,
    pub mime_type: String,
}

impl Prompt {
    pub fn of_text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.images.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.images.iter().map(|image| image.data.len()).sum::<usize>()
    }
}

/// Something that has happened in a running turn.
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(tag = "type", content = "data", rename_all = "camelCase")]
#[ts(rename = "TurnEvent")]
pub enum Event {
    /// The id under which Hermes keeps the conversation from now on.
    Session(String),
    Text(String),
    Thinking(String),
    ToolStart(ToolCall),
    ToolEnd(ToolResult),
    /// Tools may have run that no event told of. Hosts never get it.
    #[serde(skip)]
    ToolsUnknown,
    /// Tokens used since the last such event.
    Usage(Usage),
    /// Hermes's estimate in dollars for one model call, if it has one. Hosts never get it.
    #[serde(skip)]
    Cost(Option<f64>),
    /// The model that has answered.
    Model(String),
    /// How many tokens of the model's context are in use.
    Context(u64),
    /// Something that the session was asked for and cannot do.
    Warning(String),
}

/// Takes a turn's events as they happen.
pub type Sink<'a> = &'a (dyn Fn(Event) + Sync);

/// The model's call of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
pub struct ToolCall {
    pub name: String,
    #[ts(type = "Record<string, unknown> | null")]
    pub args: Value,
}

/// How a call of a tool has ended.
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "ToolEnd")]
pub struct ToolResult {
    pub name: String,
    pub is_error: bool,
    pub text: String,
}

impl ToolResult {
    /// Hermes's tools answer in JSON, and report a failure within it.
    pub fn of_hermes(name: String, text: String) -> Self {
        #[derive(Default, Deserialize)]
        struct Outcome {
            error: Option<String>,
            success: Option<bool>,
            exit_code: Option<i64>,
        }

        let Outcome { error, success, exit_code } = serde_json::from_str(&text).unwrap_or_default();
        let is_error = error.is_some_and(|error| !error.is_empty())
            || success == Some(false)
            || exit_code.is_some_and(|code| code != 0);
        Self { name, is_error, text }
    }
}

/// Token counts. `input` leaves out the cached ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "TokenCounts")]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        let counts = [self.input, self.output, self.cache_read, self.cache_write];
        counts.into_iter().fold(0, u64::saturating_add)
    }

    fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
        }
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.zip(earlier, u64::saturating_sub)
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        self.zip(more, u64::saturating_add)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub text: String,
    /// The turn ran out of model calls, and `text` is the model's summary of where it stands.
    pub limit_reached: bool,
}

/// A user message that carries the instructions, for when the system prompt cannot.
pub fn with_instructions(instructions: &str, request: &str) -> String {
    format!("{instructions}\n\nUser request:\n{request}")
}
