//! One prompt over ACP, from its request to its verdict.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::stream::Stream;
use super::{Agent, Permissions, refusal};
use crate::hermes::chat::strip_ansi;
use crate::hermes::error::NO_REPLY;
use crate::hermes::store::Record;
use crate::hermes::{Cause, Error, Event, Mark, Prompt, REPLY_LIMIT, Reply, Sink, Store, Usage};
use crate::process::Deadline;
use crate::process::rpc::{self, Message};

/// How long a cancelled Hermes gets to store the turn.
const CANCEL_WAIT: Duration = Duration::from_secs(2);
/// Stderr is another pipe, and may be read a moment after the response.
const STDERR_LAG: Duration = Duration::from_millis(30);
/// After this many model calls Hermes asks for a summary by itself. ACP cannot change it.
const OWN_LIMIT: u64 = 90;

pub struct Turn<'a> {
    pub prompt: &'a Prompt,
    /// The most model calls that may ask for tools.
    pub max_rounds: u64,
    pub permissions: Permissions<'a>,
    /// The user's comments. Those that cannot join a tool's result stay in the queue.
    pub steering: &'a mut UnboundedReceiver<String>,
    pub store: &'a Store,
    pub emit: Sink<'a>,
}

pub enum End {
    Replied(Reply),
    /// Hermes stopped at its own limit, after this many rounds, with this summary.
    Paused {
        rounds: u64,
        summary: String,
    },
    /// It was cancelled at `max_rounds`, and has said nothing about where it stands.
    OutOfRounds,
}

impl Agent {
    pub async fn prompt(&mut self, mut turn: Turn<'_>, deadline: &Deadline) -> Result<End, Error> {
        self.stderr.clear();
        let before = turn.store.mark(&self.session).await.unwrap_or_default();
        let mut stream = Stream::new(turn.emit);
        // Dropping this future leaves Hermes in mid-turn.
        self.is_spoilt = true;
        let request = self.send(&blocks(turn.prompt));
        let followed = deadline.run(self.follow(request, &mut turn, &mut stream, &before)).await;
        match followed.map_err(Error::from).and_then(|followed| followed) {
            Ok(Some(response)) => {
                stream.close_tools(false);
                self.judge(&response, stream, &turn, &before).await
            }
            unfinished => {
                self.cancel(request).await;
                stream.close_tools(unfinished.is_err());
                if let Some(record) = turn.store.turn_since(&self.session, &before).await {
                    (turn.emit)(Event::Usage(record.usage));
                }
                unfinished.map(|_| End::OutOfRounds)
            }
        }
    }

    fn send(&mut self, blocks: &[Value]) -> u64 {
        self.connection
            .request("session/prompt", &json!({ "sessionId": self.session, "prompt": blocks }))
    }

    /// Reads up to the response, or `None` if the rounds run out first.
    async fn follow(
        &mut self,
        request: u64,
        turn: &mut Turn<'_>,
        stream: &mut Stream<'_>,
        before: &Mark,
    ) -> Result<Option<Value>, Error> {
        loop {
            let message = tokio::select! {
                biased;
                message = self.receive() => message?,
                Some(comment) = turn.steering.recv(), if stream.is_in_tools => {
                    self.send(&[text_block(&format!("/steer {comment}"))]);
                    continue;
                }
            };
            match message {
                Message::Response { id, result } if id == request => {
                    return result.map(Some).map_err(|error| refusal(&error));
                }
                Message::Request { id, method, params }
                    if method == "session/request_permission" =>
                {
                    self.connection.respond(&id, Ok(turn.permissions.answer(&params)));
                }
                Message::Request { id, .. } => {
                    self.connection.respond(&id, Err(rpc::Error::method_not_found()));
                }
                Message::Notification { params, .. } if params["sessionId"] == *self.session => {
                    let calls = stream.calls;
                    stream.take(&params["update"]);
                    if stream.bytes > REPLY_LIMIT {
                        return Err(Error::OutputTooLarge);
                    }
                    if stream.calls > calls.max(turn.max_rounds) {
                        let counted =
                            self.record(turn, before).await.map_or(0, |record| record.model_calls);
                        stream.rounds = stream.rounds.max(counted);
                    }
                    // Between rounds, the last one allowed is the time to stop.
                    if stream.rounds + u64::from(!stream.is_in_tools) > turn.max_rounds {
                        return Ok(None);
                    }
                }
                Message::Response { .. } | Message::Notification { .. } => {}
            }
        }
    }

