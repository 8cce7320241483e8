//! Builds a response item by item, with the events that announce each step.

use std::borrow::Cow;
use std::cell::Cell;

use serde::Serialize;

use super::output::{
    CallItem, Echo, Event, Incomplete, Item, Part, Payload, Position, Response, Status,
};
use super::request::{Body, message_blocks};
use super::tools::Toolbox;
use crate::coder::model::{Block, Call, Phase, Signed, Stop};
use crate::shim::error::ApiError;
use crate::shim::update::{Outcome, Piece};
use crate::shim::wire::reply::{Events, Reply, new_id, unix_time};
use crate::shim::wire::request::Request;
use crate::shim::wire::stored_items::StoredItems;
use crate::shim::wire::{json, signed};

#[derive(Default)]
pub struct ResponsesReply {
    id: String,
    created: u64,
    model: String,
    echo: Echo,
    toolbox: Toolbox,
    /// The phase of the message that is being written.
    phase: Phase,
    /// `None` if the client wants nothing stored.
    stored: Option<StoredItems>,
    /// The number of the next event.
    sequence: Cell<u64>,
    /// The items that are done.
    output: Vec<Item>,
    open: Option<OpenItem>,
}

/// An item whose one part of text is still being written.
struct OpenItem {
    kind: Kind,
    phase: Phase,
    id: String,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning,
}

impl Reply for ResponsesReply {
    fn parse(body: &[u8], stored: &StoredItems) -> Result<(Request, Self), ApiError> {
        let body: Body = json::parse(body)?;
        let (wants_storing, format) = (body.wants_storing(), body.format());
        let (request, toolbox) = body.into_request(stored)?;
        let reply = Self {
            id: new_id("resp_"),
            created: unix_time(),
            echo: Echo::new(&request.prompt, &format),
            toolbox,
            stored: wants_storing.then(|| stored.clone()),
            ..Self::default()
        };
        Ok((request, reply))
    }

    fn begin(&mut self, model: &str, events: &mut Events) {
        self.rename(model);
        let response = &self.response(Status::InProgress);
        self.emit("created", None, Payload::Response { response }, events);
        self.idle(events);
    }

    fn rename(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    fn add(&mut self, piece: Piece, events: &mut Events) {
        match piece {
            Piece::Message { phase, .. } => {
                self.close_open(events);
                self.phase = phase;
            }
            Piece::Text(text) => self.write(Kind::Message, &text, events),
            Piece::Thinking(text) => self.write(Kind::Reasoning, &text, events),
            Piece::Signed(signed) => {
                let open = self.take_or_open(Kind::Reasoning, events);
                self.close(&open, Some(&signed), events);
            }
            Piece::Call(call) => self.call(&call, events),
        }
    }

    fn idle(&mut self, events: &mut Events) {
        let mut response = self.response(Status::InProgress);
        // A client may take this for its new state, which the next delta must still fit.
        if let Some(open) = &self.open {
            response.output.to_mut().push(open.item(Status::InProgress, vec![open.part()], None));
        }
        self.emit("in_progress", None, Payload::Response { response: &response }, events);
    }

    fn end(&mut self, outcome: &Outcome, events: &mut Events) -> impl Serialize {
        if self.output.is_empty() && self.open.is_none() {
            self.open = Some(self.take_or_open(Kind::Message, events));
        }
        self.close_open(events);
        let (name, status, reason) = match outcome.ending.stop {
            Stop::Finished => ("completed", Status::Completed, None),
            Stop::Length => ("incomplete", Status::Incomplete, Some("max_output_tokens")),
            Stop::Refused => ("incomplete", Status::Incomplete, Some("content_filter")),
        };
        let response = Response {
            incomplete_details: reason.map(|reason| Incomplete { reason }),
            usage: Some(outcome.into()),
            silent: outcome.silent,
            ..self.response(status)
        };
        self.emit(name, None, Payload::Response { response: &response }, events);
        events.done();
        response
    }

    fn fail(&mut self, error: &ApiError, events: &mut Events) {
        let error = error.to_json();
        let response = &Response { error: Some(error.clone()), ..self.response(Status::Failed) };
        self.emit("failed", None, Payload::Failure { response, error }, events);
    }
}

impl ResponsesReply {
    fn response(&self, status: Status) -> Response<'_> {
        Response {
            id: &self.id,
            created_at: self.created,
            model: &self.model,
            status,
            echo: &self.echo,
            output: Cow::Borrowed(&self.output),
            error: None,
            incomplete_details: None,
            usage: None,
            silent: false,
        }
    }

    fn emit(&self, name: &str, position: Option<Position>, payload: Payload, events: &mut Events) {
        let name = &format!("response.{name}");
        let sequence_number = self.sequence.replace(self.sequence.get() + 1);
        events.named(name, &Event { r#type: name, sequence_number, position, payload });
    }

    /// The position of the item that comes next in `output`.
    fn position<'a>(&self, item_id: Option<&'a str>) -> Position<'a> {
        Position { output_index: self.output.len(), item_id, ..Position::default() }
    }

