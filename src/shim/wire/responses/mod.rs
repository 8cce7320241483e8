//! The Responses API, without stored state.

mod request;
mod seal;

use serde_json::{Value, json};

use super::{Frames, Reply, Request, complete_usage, new_id, now};
use crate::coder::model::{Call, Signed, Stop};
use crate::shim::error::ApiError;
use crate::shim::exchange::{Outcome, Piece};

#[derive(Default)]
pub struct ResponsesReply {
    id: String,
    created: u64,
    model: String,
    sequence: u64,
    /// The items that are done.
    output: Vec<Value>,
    open: Option<Draft>,
}

/// An item whose one part of text is still being written.
struct Draft {
    kind: Kind,
    id: String,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning,
}

impl Kind {
    /// The stems of the events about its part and its text, and the name of the part's index.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Message => ("content_part", "output_text", "content_index"),
            Self::Reasoning => {
                ("reasoning_summary_part", "reasoning_summary_text", "summary_index")
            }
        }
    }
}

impl Draft {
    fn part(&self) -> Value {
        match self.kind {
            Kind::Message => json!({ "type": "output_text", "text": self.text, "annotations": [] }),
            Kind::Reasoning => json!({ "type": "summary_text", "text": self.text }),
        }
    }

    fn item(&self, status: &str, parts: &[Value]) -> Value {
        let id = &self.id;
        match self.kind {
            Kind::Message => {
                json!({ "type": "message", "id": id, "role": "assistant", "status": status, "content": parts })
            }
            Kind::Reasoning => json!({ "type": "reasoning", "id": id, "summary": parts }),
        }
    }
}

impl ResponsesReply {
    fn snapshot(&self, status: &str) -> Value {
        json!({
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "model": self.model,
            "status": status,
            "output": self.output,
            "error": null,
            "incomplete_details": null,
        })
    }

    fn emit(&mut self, name: &str, mut fields: Value, frames: &mut Frames) {
        let name = format!("response.{name}");
        frames.event(Some(&name), || {
            fields["type"] = name.as_str().into();
            fields["sequence_number"] = self.sequence.into();
            fields
        });
        self.sequence += 1;
    }

    /// An event about the item that comes next in `output`.
    fn emit_for_item(&mut self, name: &str, mut fields: Value, frames: &mut Frames) {
        fields["output_index"] = self.output.len().into();
        self.emit(name, fields, frames);
    }

    fn emit_for_part(&mut self, name: &str, draft: &Draft, mut fields: Value, frames: &mut Frames) {
        fields["item_id"] = draft.id.as_str().into();
        fields[draft.kind.names().2] = 0.into();
        self.emit_for_item(name, fields, frames);
    }

    /// Takes the open item if it is of this kind, and otherwise begins one.
    fn draft(&mut self, kind: Kind, frames: &mut Frames) -> Draft {
        if let Some(draft) = self.open.take_if(|draft| draft.kind == kind) {
            return draft;
        }
        self.close_open(frames);
        let id = new_id(if kind == Kind::Message { "msg_" } else { "rs_" });
        let draft = Draft { kind, id, text: String::new() };
        self.emit_for_item(
            "output_item.added",
            json!({ "item": draft.item("in_progress", &[]) }),
            frames,
        );
        self.emit_for_part(
            &format!("{}.added", kind.names().0),
            &draft,
            json!({ "part": draft.part() }),
            frames,
        );
        draft
    }

    fn write(&mut self, kind: Kind, text: &str, frames: &mut Frames) {
        let mut draft = self.draft(kind, frames);
        draft.text.push_str(text);
        self.emit_for_part(
            &format!("{}.delta", kind.names().1),
            &draft,
            json!({ "delta": text }),
            frames,
        );
        self.open = Some(draft);
    }

    fn close(&mut self, draft: &Draft, signed: Option<&Signed>, frames: &mut Frames) {
        let (part, text, _) = draft.kind.names();
        self.emit_for_part(&format!("{text}.done"), draft, json!({ "text": draft.text }), frames);
        self.emit_for_part(&format!("{part}.done"), draft, json!({ "part": draft.part() }), frames);
        let mut item = draft.item("completed", &[draft.part()]);
        if let Some(signed) = signed {
            item["encrypted_content"] = seal::seal(signed).into();
        }
        self.push(item, frames);
    }

