//! One prompt over ACP, from its request to its verdict.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::permission;
use super::process::{Process, result_of};
use super::protocol::{self, Block, Notification, PromptResult, StopReason};
use super::stream::Stream;
use crate::hermes::error::NO_REPLY;
use crate::hermes::output::strip_ansi;
use crate::hermes::profile::store::Record;
use crate::hermes::transport::{Setup, Turn};
use crate::hermes::{Cause, Error, Event, Mark, Prompt, REPLY_LIMIT, Sink, Usage};
use crate::process::rpc::{self, Message};

/// How long a cancelled Hermes gets to store the turn.
const CANCEL_WAIT: Duration = Duration::from_secs(2);
/// Stderr is another pipe, and may be read a moment after the response.
const STDERR_LAG: Duration = Duration::from_millis(30);
/// After this many model calls ACP's own agent asks for a summary. Nothing can change that number.
const OWN_LIMIT: u64 = 90;

/// A running Hermes with one session.
pub struct Agent {
    pub process: Process,
    /// `None` until it is open.
    pub session: Option<String>,
    /// Hermes reports usage as a total since the process started.
    spent: Usage,
    /// The prompt that has not come to a proper end. Hermes would queue every later one for good.
    unfinished: Option<u64>,
    /// Where the session stood in the store before the latest prompt.
    before: Mark,
}

pub enum End {
    Replied(String),
    /// Hermes stopped at its own limit, after this many rounds, with this summary.
    Paused {
        rounds: u64,
        summary: String,
    },
    /// It has used the rounds that it was given, and is still running.
    OutOfRounds,
}