    fn emit_item(&self, step: &str, item: &Item, events: &mut Events) {
        let name = format!("output_item.{step}");
        self.emit(&name, Some(self.position(None)), Payload::Item { item }, events);
    }

    /// `step` is `added` or `done` for the part itself, and `delta` or `done` for its text.
    fn emit_part(&self, step: &str, open: &OpenItem, payload: Payload, events: &mut Events) {
        let mut position = self.position(Some(&open.id));
        let (index, part, text) = match open.kind {
            Kind::Message => (&mut position.content_index, "content_part", "output_text"),
            Kind::Reasoning => {
                (&mut position.summary_index, "reasoning_summary_part", "reasoning_summary_text")
            }
        };
        *index = Some(0);
        let subject = if matches!(payload, Payload::Part { .. }) { part } else { text };
        self.emit(&format!("{subject}.{step}"), Some(position), payload, events);
    }

    /// Takes the open item if it is of this kind, and otherwise begins one.
    fn take_or_open(&mut self, kind: Kind, events: &mut Events) -> OpenItem {
        if let Some(open) = self.open.take_if(|open| open.kind == kind) {
            return open;
        }
        self.close_open(events);
        let id = new_id(if kind == Kind::Message { "msg_" } else { "rs_" });
        let open = OpenItem { kind, phase: self.phase, id, text: String::new() };
        self.emit_item("added", &open.item(Status::InProgress, Vec::new(), None), events);
        self.emit_part("added", &open, Payload::Part { part: open.part() }, events);
        open
    }

    fn write(&mut self, kind: Kind, delta: &str, events: &mut Events) {
        let mut open = self.take_or_open(kind, events);
        open.text.push_str(delta);
        self.emit_part("delta", &open, Payload::Delta { delta, logprobs: [] }, events);
        self.open = Some(open);
    }

    fn close(&mut self, open: &OpenItem, signed: Option<&Signed>, events: &mut Events) {
        self.emit_part("done", open, Payload::Text { text: &open.text, logprobs: [] }, events);
        self.emit_part("done", open, Payload::Part { part: open.part() }, events);
        self.store(&open.id, || match (open.kind, signed) {
            (Kind::Message, _) => message_blocks(open.phase, open.text.clone()),
            (Kind::Reasoning, Some(signed)) => vec![Block::Signed(signed.clone())],
            // Reasoning that is not signed is never sent again.
            (Kind::Reasoning, None) => Vec::new(),
        });
        self.push(open.item(Status::Completed, vec![open.part()], signed), events);
    }

    fn close_open(&mut self, events: &mut Events) {
        if let Some(open) = self.open.take() {
            self.close(&open, None, events);
        }
    }

    fn store(&self, id: &str, blocks: impl FnOnce() -> Vec<Block>) {
        if let Some(stored) = &self.stored {
            stored.insert(id, blocks());
        }
    }

    fn push(&mut self, item: Item, events: &mut Events) {
        self.emit_item("done", &item, events);
        self.output.push(item);
    }

    fn call(&mut self, call: &Call, events: &mut Events) {
        self.close_open(events);
        let (id, whole) = (new_id("fc_"), self.toolbox.item_for(call));
        let call_id = &call.id;
        let item =
            |status, call| Item::Call { id: id.clone(), call_id: call_id.clone(), call, status };
        self.emit_item("added", &item(Status::InProgress, whole.begun()), events);
        let streamed = match &whole {
            CallItem::Function { name, arguments, .. } => {
                Some(("function_call_arguments", arguments, Payload::Arguments { name, arguments }))
            }
            CallItem::Custom { input, .. } => {
                Some(("custom_tool_call_input", input, Payload::Input { input }))
            }
            CallItem::Search { .. } => None,
        };
        if let Some((subject, delta, done)) = streamed {
            let (position, delta) =
                (Some(self.position(Some(&id))), Payload::Delta { delta, logprobs: [] });
            self.emit(&format!("{subject}.delta"), position, delta, events);
            self.emit(&format!("{subject}.done"), position, done, events);
        }
        self.store(&id, || vec![Block::Call(call.clone())]);
        self.push(item(Status::Completed, whole), events);
    }
}

impl OpenItem {
    fn part(&self) -> Part {
        let text = self.text.clone();
        match self.kind {
            Kind::Message => Part::OutputText { text, annotations: [] },
            Kind::Reasoning => Part::SummaryText { text },
        }
    }

    fn item(&self, status: Status, parts: Vec<Part>, signed: Option<&Signed>) -> Item {
        let id = self.id.clone();
        match self.kind {
            Kind::Message => {
                Item::Message { id, role: "assistant", status, phase: self.phase, content: parts }
            }
            Kind::Reasoning => {
                let encrypted_content = signed.map(signed::encode);
                Item::Reasoning { id, summary: parts, encrypted_content }
            }
        }
    }
}