    /// Hermes reports most failures as a normal end.
    async fn judge(
        &mut self,
        response: &Value,
        stream: Stream<'_>,
        turn: &Turn<'_>,
        before: &Mark,
    ) -> Result<End, Error> {
        match response["stopReason"].as_str() {
            Some("refusal") => {
                return Err(Error::failed(Cause::SessionLost, None, "Hermes has lost the session"));
            }
            Some("cancelled") => return Err(Error::Protocol("Hermes cancelled it unasked".into())),
            _ => self.is_spoilt = false,
        }
        let Some(total) = usage(&response["usage"]) else {
            return Err(self.explain(stream.suspect()).await);
        };
        (turn.emit)(Event::Usage(total - self.spent));
        self.spent = total;

        let in_doubt = stream.suspect().is_some() || stream.calls >= OWN_LIMIT;
        let record = if in_doubt { self.record(turn, before).await } else { None };
        if let Some(words) = stream.suspect()
            && let Some(cause) = Cause::of(words)
            && record.as_ref().is_none_or(|record| record.reply.is_empty())
        {
            return Err(Error::failed(cause, None, words));
        }
        let rounds = stream.rounds.max(OWN_LIMIT);
        let mut text = stream.into_reply();
        if let Some(record) = record.filter(|record| record.limit_reached) {
            // The summary is not streamed once other text has been.
            if text.is_empty() {
                text = record.reply.concat();
                (turn.emit)(Event::Text(text.clone()));
            }
            return Ok(End::Paused { rounds, summary: text });
        }
        if text.is_empty() {
            return Err(Error::failed(Cause::NoReply, None, NO_REPLY));
        }
        Ok(End::Replied(Reply { text, limit_reached: false }))
    }

    /// The wording comes as a chunk only if nothing was streamed before. The log always has it.
    async fn explain(&mut self, chunk: Option<&str>) -> Error {
        if let Some((words, cause)) = chunk.zip(chunk.and_then(Cause::of)) {
            return Error::failed(cause, None, words);
        }
        tokio::time::sleep(STDERR_LAG).await;
        let log = self.stderr.text();
        let log = strip_ansi(&log);
        let last = |sign: &str| log.lines().rev().find_map(|line| Some(line.split_once(sign)?.1));
        match (last("📝 Error: "), last("❌ ")) {
            (Some(words), _) => Error::failed(Cause::Provider, None, words),
            (None, words) => Error::failed(Cause::NoReply, None, words.unwrap_or(NO_REPLY)),
        }
    }

    async fn record(&self, turn: &Turn<'_>, before: &Mark) -> Option<Record> {
        turn.store.turn_since(&self.session, before).await
    }

    /// Lets Hermes store what it has, and then ends it: a cancelled Hermes cannot be relied on.
    async fn cancel(&mut self, request: u64) {
        self.connection.notify("session/cancel", &json!({ "sessionId": self.session }));
        let _ = tokio::time::timeout(CANCEL_WAIT, self.answer_to(request)).await;
        self.child.stop().await;
    }
}

fn blocks(prompt: &Prompt) -> Vec<Value> {
    let image = |data: &str, kind: &str| json!({ "type": "image", "data": data, "mimeType": kind });
    let mut blocks = vec![text_block(&prompt.text)];
    blocks.extend(prompt.images.iter().map(|each| image(&each.data, &each.mime_type)));
    if blocks.len() == 1 && prompt.text.trim_start().starts_with('/') {
        // Hermes takes `/reset` and the like for commands, unless the prompt holds more than text.
        // It drops an image that is empty.
        blocks.push(image("", "image/png"));
    }
    blocks
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn usage(reported: &Value) -> Option<Usage> {
    let count = |key: &str| reported[key].as_u64().unwrap_or_default();
    let (cache_read, cache_write) = (count("cachedReadTokens"), count("cachedWriteTokens"));
    let input = count("inputTokens").saturating_sub(cache_read).saturating_sub(cache_write);
    reported.is_object().then(|| Usage {
        input,
        output: count("outputTokens"),
        cache_read,
        cache_write,
    })
}
