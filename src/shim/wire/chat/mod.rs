//! Chat completions.

mod request;

use serde_json::{Value, json};

use super::{Frames, Reply, Request, complete_usage, new_id, now};
use crate::coder::model::Stop;
use crate::shim::error::ApiError;
use crate::shim::exchange::{Outcome, Piece};

#[derive(Default)]
pub struct ChatReply {
    id: String,
    created: u64,
    model: String,
    wants_usage_chunk: bool,
    text: String,
    thinking: String,
    calls: Vec<Value>,
}

impl ChatReply {
    fn envelope(&self, object: &str, choices: &[Value]) -> Value {
        let Self { id, created, model, .. } = self;
        json!({ "id": id, "object": object, "created": created, "model": model, "choices": choices })
    }

    fn chunk(&self, delta: &Value, finish_reason: Option<&str>) -> Value {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
        self.envelope("chat.completion.chunk", &[choice])
    }

    fn message(&self) -> Value {
        let content = Some(&self.text).filter(|text| !text.is_empty() || self.calls.is_empty());
        let mut message = json!({ "role": "assistant", "content": content, "refusal": null });
        if !self.thinking.is_empty() {
            message["reasoning_content"] = self.thinking.as_str().into();
        }
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.as_slice().into();
        }
        message
    }
}

impl Reply for ChatReply {
    fn parse(body: &[u8]) -> Result<(Request, Self), ApiError> {
        let (request, wants_usage_chunk) = request::parse(body)?;
        Ok((
            request,
            Self { id: new_id("chatcmpl-"), created: now(), wants_usage_chunk, ..Self::default() },
        ))
    }

    fn begin(&mut self, model: &str, frames: &mut Frames) {
        self.rename(model);
        frames.event(None, || self.chunk(&json!({ "role": "assistant", "content": "" }), None));
    }

    fn rename(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    fn add(&mut self, piece: Piece, frames: &mut Frames) {
        let delta = match piece {
            Piece::Text(text) => {
                self.text.push_str(&text);
                json!({ "content": text })
            }
            Piece::Thinking(text) => {
                self.thinking.push_str(&text);
                json!({ "reasoning_content": text })
            }
            Piece::Call(call) => {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                let mut call = json!({ "id": call.id, "type": "function", "function": function });
                self.calls.push(call.clone());
                call["index"] = (self.calls.len() - 1).into();
                json!({ "tool_calls": [call] })
            }
            // This format has no place for it, so the shim's cache keeps it.
            Piece::Signed(_) => return,
        };
        frames.event(None, || self.chunk(&delta, None));
    }

    fn end(&mut self, outcome: &Outcome, frames: &mut Frames) -> Value {
        let reason = match outcome.ending.stop {
            Stop::Finished if self.calls.is_empty() => "stop",
            Stop::Finished => "tool_calls",
            Stop::Length => "length",
            Stop::Refused => "content_filter",
        };
        let mark = |mut body: Value| {
            if outcome.silent {
                body["silent"] = true.into();
                body["choices"][0]["silent"] = true.into();
            }
            body
        };
        let with_usage = |mut body: Value| {
            body["usage"] = usage(outcome);
            body
        };
        let last = mark(self.chunk(&json!({}), Some(reason)));
        if self.wants_usage_chunk {
            frames.event(None, || last);
            frames.event(None, || with_usage(self.envelope("chat.completion.chunk", &[])));
        } else {
            frames.event(None, || with_usage(last));
        }
        frames.raw("data: [DONE]\n\n");
        let choice = json!({ "index": 0, "message": self.message(), "finish_reason": reason, "logprobs": null });
        with_usage(mark(self.envelope("chat.completion", &[choice])))
    }

    fn fail(&mut self, error: &ApiError, frames: &mut Frames) {
        frames.event(None, || json!({ "error": error.to_json() }));
    }
}

fn usage(outcome: &Outcome) -> Value {
    let usage = outcome.ending.usage;
    let counts = json!({
        "prompt_tokens": usage.input,
        "prompt_tokens_details": { "cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written },
        "completion_tokens": usage.output,
        "completion_tokens_details": { "reasoning_tokens": usage.reasoning },
    });
    complete_usage(counts, outcome)
}
