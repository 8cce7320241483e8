//! A chat completion, and the chunks that stream it.

use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json};

use super::request::Body;
use crate::coder::model::{Call, MESSAGE_SEPARATOR, Stop};
use crate::shim::error::ApiError;
use crate::shim::update::{Outcome, Piece};
use crate::shim::wire::json;
use crate::shim::wire::openai::{InputDetails, OutputDetails, Totals, usage_parts};
use crate::shim::wire::reply::{Events, Reply, new_id, unix_time};
use crate::shim::wire::request::Request;
use crate::shim::wire::stored_items::StoredItems;

const CHUNK: &str = "chat.completion.chunk";

#[derive(Default)]
pub struct ChatReply {
    id: String,
    created: u64,
    model: String,
    wants_usage_chunk: bool,
    text: String,
    thinking: String,
    calls: Vec<Call>,
}

/// A whole completion, or one chunk of it.
#[derive(Serialize)]
struct Completion<'a> {
    id: &'a str,
    object: &'static str,
    created: u64,
    model: &'a str,
    choices: Vec<Choice<'a>>,
    #[serde(skip_serializing_if = "Not::not")]
    silent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

#[derive(Serialize)]
struct Choice<'a> {
    index: u8,
    #[serde(flatten)]
    content: Content<'a>,
    finish_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Not::not")]
    silent: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Chunk { delta: Value },
    Whole { message: Message<'a>, logprobs: () },
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Option<&'a str>,
    refusal: (),
    #[serde(skip_serializing_if = "str::is_empty")]
    reasoning_content: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    /// Only a chunk says which of the message's calls it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
struct Usage {
    prompt_tokens: u64,
    prompt_tokens_details: InputDetails,
    completion_tokens: u64,
    completion_tokens_details: OutputDetails,
    #[serde(flatten)]
    totals: Totals,
}

impl Reply for ChatReply {
    fn parse(body: &[u8], _: &StoredItems) -> Result<(Request, Self), ApiError> {
        let body: Body = json::parse(body)?;
        let reply = Self {
            id: new_id("chatcmpl-"),
            created: unix_time(),
            wants_usage_chunk: body.wants_usage_chunk(),
            ..Self::default()
        };
        Ok((body.into_request()?, reply))
    }

    fn begin(&mut self, model: &str, events: &mut Events) {
        self.rename(model);
        events.data(&self.chunk(json!({ "role": "assistant", "content": "" })));
    }

    fn rename(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    fn add(&mut self, piece: Piece, events: &mut Events) {
        let delta = match piece {
            Piece::Message { follows_text: true, .. } => {
                return self.add(Piece::Text(MESSAGE_SEPARATOR.into()), events);
            }
            Piece::Text(text) => {
                self.text.push_str(&text);
                json!({ "content": text })
            }
            Piece::Thinking(text) => {
                self.thinking.push_str(&text);
                json!({ "reasoning_content": text })
            }
            Piece::Call(call) => {
                let delta = json!({ "tool_calls": [ToolCall::new(&call, Some(self.calls.len()))] });
                self.calls.push(call);
                delta
            }
            // This format has no place for it, so the shim's cache keeps it.
            Piece::Signed(_) | Piece::Message { .. } => return,
        };
        events.data(&self.chunk(delta));
    }

    fn end(&mut self, outcome: &Outcome, events: &mut Events) -> impl Serialize {
        let mut last = self.finished(CHUNK, Content::Chunk { delta: json!({}) }, outcome);
        let usage = last.usage.take_if(|_| self.wants_usage_chunk);
        events.data(&last);
        if usage.is_some() {
            events.data(&Completion { usage, ..self.completion(CHUNK, Vec::new()) });
        }
        events.done();
        let whole = Content::Whole { message: self.message(), logprobs: () };
        self.finished("chat.completion", whole, outcome)
    }

    fn fail(&mut self, error: &ApiError, events: &mut Events) {
        events.data(&Self::error_body(error));
    }
}

impl ChatReply {
    fn completion<'a>(&'a self, object: &'static str, choices: Vec<Choice<'a>>) -> Completion<'a> {
        let Self { id, created, model, .. } = self;
        Completion { id, object, created: *created, model, choices, silent: false, usage: None }
    }

    fn chunk(&self, delta: Value) -> Completion<'_> {
        let content = Content::Chunk { delta };
        let choice = Choice { index: 0, content, finish_reason: None, silent: false };
        self.completion(CHUNK, vec![choice])
    }

    fn finished<'a>(
        &'a self,
        object: &'static str,
        content: Content<'a>,
        outcome: &Outcome,
    ) -> Completion<'a> {
        let reason = match outcome.ending.stop {
            Stop::Finished if self.calls.is_empty() => "stop",
            Stop::Finished => "tool_calls",
            Stop::Length => "length",
            Stop::Refused => "content_filter",
        };
        let silent = outcome.silent;
        let choice = Choice { index: 0, content, finish_reason: Some(reason), silent };
        Completion { silent, usage: Some(outcome.into()), ..self.completion(object, vec![choice]) }
    }

    fn message(&self) -> Message<'_> {
        Message {
            role: "assistant",
            content: (!self.text.is_empty() || self.calls.is_empty()).then_some(&self.text),
            refusal: (),
            reasoning_content: &self.thinking,
            tool_calls: self.calls.iter().map(|call| ToolCall::new(call, None)).collect(),
        }
    }
}

impl<'a> ToolCall<'a> {
    fn new(Call { id, name, arguments }: &'a Call, index: Option<usize>) -> Self {
        Self { index, id, function: Function { name, arguments } }
    }
}

impl From<&Outcome> for Usage {
    fn from(outcome: &Outcome) -> Self {
        let (prompt_tokens_details, completion_tokens_details, totals) = usage_parts(outcome);
        Self {
            prompt_tokens: outcome.ending.usage.input,
            prompt_tokens_details,
            completion_tokens: outcome.ending.usage.output,
            completion_tokens_details,
            totals,
        }
    }
}
