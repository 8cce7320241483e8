//! A message, and the events that stream it block by block.

use std::ops::Not;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::request::Body;
use crate::coder::model::{self, Call, MESSAGE_SEPARATOR, Signed, Stop};
use crate::shim::error::ApiError;
use crate::shim::update::{Outcome, Piece};
use crate::shim::wire::reply::{Events, Reply, new_id};
use crate::shim::wire::request::Request;
use crate::shim::wire::stored_items::StoredItems;
use crate::shim::wire::{json, signed};

#[derive(Default)]
pub struct MessagesReply {
    id: String,
    model: String,
    wants_thinking: bool,
    /// The blocks that are done.
    content: Vec<Block>,
    open: Option<Block>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "message")]
struct Message<'a> {
    id: &'a str,
    role: &'static str,
    model: &'a str,
    content: &'a [Block],
    #[serde(flatten)]
    end: End,
    usage: Usage,
}

#[derive(Clone, Copy, Default, Serialize)]
struct End {
    stop_reason: Option<&'static str>,
    stop_sequence: (),
    #[serde(skip_serializing_if = "Not::not")]
    silent: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text { text: String },
    Thinking { thinking: String, signature: String },
    RedactedThinking { data: String },
    ToolUse { id: String, name: String, input: Map<String, Value> },
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Delta<'a> {
    #[serde(rename = "text_delta")]
    Text { text: &'a str },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: &'a str },
    #[serde(rename = "signature_delta")]
    Signature { signature: &'a str },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: &'a str },
}

#[derive(Clone, Copy, Default, Serialize)]
struct Usage {
    /// Unlike OpenAI's, it leaves out what was read from the cache or written to it.
    input_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    output_tokens: u64,
    #[serde(skip_serializing_if = "Not::not")]
    estimated: bool,
}

impl Reply for MessagesReply {
    fn parse(body: &[u8], _: &StoredItems) -> Result<(Request, Self), ApiError> {
        let body: Body = json::parse(body)?;
        let reply =
            Self { id: new_id("msg_"), wants_thinking: body.wants_thinking(), ..Self::default() };
        Ok((body.into_request()?, reply))
    }

    fn error_body(error: &ApiError) -> Value {
        let kind = match error.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            503 => "overloaded_error",
            504 => "timeout_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let ApiError { message, param, code, .. } = error;
        json!({ "type": "error", "error": { "type": kind, "message": message, "param": param, "code": code } })
    }

    fn begin(&mut self, model: &str, events: &mut Events) {
        self.rename(model);
        // The counts are known only at the end, where clients take them from `message_delta`.
        let message = self.message(End::default(), Usage::default());
        emit("message_start", &json!({ "message": message }), events);
    }

    fn rename(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    fn add(&mut self, piece: Piece, events: &mut Events) {
        match piece {
            Piece::Message { follows_text: false, .. } => {}
            Piece::Message { .. } => self.write_text(MESSAGE_SEPARATOR, events),
            Piece::Text(text) => self.write_text(&text, events),
            Piece::Call(call) => self.call(call, events),
            // The shim's cache keeps the signed reasoning.
            Piece::Thinking(_) | Piece::Signed(_) if !self.wants_thinking => {}
            Piece::Thinking(text) => self.write_thinking(&text, events),
            Piece::Signed(signed) => self.sign(&signed, events),
        }
    }

    fn idle(&mut self, events: &mut Events) {
        emit("ping", &json!({}), events);
    }

    fn end(&mut self, outcome: &Outcome, events: &mut Events) -> impl Serialize {
        self.close(events);
        let has_call = self.content.iter().any(|block| matches!(block, Block::ToolUse { .. }));
        let reason = match outcome.ending.stop {
            Stop::Finished if has_call => "tool_use",
            Stop::Finished => "end_turn",
            Stop::Length => "max_tokens",
            Stop::Refused => "refusal",
        };
        let end = End { stop_reason: Some(reason), stop_sequence: (), silent: outcome.silent };
        let usage = Usage::from(outcome.ending.usage);
        emit("message_delta", &json!({ "delta": end, "usage": usage }), events);
        emit("message_stop", &json!({}), events);
        self.message(end, usage)
    }

    fn fail(&mut self, error: &ApiError, events: &mut Events) {
        events.named("error", &Self::error_body(error));
    }
}

impl MessagesReply {
    fn message(&self, end: End, usage: Usage) -> Message<'_> {
        let Self { id, model, content, .. } = self;
        Message { id, role: "assistant", model, content, end, usage }
    }

    fn write_text(&mut self, more: &str, events: &mut Events) {
        if !matches!(self.open, Some(Block::Text { .. })) {
            self.open(Block::Text { text: String::new() }, events);
        }
        if let Some(Block::Text { text }) = &mut self.open {
            text.push_str(more);
        }
        self.emit_delta(&Delta::Text { text: more }, events);
    }

    fn write_thinking(&mut self, more: &str, events: &mut Events) {
        if !matches!(self.open, Some(Block::Thinking { .. })) {
            self.open(
                Block::Thinking { thinking: String::new(), signature: String::new() },
                events,
            );
        }
        if let Some(Block::Thinking { thinking, .. }) = &mut self.open {
            thinking.push_str(more);
        }
        self.emit_delta(&Delta::Thinking { thinking: more }, events);
    }

    fn sign(&mut self, signed: &Signed, events: &mut Events) {
        let encoded = signed::encode(signed);
        if let Some(Block::Thinking { signature, .. }) = &mut self.open {
            signature.clone_from(&encoded);
            self.emit_delta(&Delta::Signature { signature: &encoded }, events);
        } else {
            self.open(Block::RedactedThinking { data: encoded }, events);
        }
        self.close(events);
    }

    fn call(&mut self, Call { id, name, arguments }: Call, events: &mut Events) {
        self.open(Block::ToolUse { id, name, input: Map::new() }, events);
        self.emit_delta(&Delta::Input { partial_json: &arguments }, events);
        if let Some(Block::ToolUse { input, .. }) = &mut self.open {
            // Arguments that were cut short are left out, and `stop_reason` says why.
            *input = serde_json::from_str(&arguments).unwrap_or_default();
        }
        self.close(events);
    }

    fn open(&mut self, block: Block, events: &mut Events) {
        self.close(events);
        let index = self.content.len();
        emit("content_block_start", &json!({ "index": index, "content_block": block }), events);
        self.open = Some(block);
    }

    fn emit_delta(&self, delta: &Delta, events: &mut Events) {
        emit(
            "content_block_delta",
            &json!({ "index": self.content.len(), "delta": delta }),
            events,
        );
    }

    fn close(&mut self, events: &mut Events) {
        if let Some(block) = self.open.take() {
            emit("content_block_stop", &json!({ "index": self.content.len() }), events);
            self.content.push(block);
        }
    }
}

/// An event repeats its name as its `type`.
fn emit(name: &str, fields: &Value, events: &mut Events) {
    #[derive(Serialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(flatten)]
        fields: &'a Value,
    }
    events.named(name, &Event { r#type: name, fields });
}

impl From<model::Usage> for Usage {
    fn from(usage: model::Usage) -> Self {
        Self {
            input_tokens: usage.input.saturating_sub(usage.cached + usage.cache_written),
            cache_read_input_tokens: usage.cached,
            cache_creation_input_tokens: usage.cache_written,
            output_tokens: usage.output,
            estimated: usage.estimated,
        }
    }
}
