//! The notifications of a `codex` turn, and how they turn into our events.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::coder::count::Count;
use crate::coder::model::{Call, Ending, Error, Event, Kind, Phase, Signed, Sink, Stop, Usage};

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum Notification {
    #[serde(rename = "item/agentMessage/delta")]
    Text { delta: String },
    #[serde(rename = "item/reasoning/summaryTextDelta", alias = "item/reasoning/textDelta")]
    Thinking { delta: String },
    #[serde(rename = "item/started")]
    ItemStarted { item: Item },
    /// Unlike the requests to run a tool, these come in the model's order.
    #[serde(rename = "rawResponseItem/completed")]
    ItemCompleted { item: Item },
    #[serde(rename = "rawResponse/completed")]
    ResponseCompleted { usage: Option<Tokens> },
    #[serde(rename = "error")]
    Error {
        error: TurnError,
        #[serde(default)]
        will_retry: bool,
    },
    #[serde(rename = "turn/completed")]
    TurnCompleted { turn: EndedTurn },
    /// A request to run a tool, by its id. `codex` waits for the answer.
    #[serde(skip)]
    ToolRequest(Value),
    /// Any other, as a sign of life.
    #[serde(skip)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Item {
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    Reasoning {
        #[serde(default)]
        summary: Value,
        encrypted_content: Option<String>,
    },
    #[serde(rename = "agentMessage")]
    Message {
        phase: Option<Phase>,
    },
    #[serde(rename = "contextCompaction")]
    Compaction,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    #[serde(rename = "inputTokens")]
    input: Count,
    #[serde(rename = "cachedInputTokens")]
    cached: Count,
    #[serde(rename = "cacheWriteInputTokens")]
    cache_written: Count,
    #[serde(rename = "outputTokens")]
    output: Count,
    #[serde(rename = "reasoningOutputTokens")]
    reasoning: Count,
}

#[derive(Deserialize)]
pub struct EndedTurn {
    error: Option<TurnError>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    message: Option<String>,
    additional_details: Option<String>,
    codex_error_info: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Cause {
    Named(String),
    /// A failure of the connection, under the name of the step at which it happened.
    Connection(BTreeMap<String, Connection>),
    Other(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection {
    http_status_code: Option<u64>,
}

impl Notification {
    pub fn parse(method: &str, params: &Value) -> Self {
        Self::deserialize(json!({ "method": method, "params": params })).unwrap_or(Self::Other)
    }

    /// Gives the ending once the provider's first response is complete.
    pub fn translate(self, model: &str, sink: &Sink) -> Result<Option<Ending>, Error> {
        match self {
            Self::Text { delta } => {
                sink.charge(delta.len())?;
                sink.send(Event::Text(delta));
            }
            Self::ItemStarted { item: Item::Message { phase } } => {
                sink.send(Event::Phase(phase.unwrap_or_default()));
            }
            Self::Thinking { delta } => {
                sink.charge(delta.len())?;
                sink.send(Event::Thinking(delta));
            }
            Self::ItemCompleted { item: Item::FunctionCall { call_id, name, arguments } } => {
                sink.charge(arguments.len())?;
                sink.send(Event::Call(Call { id: call_id, name, arguments }));
            }
            Self::ItemCompleted {
                item: Item::Reasoning { summary, encrypted_content: Some(secret) },
            } => {
                let block =
                    json!({ "type": "reasoning", "summary": summary, "encrypted_content": secret });
                sink.send(Event::Signed(Signed::new(model, block)));
            }
            Self::ResponseCompleted { usage: tokens } => {
                return Ok(Some(Ending { stop: Stop::Finished, usage: usage(tokens) }));
            }
            // It does so for a model that is not in its catalog, and the summary would be the answer.
            Self::ItemStarted { item: Item::Compaction } => {
                let problem = "`codex` has no room for this conversation";
                return Err(Error::quoting(Kind::Overflow, problem));
            }
            Self::Error { error, will_retry: true }
                if error.is_about_the_socket() && !sink.has_output() => {}
            Self::Error { error, .. } => return error.outcome().map(Some),
            Self::TurnCompleted { turn } => {
                return turn.error.unwrap_or_default().outcome().map(Some);
            }
            Self::ItemStarted { .. }
            | Self::ItemCompleted { .. }
            | Self::ToolRequest(_)
            | Self::Other => {}
        }
        Ok(None)
    }
}

fn usage(tokens: Option<Tokens>) -> Usage {
    let estimated = tokens.is_none();
    let Tokens { input, cached, cache_written, output, reasoning } = tokens.unwrap_or_default();
    let [input, cached, cache_written, output, reasoning] =
        [input, cached, cache_written, output, reasoning].map(Count::get);
    Usage { input, cached, cache_written, output, reasoning, estimated }
}

impl TurnError {
    /// Where a proxy lets no web socket through, `codex` tries a few times and then uses HTTP.
    fn is_about_the_socket(&self) -> bool {
        let words = self.additional_details.as_deref().unwrap_or_default().to_lowercase();
        let is_final = self.outcome().is_err_and(|error| {
            matches!(error.kind, Kind::Unauthenticated | Kind::RateLimited | Kind::Overflow)
        });
        !is_final && ["ws://", "wss://", "websocket"].iter().any(|sign| words.contains(sign))
    }

    /// To `codex` an answer that was cut short is an error too, and has no usage.
    fn outcome(&self) -> Result<Ending, Error> {
        let words = self.additional_details.as_deref().or(self.message.as_deref());
        let words = words.unwrap_or("`codex` ended its turn without an answer");
        if let Some((_, reason)) = words.split_once("Incomplete response returned") {
            let stop = match reason.trim_start_matches(", reason:").trim() {
                "max_output_tokens" => Stop::Length,
                "content_filter" => Stop::Refused,
                other => return Err(Error::unknown_stop(other)),
            };
            return Ok(Ending { stop, usage: usage(None) });
        }
        Err(match &self.codex_error_info {
            Some(Cause::Named(name)) => named_failure(name, words),
            Some(Cause::Connection(steps)) => {
                let status = steps.values().find_map(|step| step.http_status_code);
                match Error::from_provider(status, words) {
                    error if error.kind == Kind::Failed => Error::quoting(Kind::Unavailable, words),
                    error => error,
                }
            }
            Some(Cause::Other(_)) | None => Error::from_provider(None, words),
        })
    }
}

fn named_failure(name: &str, words: &str) -> Error {
    let kind = match name {
        "contextWindowExceeded" => Kind::Overflow,
        "usageLimitExceeded" | "rateLimitExceeded" => Kind::RateLimited,
        "unauthorized" => Kind::Unauthenticated,
        "modelNotFound" => Kind::UnknownModel,
        "serverOverloaded" | "internalServerError" => Kind::Unavailable,
        "badRequest" => return Error::from_provider(Some(400), words),
        // Of all refusals, only a 400 is passed on as its bare body, with no status.
        _ if words.starts_with('{') => return Error::from_provider(Some(400), words),
        _ => return Error::from_provider(None, words),
    };
    Error::quoting(kind, words)
}
