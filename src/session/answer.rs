//! What a prompt gives a program: its progress, and then its answer.

use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use crate::hermes::{Event, ToolCall, ToolResult, Usage};

/// The result of a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// The model's final reply.
    pub text: String,
    /// The reply as JSON that fits the prompt's schema, if it had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(type = "unknown")]
    pub output: Option<Value>,
    /// Hermes's id for the conversation, with which a later session can resume it.
    pub session_id: String,
    /// The tokens of this prompt, with those of its sub-agents.
    pub usage: Usage,
    /// Hermes's estimate of what those tokens cost, if it knows their price.
    pub cost_usd: Option<f64>,
    /// The turn ran out of model calls, and the reply is a summary of where it stands.
    pub limit_reached: bool,
}

/// What a program is shown of a running prompt.
#[derive(Debug, Serialize, TS)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[ts(rename = "ProgressEvent")]
pub enum Progress {
    Text {
        text: String,
    },
    Thinking {
        text: String,
    },
    ToolStart {
        name: String,
        #[ts(type = "Record<string, unknown>")]
        args: Value,
    },
    ToolEnd {
        name: String,
        is_error: bool,
        text: String,
    },
    Warning {
        text: String,
    },
}

impl Progress {
    /// `None` for an event that only keeps the host's books.
    pub fn of(event: Event) -> Option<Self> {
        Some(match event {
            Event::Text(text) => Self::Text { text },
            Event::Thinking(text) => Self::Thinking { text },
            Event::ToolStart(ToolCall { name, args }) => {
                let args = if args.is_null() { serde_json::json!({}) } else { args };
                Self::ToolStart { name, args }
            }
            Event::ToolEnd(ToolResult { name, is_error, text }) => {
                Self::ToolEnd { name, is_error, text }
            }
            Event::Warning(text) => Self::Warning { text },
            _ => return None,
        })
    }
}
