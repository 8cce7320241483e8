//! The messages of the Agent Client Protocol, as far as Hermes uses them.

use serde::{Deserialize, Serialize};

use crate::hermes::Prompt;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewSession {
    pub session_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PromptResult {
    pub stop_reason: StopReason,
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
pub struct ToolCall {
    pub content: Vec<ToolContent>,
}

#[derive(Deserialize)]
pub struct ToolContent {
    /// Present for an edit.
    pub path: Option<String>,
}

/// The parameters of `session/request_permission`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: ToolCall,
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
