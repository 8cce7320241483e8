//! Reads the events of both generations of OpenCode, whose names do not overlap.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;

use super::wire::{Finish, Problem, Tokens};
use crate::coder::model::{Ending, Error, Kind, Stop, seconds};

/// An event of any session of the server.
#[derive(Deserialize)]
pub struct ServerEvent {
    #[serde(rename = "type")]
    kind: EventKind,
    #[serde(default, alias = "properties")]
    data: Data,
}

#[derive(Deserialize)]
enum EventKind {
    // The first generation.
    #[serde(rename = "message.part.updated")]
    PartUpdated,
    #[serde(rename = "message.part.delta")]
    PartDelta,
    #[serde(rename = "session.status")]
    Status,
    // The second.
    #[serde(rename = "session.text.delta")]
    TextDelta,
    #[serde(rename = "session.reasoning.delta")]
    ReasoningDelta,
    #[serde(rename = "session.step.ended")]
    StepEnded,
    // Both.
    #[serde(
        rename = "session.error",
        alias = "session.step.failed",
        alias = "session.execution.failed",
        alias = "session.retry.scheduled"
    )]
    Failed,
    #[serde(other)]
    Other,
}

/// Each kind of event fills a few of these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    #[serde(rename = "sessionID")]
    session: String,
    #[serde(rename = "partID")]
    part_id: String,
    delta: String,
    part: Part,
    status: Option<Status>,
    error: Problem,
    finish: Finish,
    tokens: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    id: String,
    #[serde(rename = "sessionID")]
    session: String,
    #[serde(rename = "type")]
    kind: PartKind,
    reason: Finish,
    tokens: Tokens,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PartKind {
    Text,
    Reasoning,
    StepFinish,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Status {
    Retry {
        message: String,
        /// Milliseconds since 1970.
        next: f64,
    },
    #[serde(other)]
    Other,
}

pub enum Step {
    Text(String),
    Thinking(String),
    End(Ending),
    /// A mere sign of life.
    Other,
}

impl Step {
    pub fn size(&self) -> usize {
        match self {
            Self::Text(piece) | Self::Thinking(piece) => piece.len(),
            Self::End(_) | Self::Other => 0,
        }
    }
}

#[derive(Default)]
pub struct Translator {
    /// The kind of each part, which the first generation's deltas do not repeat.
    parts: HashMap<String, PartKind>,
}

impl Translator {
    /// `None` for an event that is not about `session`. A retry is an error: it is for the client
    /// to decide on.
    pub fn translate(&mut self, event: ServerEvent, session: &str) -> Result<Option<Step>, Error> {
        let ServerEvent { kind, data } = event;
        if data.session != session && data.part.session != session {
            return Ok(None);
        }
        Ok(Some(match (kind, data.status) {
            (EventKind::PartUpdated, _) if data.part.kind == PartKind::StepFinish => {
                end(data.part.reason, data.part.tokens)?
            }
            (EventKind::PartUpdated, _) => {
                self.parts.insert(data.part.id, data.part.kind);
                Step::Other
            }
            (EventKind::PartDelta, _) => match self.parts.get(&data.part_id) {
                Some(PartKind::Text) => Step::Text(data.delta),
                Some(PartKind::Reasoning) => Step::Thinking(data.delta),
                _ => Step::Other,
            },
            (EventKind::Status, Some(Status::Retry { message, next })) => {
                return Err(retry(&message, next));
            }
            (EventKind::TextDelta, _) => Step::Text(data.delta),
            (EventKind::ReasoningDelta, _) => Step::Thinking(data.delta),
            (EventKind::StepEnded, _) => end(data.finish, data.tokens)?,
            (EventKind::Failed, _) => return Err(failure(&data.error)),
            (EventKind::Status | EventKind::Other, _) => Step::Other,
        }))
    }
}

fn end(reason: Finish, tokens: Tokens) -> Result<Step, Error> {
    let stop = match reason {
        Finish::Length => Stop::Length,
        Finish::ContentFilter => Stop::Refused,
        Finish::Stop | Finish::ToolCalls => Stop::Finished,
        Finish::Other => return Err(Error::unknown_stop("unknown")),
    };
    Ok(Step::End(Ending { stop, usage: tokens.into() }))
}

/// This event has no status, so only its words tell a rate limit from an outage.
fn retry(words: &str, next_ms: f64) -> Error {
    let next = Duration::try_from_secs_f64(next_ms / 1000.0).unwrap_or_default();
    let wait = next.checked_sub(UNIX_EPOCH.elapsed().unwrap_or_default());
    Error::quoting(Kind::from_words(words).unwrap_or(Kind::Unavailable), words).retry_after(wait)
}

fn failure(problem: &Problem) -> Error {
    let (words, details) = (problem.words(), problem.details());
    let header = details.response_headers.as_ref().and_then(|it| it.retry_after.as_deref());
    let wait = details.retry_after_ms.map(Duration::from_millis).or(header.and_then(seconds));
    match problem.name.as_str() {
        "ContextOverflowError" => Error::quoting(Kind::Overflow, words),
        "ProviderAuthError" => Error::quoting(Kind::Unauthenticated, words),
        _ => Error::from_provider(details.status, words).retry_after(wait),
    }
}
