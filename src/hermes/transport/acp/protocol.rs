//! The messages of the Agent Client Protocol, as far as Hermes uses them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::hermes::transport::{McpServer, Reach};
use crate::hermes::{Prompt, Usage};

/// The result of `session/new`, `session/load` and `session/resume`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionInfo {
    pub session_id: Option<String>,
    pub models: Models,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Models {
    /// `provider:model`.
    pub current_model_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PromptResult {
    pub stop_reason: StopReason,
    /// Since the process started. Absent after a failure.
    pub usage: Option<TotalUsage>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// Hermes's answer to a session that it does not know.
    Refusal,
    Cancelled,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TotalUsage {
    /// With the cached ones.
    #[serde(rename = "inputTokens")]
    input: u64,
    #[serde(rename = "outputTokens")]
    output: u64,
    #[serde(rename = "cachedReadTokens")]
    cache_read: u64,
    #[serde(rename = "cachedWriteTokens")]
    cache_write: u64,
}

/// The parameters of `session/update`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    pub session_id: String,
    pub update: Update,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Update {
    AgentMessageChunk {
        content: Text,
    },
    AgentThoughtChunk {
        content: Text,
    },
    ToolCall(ToolUpdate),
    ToolCallUpdate(ToolUpdate),
    /// How many tokens of the context are in use.
    UsageUpdate {
        used: u64,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Text {
    pub text: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolUpdate {
    pub tool_call_id: String,
    pub title: Option<String>,
    pub status: ToolStatus,
    pub content: Vec<ToolContent>,
    pub raw_input: Value,
    pub raw_output: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    Completed,
    Failed,
    #[default]
    #[serde(other)]
    Running,
}

/// Text, or the path of an edit.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ToolContent {
    pub content: Option<Text>,
    pub path: Option<String>,
}

/// The parameters of `session/request_permission`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: ToolUpdate,
    pub options: Vec<PermissionOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    pub kind: String,
}

/// The `data` of an error.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ErrorData {
    pub details: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Block<'a> {
    Text { text: &'a str },
    Image { data: &'a str, mime_type: &'a str },
}

impl From<TotalUsage> for Usage {
    fn from(TotalUsage { input, output, cache_read, cache_write }: TotalUsage) -> Self {
        let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, output, cache_read, cache_write }
    }
}

pub fn blocks(prompt: &Prompt) -> Vec<Block<'_>> {
    let images = prompt.images.iter();
    let mut blocks = vec![Block::Text { text: &prompt.text }];
    blocks.extend(images.map(|each| Block::Image { data: &each.data, mime_type: &each.mime_type }));
    if blocks.len() == 1 && prompt.text.trim_start().starts_with('/') {
        // Hermes takes `/reset` and the like for commands, unless the prompt holds more than text.
        // It drops an image that is empty.
        blocks.push(Block::Image { data: "", mime_type: "image/png" });
    }
    blocks
}

/// An MCP server in the form that `session/new` takes.
pub fn server(McpServer { name, reach }: &McpServer) -> Value {
    let pairs = |pairs: &std::collections::BTreeMap<String, String>| -> Value {
        pairs.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
    };
    match reach {
        Reach::Command { command, args, env } => {
            json!({ "name": name, "command": command, "args": args, "env": pairs(env) })
        }
        Reach::Url { url, is_sse, headers } => {
            let kind = if *is_sse { "sse" } else { "http" };
            json!({ "type": kind, "name": name, "url": url, "headers": pairs(headers) })
        }
    }
}
