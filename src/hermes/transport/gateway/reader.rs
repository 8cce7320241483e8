//! Turns the gateway's events of one turn into ours, and judges the turn's end. It does no I/O.

use serde::Deserialize;
use serde_json::Value;

use super::events::{Completion, Interim, Payload, Tool, Totals, or_default};
use super::unexpected;
use crate::hermes::error::NO_REPLY;
use crate::hermes::failure::FILTERED;
use crate::hermes::{Cause, Error, Event, REPLY_LIMIT, Reply, Sink, ToolCall, ToolResult};

/// The values of `failure_reason` that are the model's doing or Hermes's, and not the provider's.
const NO_REPLY_REASONS: [&str; 3] = ["empty_response", "invalid_response", "truncated"];
/// The tools whose failures Hermes lists under a reply.
const EDITING_TOOLS: [&str; 2] = ["patch", "write_file"];

/// What the gateway knows of a turn.
#[derive(Debug, Default, Deserialize)]
pub struct Receipt {
    pub admission_id: String,
    pub status: Status,
    pub outcome: Option<String>,
    pub execution_generation: Option<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub result: TurnResult,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It was running when a gateway died, and holds up the session.
    Unknown,
    Terminal,
    /// It is queued or has started.
    #[default]
    #[serde(other)]
    Unfinished,
}

#[derive(Debug, Default, Deserialize)]
pub struct TurnResult {
    /// With secrets masked.
    final_response: Option<String>,
    completed: Option<bool>,
    error: Option<String>,
    failure_reason: Option<String>,
    /// A comment that came too late for the turn.
    pub pending_steer: Option<String>,
}

pub struct Reader {
    pub totals: Totals,
    /// How the names of the host's tools begin. The host tells of those calls itself.
    host_prefix: Option<String>,
    /// The model's text since its last tool call, unless some of it was lost.
    text: Option<String>,
    /// The calls that have not ended: the id, and the name unless the tool is the host's.
    open_calls: Vec<(String, Option<String>)>,
    has_failed_edit: bool,
    bytes: usize,
}

impl Reader {
    /// `totals` are those from before the turn.
    pub fn new(totals: Totals, host_prefix: Option<String>) -> Self {
        Self {
            totals,
            host_prefix,
            text: Some(String::new()),
            open_calls: Vec::new(),
            has_failed_edit: false,
            bytes: 0,
        }
    }

    /// Returns the event if it calls for more than being passed on.
    pub fn read(&mut self, payload: Payload, emit: Sink<'_>) -> Result<Option<Payload>, Error> {
        match payload {
            Payload::Text(Some(piece)) => {
                self.count(&piece)?;
                self.text.iter_mut().for_each(|text| text.push_str(&piece));
                emit(Event::Text(piece));
            }
            Payload::Interim(Interim { text, already_streamed: false }) => {
                self.count(&text)?;
                emit(Event::Text(text));
            }
            Payload::Reasoning(piece) => {
                self.count(&piece)?;
                emit(Event::Thinking(piece));
            }
            Payload::ToolStart(tool) => self.start_call(tool, emit),
            Payload::ToolEnd(tool) => self.end_call(tool, emit),
            Payload::Usage(totals) => self.spend(totals, emit),
            Payload::Text(None) => self.text = Some(String::new()),
            Payload::Interim(_) => {}
            Payload::Complete(Completion { usage, .. }) => {
                // Its totals are coarser, so they count only if others were missed.
                if let Some(meter) = usage.filter(|meter| meter.calls != self.totals.calls) {
                    self.spend(meter.into(), emit);
                }
                return Ok(Some(payload));
            }
            Payload::Approval(_) | Payload::Question(_) | Payload::Gap => return Ok(Some(payload)),
        }
        Ok(None)
    }

    /// Notes that some of the turn's events are lost for good.
    pub fn miss_events(&mut self, emit: Sink<'_>) {
        self.text = None;
        emit(Event::ToolsUnknown);
    }

    /// Whether a tool is running, so that a comment can join its result.
    pub fn is_in_tools(&self) -> bool {
        !self.open_calls.is_empty()
    }

    /// Ends the calls that the gateway never ended, as it may not one that was blocked.
    pub fn close_calls(&mut self, emit: Sink<'_>) {
        for name in self.open_calls.drain(..).filter_map(|(_, name)| name) {
            self.has_failed_edit |= EDITING_TOOLS.contains(&name.as_str());
            let text = "The call gave no result.".into();
            emit(Event::ToolEnd(ToolResult { name, is_error: true, text }));
        }
    }

    /// Takes the session's totals. Their growth is what was used.
    pub fn spend(&mut self, totals: Totals, emit: Sink<'_>) {
        let before = std::mem::replace(&mut self.totals, totals);
        if totals == before {
            return;
        }
        // The gateway may have built the agent anew, which then counts from zero.
        let used =
            if totals.calls > before.calls { totals.usage - before.usage } else { totals.usage };
        emit(Event::Usage(used));
        if totals.calls == 1 || totals.calls.checked_sub(before.calls) == Some(1) {
            let tokens = [used.input, used.cache_read, used.cache_write, used.output];
            emit(Event::Context(tokens.into_iter().fold(0, u64::saturating_add)));
        }
    }

