//! The JSON lines that `claude` prints and reads, as a model and as a worker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::events::{StreamEvent, Tokens};
use crate::coder::count::Count;
use crate::coder::model::Error;
use crate::coder::task::ToolInput;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Frame {
    /// News of the session. The first one names it.
    System { session_id: Option<String> },
    /// A finished piece of the model's message, or the CLI's words for a failed request.
    Assistant { message: Said, error: Option<String> },
    /// The result of one of the CLI's own tools.
    User { tool_use_result: Option<ToolOutput> },
    /// The provider's event, as it came.
    StreamEvent { event: StreamEvent },
    /// The end of a turn.
    Result(Box<TurnResult>),
    /// The CLI asks us.
    ControlRequest { request_id: Value, request: ControlRequest },
    /// The CLI answers us.
    ControlResponse { response: ControlResponse },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Said {
    pub content: Vec<Content>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    Text {
        text: String,
    },
    ToolUse {
        name: String,
        #[serde(default, deserialize_with = "ToolInput::tolerant")]
        input: ToolInput,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum ToolOutput {
    Written {
        #[serde(rename = "filePath")]
        path: String,
    },
    Other(serde::de::IgnoredAny),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TurnResult {
    /// `success` also when the provider refused.
    pub subtype: String,
    pub is_error: bool,
    /// The last thing that the model said, or the cause of a failure.
    pub result: Option<String>,
    pub errors: Vec<String>,
    /// The status with which the provider refused.
    pub api_error_status: Option<u64>,
    pub session_id: String,
    pub num_turns: Count,
    pub usage: Option<Tokens>,
    pub total_cost_usd: Option<f64>,
    pub model_usage_since_last_result: Option<BTreeMap<String, ModelUsage>>,
    pub permission_denials: Vec<Denial>,
    pub origin: Option<Origin>,
}

/// What began a turn.
#[derive(PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Origin {
    /// The end of a command in the background, which may be one of the session's last run.
    TaskNotification,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct ModelUsage {
    #[serde(rename = "costUSD")]
    pub cost_usd: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Denial {
    pub tool_name: String,
    #[serde(deserialize_with = "ToolInput::tolerant")]
    pub tool_input: ToolInput,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum ControlRequest {
    /// For an MCP server that lives on our side of the pipes.
    McpMessage { message: McpMessage },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct McpMessage {
    pub id: Value,
    pub method: String,
    pub params: McpParams,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct McpParams {
    pub protocol_version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ControlResponse {
    pub request_id: String,
    pub error: Option<String>,
    /// Its shape depends on the request.
    pub response: Value,
}

impl TurnResult {
    /// The CLI's words for a failure.
    pub fn complaint(&self) -> Option<&str> {
        self.result.as_deref().or(self.errors.first().map(String::as_str))
    }

    /// For a turn that has ended without an answer.
    pub fn error(&self) -> Error {
        let complaint = self.complaint().unwrap_or("`claude` ended its turn without an answer");
        Error::from_provider(self.api_error_status, complaint)
    }
}

/// `content` is a text, or blocks. Unless the message is `client_composed`,
/// `@path` attaches a file and a leading `/` is a command.
pub fn user_message(content: impl Serialize) -> Value {
    let message = json!({ "role": "user", "content": content });
    json!({ "type": "user", "message": message, "client_composed": true })
}