impl Agent {
    pub fn new(process: Process) -> Self {
        Self {
            process,
            session: None,
            spent: <_>::default(),
            unfinished: None,
            before: <_>::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.session.is_some() && self.unfinished.is_none()
    }

    /// `max_rounds` is the most model calls that may ask for tools.
    pub async fn prompt(
        &mut self,
        setup: &Setup,
        prompt: &Prompt,
        max_rounds: u64,
        turn: &mut Turn<'_>,
    ) -> Result<End, Error> {
        let session = self.session.clone().unwrap_or_default();
        self.process.stderr.clear();
        self.before = setup.target.store().mark(&session).await.unwrap_or_default();
        (turn.emit)(Event::Session(session));
        let mut stream = Stream::new(turn.emit);
        let request = self.send(&protocol::blocks(prompt));
        self.unfinished = Some(request);
        // The companion's agent keeps the limit itself.
        let (own_limit, max_rounds) = match setup.companion() {
            Some(_) => (max_rounds, u64::MAX),
            None => (OWN_LIMIT, max_rounds),
        };
        let result = self.follow(request, setup, max_rounds, turn, &mut stream).await?;
        stream.close_tools();
        let Some(PromptResult { stop_reason, usage }) = result else { return Ok(End::OutOfRounds) };
        match stop_reason {
            StopReason::Refusal => {
                return Err(Error::failed(Cause::SessionLost, None, "Hermes has lost the session"));
            }
            StopReason::Cancelled => {
                return Err(Error::Protocol("Hermes cancelled it unasked".into()));
            }
            StopReason::Other => self.unfinished = None,
        }
        let Some(total) = usage.map(Usage::from) else { return Err(self.explain(&stream).await) };
        (turn.emit)(Event::Usage(total - self.spent));
        self.spent = total;
        let record = self.record(setup).await;
        judge(stream, record, own_limit)
    }

    /// Lets Hermes store what it has, and then ends it: a cancelled Hermes cannot be relied on.
    pub async fn cancel(&mut self, setup: &Setup, emit: Sink<'_>) {
        if let Some(request) = self.unfinished {
            self.process.connection.notify("session/cancel", &json!({ "sessionId": self.session }));
            let _ = tokio::time::timeout(CANCEL_WAIT, self.process.response_to(request)).await;
        }
        self.process.child.stop().await;
        if self.unfinished.take().is_some()
            && let Some(record) = self.record(setup).await
        {
            emit(Event::Usage(record.usage));
        }
    }

    fn send(&mut self, blocks: &[Block<'_>]) -> u64 {
        let params = json!({ "sessionId": self.session, "prompt": blocks });
        self.process.connection.request("session/prompt", &params)
    }

    /// Reads up to the response, or `None` if the rounds run out first.
    async fn follow(
        &mut self,
        request: u64,
        setup: &Setup,
        max_rounds: u64,
        turn: &mut Turn<'_>,
        stream: &mut Stream<'_>,
    ) -> Result<Option<PromptResult>, Error> {
        loop {
            let message = tokio::select! {
                biased;
                message = self.process.receive() => message?,
                Some(comment) = turn.steering.recv(), if stream.is_in_tools => {
                    self.send(&[Block::Text { text: &format!("/steer {comment}") }]);
                    stream.expect_steer_receipt();
                    continue;
                }
            };
            let update = match message {
                Message::Response { id, result } if id == request => {
                    return result_of(result).map(Some);
                }
                Message::Request { id, method, params } => {
                    let answer = (method == "session/request_permission")
                        .then(|| permission::answer(setup, params))
                        .ok_or_else(rpc::Error::method_not_found);
                    self.process.connection.respond(&id, answer);
                    continue;
                }
                Message::Notification { params, .. } => match Notification::deserialize(params) {
                    Ok(news) if self.session.as_ref() == Some(&news.session_id) => news.update,
                    _ => continue,
                },
                Message::Response { .. } => continue,
            };
            let calls = stream.calls;
            stream.take(update);
            if stream.bytes > REPLY_LIMIT {
                return Err(Error::OutputTooLarge);
            }
            if stream.calls > calls.max(max_rounds) {
                let counted = self.record(setup).await.map_or(0, |record| record.model_calls);
                stream.rounds = stream.rounds.max(counted);
            }
            // Between rounds, the last one allowed is the time to stop.
            if stream.rounds + u64::from(!stream.is_in_tools) > max_rounds {
                return Ok(None);
            }
        }
    }

    /// The error of a turn that ended without usage. Its wording comes as a chunk only if nothing
    /// was streamed before. The log always has it.
    async fn explain(&mut self, stream: &Stream<'_>) -> Error {
        if let Some((cause, words)) = stream.held().and_then(Cause::of_text) {
            return Error::failed(cause, None, words);
        }
        tokio::time::sleep(STDERR_LAG).await;
        let log = self.process.stderr.text();
        let log = strip_ansi(&log);
        let last = |sign: &str| log.lines().rev().find_map(|line| Some(line.split_once(sign)?.1));
        if log.contains("(safety refusal)") {
            return Error::failed(Cause::Provider, None, crate::hermes::failure::FILTERED);
        }
        match (last("📝 Error: "), last("❌ ")) {
            (Some(words), _) => Error::failed(Cause::Provider, None, words),
            (None, Some(notice)) => Error::failed(Cause::of_notice(notice), None, notice),
            (None, None) => Error::failed(Cause::NoReply, None, NO_REPLY),
        }
    }

    fn record(&self, setup: &Setup) -> impl Future<Output = Option<Record>> + use<> {
        let (store, session, before) =
            (setup.target.store(), self.session.clone(), self.before.clone());
        async move { store.turn_since(&session?, &before).await }
    }
}

/// What a turn that ended normally amounts to. Hermes reports some failures in that way too.
fn judge(stream: Stream<'_>, record: Option<Record>, own_limit: u64) -> Result<End, Error> {
    let stored = record.as_ref().map(|record| record.reply.concat()).unwrap_or_default();
    if let Some((cause, words)) = stream.held().and_then(Cause::of_text)
        && stored.is_empty()
    {
        return Err(Error::failed(cause, None, words));
    }
    let rounds = stream.rounds.max(own_limit);
    let text = stream.into_reply(&stored);
    match record {
        // The summary is not streamed once other text has been.
        Some(record) if record.limit_reached => {
            Ok(End::Paused { rounds, summary: if text.is_empty() { stored } else { text } })
        }
        Some(record) if record.has_failed => Err(Error::failed(Cause::NoReply, None, NO_REPLY)),
        _ if text.is_empty() => Err(Error::failed(Cause::NoReply, None, NO_REPLY)),
        _ => Ok(End::Replied(text)),
    }
}