    pub fn judge(&self, completion: &Completion, receipt: &Receipt) -> Result<Reply, Error> {
        let result = &receipt.result;
        let told = completion.text.as_deref().filter(|text| !text.trim().is_empty());
        let stored = result.final_response.as_deref().unwrap_or_default();
        match (receipt.status, receipt.outcome.as_deref()) {
            (Status::Terminal, Some("completed")) => {}
            (Status::Terminal, Some("failed")) => {
                let reason = completion.failure_reason.as_ref().or(result.failure_reason.as_ref());
                let reason = reason.map(String::as_str);
                return Err(failure(reason, result.error.as_deref(), told.unwrap_or(stored)));
            }
            (Status::Terminal, Some("interrupted" | "cancelled")) => {
                return Err(unexpected("another client, or a restart, stopped the turn"));
            }
            _ => return Err(unexpected("it lost the turn, which may have run in part")),
        }
        let streamed = self.text.as_deref().unwrap_or_default();
        let text = told.unwrap_or_else(|| unmasked(stored, streamed)).trim();
        let text = if self.has_failed_edit { without_footer(text, streamed.trim()) } else { text };
        // Hermes puts a notice in the place of a reply that the model never gave.
        let is_notice = streamed.trim() != text && Cause::of(text) == Some(Cause::NoReply);
        if text.is_empty() || is_notice {
            return Err(Error::failed(
                Cause::NoReply,
                None,
                if is_notice { text } else { NO_REPLY },
            ));
        }
        Ok(Reply { text: text.into(), limit_reached: result.completed == Some(false) })
    }

    fn count(&mut self, text: &str) -> Result<(), Error> {
        self.bytes += text.len();
        if self.bytes > REPLY_LIMIT { Err(Error::OutputTooLarge) } else { Ok(()) }
    }

    fn start_call(&mut self, tool: Tool, emit: Sink<'_>) {
        self.text = Some(String::new());
        let id = tool.tool_call_id.or(tool.tool_id).unwrap_or_default();
        let call = real_call(tool.tool_name.or(tool.name).unwrap_or_default(), tool.args);
        let is_own = self.host_prefix.as_ref().is_none_or(|prefix| !call.name.starts_with(prefix));
        self.open_calls.push((id, is_own.then(|| call.name.clone())));
        if is_own {
            emit(Event::ToolStart(call));
        }
    }

    fn end_call(&mut self, tool: Tool, emit: Sink<'_>) {
        let id = tool.tool_call_id.or(tool.tool_id).unwrap_or_default();
        let Some(index) = self.open_calls.iter().position(|(open, _)| *open == id) else { return };
        let Some(name) = self.open_calls.remove(index).1 else { return };
        let text = match tool.result {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let mut result = ToolResult::of_hermes(name, text);
        result.is_error |= tool.is_error == Some(true);
        self.has_failed_edit |= result.is_error && EDITING_TOOLS.contains(&result.name.as_str());
        emit(Event::ToolEnd(result));
    }
}

/// A tool behind `tool_search` is called through `tool_call`, which may be all that we are told.
fn real_call(name: String, args: Value) -> ToolCall {
    #[derive(Deserialize)]
    struct Inner {
        name: String,
        #[serde(default)]
        arguments: Value,
    }

    let wrapped = (name == "tool_call").then(|| args.pointer("/calls/0").unwrap_or(&args));
    match wrapped.and_then(|call| Inner::deserialize(call).ok()) {
        Some(Inner { name, arguments }) => ToolCall { name, args: arguments },
        None => ToolCall { name, args },
    }
}

/// The stored reply is free of retries and hidden reasoning, but Hermes masks what looks like a
/// secret in it. Only then is the streamed one the better.
fn unmasked<'a>(stored: &'a str, streamed: &'a str) -> &'a str {
    let adds = |mask: &&str| stored.matches(mask).count() > streamed.matches(mask).count();
    let is_masked = stored.is_empty() || ["***", "...", "[REDACTED"].iter().any(adds);
    if is_masked && !streamed.trim().is_empty() { streamed } else { stored }
}

/// The reply without the list of failed edits that Hermes adds. A gateway cannot be told not to.
/// Its words depend on the user's language, so it is known as a last paragraph of several lines that
/// the model has not written.
fn without_footer<'a>(reply: &'a str, streamed: &str) -> &'a str {
    let is_added =
        |last: &str| last.contains('\n') && !streamed.is_empty() && !streamed.ends_with(last);
    match reply.rsplit_once("\n\n") {
        Some((own, last)) if is_added(last) && streamed.ends_with(own.trim_end()) => own.trim_end(),
        _ => reply,
    }
}

fn failure(reason: Option<&str>, error: Option<&str>, text: &str) -> Error {
    if reason == Some(FILTERED) {
        return Error::failed(Cause::Provider, None, FILTERED);
    }
    let error = error.filter(|error| !error.trim().is_empty());
    let read = error.and_then(Cause::of_text).or_else(|| Cause::of_text(text));
    let words = read.map(|(_, words)| words).or(error).unwrap_or(text);
    let cause = match (reason, read) {
        (Some(reason), _) if NO_REPLY_REASONS.contains(&reason) => Cause::NoReply,
        (_, Some((cause, _))) => cause,
        (None | Some("loop_error"), None) => Cause::Unknown,
        (Some(_), None) => Cause::Provider,
    };
    Error::failed(cause, None, if words.trim().is_empty() { NO_REPLY } else { words })
}
