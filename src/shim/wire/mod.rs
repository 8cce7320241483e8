//! OpenAI's two formats: requests become [`Prompt`]s, and an exchange's updates become replies.

mod chat;
mod content;
mod fields;
mod responses;

use std::fmt::Write;

use serde_json::Value;

pub use chat::ChatReply;
pub use fields::is_model_name;
pub use responses::ResponsesReply;

use super::error::ApiError;
use super::exchange::{Outcome, Piece};
use crate::coder::model::Prompt;

#[derive(Debug, PartialEq)]
pub struct Request {
    pub model: Option<String>,
    pub stream: bool,
    pub prompt: Prompt,
}

/// A reply in the making. Each step writes the frames that a stream would send for it.
pub trait Reply: Sized + Send + 'static {
    /// Reads a request, and prepares the reply to it.
    fn parse(body: &[u8]) -> Result<(Request, Self), ApiError>;

    fn begin(&mut self, model: &str, frames: &mut Frames);

    /// Corrects the model of a stream that had to begin before it was known.
    fn rename(&mut self, model: &str);

    fn add(&mut self, piece: Piece, frames: &mut Frames);

    /// Shows that the reply is still coming, to a client that does not count comments.
    fn idle(&mut self, _frames: &mut Frames) {}

    /// Gives the whole reply, as it is sent when there is no stream.
    fn end(&mut self, outcome: &Outcome, frames: &mut Frames) -> Value;

    fn fail(&mut self, error: &ApiError, frames: &mut Frames);
}

/// Server-sent events. For a reply that is not streamed, they are not even made.
pub struct Frames(Option<String>);

impl Frames {
    pub fn new(wanted: bool) -> Self {
        Self(wanted.then(String::new))
    }

    pub fn raw(&mut self, text: &str) {
        if let Some(frames) = &mut self.0 {
            frames.push_str(text);
        }
    }

    fn event(&mut self, name: Option<&str>, data: impl FnOnce() -> Value) {
        let Some(frames) = &mut self.0 else { return };
        // Writing to a string cannot fail.
        let _ = match name {
            Some(name) => write!(frames, "event: {name}\ndata: {}\n\n", data()),
            None => write!(frames, "data: {}\n\n", data()),
        };
    }

    pub fn into_text(self) -> String {
        self.0.unwrap_or_default()
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", uuid::Uuid::new_v4().simple())
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Adds the fields that both formats' `usage` has.
fn complete_usage(mut counts: Value, Outcome { ending, window, .. }: &Outcome) -> Value {
    counts["total_tokens"] = (ending.usage.input + ending.usage.output).into();
    counts["context_tokens_used"] = ending.usage.input.into();
    counts["context_tokens_limit"] = (*window).into();
    counts["response_tokens"] = ending.usage.output.into();
    if ending.usage.estimated {
        counts["estimated"] = true.into();
    }
    counts
}

#[cfg(test)]
mod tests;