    fn close_open(&mut self, frames: &mut Frames) {
        if let Some(draft) = self.open.take() {
            self.close(&draft, None, frames);
        }
    }

    fn push(&mut self, item: Value, frames: &mut Frames) {
        self.emit_for_item("output_item.done", json!({ "item": item }), frames);
        self.output.push(item);
    }

    fn call(&mut self, Call { id: call_id, name, arguments }: &Call, frames: &mut Frames) {
        self.close_open(frames);
        let id = new_id("fc_");
        let item = |status: &str, arguments: &str| {
            json!({
                "type": "function_call",
                "id": id,
                "call_id": call_id,
                "name": name,
                "arguments": arguments,
                "status": status,
            })
        };
        self.emit_for_item("output_item.added", json!({ "item": item("in_progress", "") }), frames);
        self.emit_for_item(
            "function_call_arguments.delta",
            json!({ "item_id": id, "delta": arguments }),
            frames,
        );
        let done = json!({ "item_id": id, "name": name, "arguments": arguments });
        self.emit_for_item("function_call_arguments.done", done, frames);
        self.push(item("completed", arguments), frames);
    }
}

impl Reply for ResponsesReply {
    fn parse(body: &[u8]) -> Result<(Request, Self), ApiError> {
        Ok((request::parse(body)?, Self { id: new_id("resp_"), created: now(), ..Self::default() }))
    }

    fn begin(&mut self, model: &str, frames: &mut Frames) {
        self.rename(model);
        self.emit("created", json!({ "response": self.snapshot("in_progress") }), frames);
        self.idle(frames);
    }

    fn rename(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    fn add(&mut self, piece: Piece, frames: &mut Frames) {
        match piece {
            Piece::Text(text) => self.write(Kind::Message, &text, frames),
            Piece::Thinking(text) => self.write(Kind::Reasoning, &text, frames),
            Piece::Signed(signed) => {
                let draft = self.draft(Kind::Reasoning, frames);
                self.close(&draft, Some(&signed), frames);
            }
            Piece::Call(call) => self.call(&call, frames),
        }
    }

    fn idle(&mut self, frames: &mut Frames) {
        let mut response = self.snapshot("in_progress");
        // A client may take this for its new state, which the next delta must still fit.
        let open = self.open.iter().map(|draft| draft.item("in_progress", &[draft.part()]));
        response["output"] = self.output.iter().cloned().chain(open).collect();
        self.emit("in_progress", json!({ "response": response }), frames);
    }

    fn end(&mut self, outcome: &Outcome, frames: &mut Frames) -> Value {
        if self.output.is_empty() && self.open.is_none() {
            self.open = Some(self.draft(Kind::Message, frames));
        }
        self.close_open(frames);
        let reason = match outcome.ending.stop {
            Stop::Finished => None,
            Stop::Length => Some("max_output_tokens"),
            Stop::Refused => Some("content_filter"),
        };
        let status = if reason.is_some() { "incomplete" } else { "completed" };
        let mut response = self.snapshot(status);
        response["incomplete_details"] = reason.map(|reason| json!({ "reason": reason })).into();
        response["usage"] = usage(outcome);
        if outcome.silent {
            response["silent"] = true.into();
        }
        self.emit(status, json!({ "response": response }), frames);
        response
    }

    fn fail(&mut self, error: &ApiError, frames: &mut Frames) {
        let mut response = self.snapshot("failed");
        response["error"] = error.to_json();
        // OpenAI's clients raise an error only for an event that has one at its top.
        self.emit("failed", json!({ "response": response, "error": error.to_json() }), frames);
    }
}

fn usage(outcome: &Outcome) -> Value {
    let usage = outcome.ending.usage;
    let counts = json!({
        "input_tokens": usage.input,
        "input_tokens_details": { "cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written },
        "output_tokens": usage.output,
        "output_tokens_details": { "reasoning_tokens": usage.reasoning },
    });
    complete_usage(counts, outcome)
}
