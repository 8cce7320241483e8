//! Reads the events of both generations of OpenCode, whose names do not overlap.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use crate::coder::model::answer::{count, string};
use crate::coder::model::error::seconds;
use crate::coder::model::{Ending, Error, Kind, Stop, Usage};

pub enum Step {
    Text(String),
    Thinking(String),
    End(Ending),
    /// A mere sign of life.
    Other,
}

impl Step {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(piece) | Self::Thinking(piece) => piece.len(),
            Self::End(_) | Self::Other => 0,
        }
    }
}

#[derive(Default)]
pub struct Translator {
    /// The type of each part, which the first generation's deltas do not repeat.
    parts: HashMap<String, String>,
}

impl Translator {
    /// `None` for an event that is not about `session`. A retry is an error: it is for the client
    /// to decide on.
    pub fn translate(&mut self, event: &Value, session: &str) -> Result<Option<Step>, Error> {
        let data = event.get("properties").unwrap_or(&event["data"]);
        let part = &data["part"];
        if data["sessionID"] != session && part["sessionID"] != session {
            return Ok(None);
        }
        let delta = string(&data["delta"]).to_owned();
        Ok(Some(match string(&event["type"]) {
            "message.part.updated" if part["type"] == "step-finish" => {
                end(&part["reason"], &part["tokens"])
            }
            "message.part.updated" => {
                self.parts.insert(string(&part["id"]).into(), string(&part["type"]).into());
                Step::Other
            }
            "message.part.delta" => {
                match self.parts.get(string(&data["partID"])).map(String::as_str) {
                    Some("text") => Step::Text(delta),
                    Some("reasoning") => Step::Thinking(delta),
                    _ => Step::Other,
                }
            }
            "session.status" if data["status"]["type"] == "retry" => {
                return Err(retry(&data["status"]));
            }
            "session.error" => return Err(first_generation_error(&data["error"])),

            "session.text.delta" => Step::Text(delta),
            "session.reasoning.delta" => Step::Thinking(delta),
            "session.step.ended" => end(&data["finish"], &data["tokens"]),
            "session.step.failed" | "session.execution.failed" | "session.retry.scheduled" => {
                let error = &data["error"];
                let wait = error["retryAfterMs"].as_u64().map(Duration::from_millis);
                let error =
                    Error::from_provider(error["status"].as_u64(), string(&error["message"]));
                return Err(error.retry_after(wait));
            }
            _ => Step::Other,
        }))
    }
}

fn end(reason: &Value, tokens: &Value) -> Step {
    let stop = match string(reason) {
        "length" => Stop::Length,
        "content-filter" => Stop::Refused,
        _ => Stop::Finished,
    };
    let (cached, cache_written) =
        (count(&tokens["cache"]["read"]), count(&tokens["cache"]["write"]));
    let reasoning = count(&tokens["reasoning"]);
    let input = count(&tokens["input"]) + cached + cache_written;
    let output = count(&tokens["output"]) + reasoning;
    let usage = Usage { input, cached, cache_written, output, reasoning, estimated: false };
    Step::End(Ending { stop, usage })
}

/// This event has no status, so only its words tell a rate limit from an outage.
fn retry(status: &Value) -> Error {
    let words = string(&status["message"]);
    let next = Duration::from_millis(status["next"].as_u64().unwrap_or_default());
    let wait = next.checked_sub(UNIX_EPOCH.elapsed().unwrap_or_default());
    Error::quoting(Kind::from_words(words).unwrap_or(Kind::Unavailable), words).retry_after(wait)
}

fn first_generation_error(error: &Value) -> Error {
    let (name, data) = (string(&error["name"]), &error["data"]);
    let words = data["message"].as_str().unwrap_or(name);
    match name {
        "ContextOverflowError" => Error::quoting(Kind::Overflow, words),
        "ProviderAuthError" => Error::quoting(Kind::Unauthenticated, words),
        _ => Error::from_provider(data["statusCode"].as_u64(), words)
            .retry_after(seconds(string(&data["responseHeaders"]["retry-after"]))),
    }
}
