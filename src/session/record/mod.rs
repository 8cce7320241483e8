//! One account of a turn, from the two sources that tell of it: the transport and the companion.
//!
//! It passes each fact on to the host once, and holds the proof that the companion is with the turn.

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::text::StreamedText;
use super::{Host, Options};
use crate::bridge::{Call, Report, Tokens, TurnStart};
use crate::hermes::tool_arguments::subject_first;
use crate::hermes::{
    Cause, Error, Event, REPLY_LIMIT, Reply, ToolCall, ToolResult, Usage, failure, tools,
};

/// After one of these the work is handed in, and the model need say nothing more.
const CLOSING_TOOLS: [&str; 3] = ["fn_task_done", "fn_heartbeat_done", "fn_task_prompt_write"];
/// The most characters that are retold of a call's arguments, and of its result.
const RETOLD_TOOL_LIMIT: usize = 8000;

pub struct TurnRecord<'a> {
    pub host: &'a dyn Host,
    options: &'a Options,
    facts: Mutex<Facts>,
    /// Wakes whoever runs the turn when `Facts::refusal` is set.
    refusal: Notify,
}

#[derive(Default)]
struct Facts {
    proof: Proof,
    /// Why the turn must stop at once.
    refusal: Option<Error>,
    session_id: Option<String>,
    /// A tool has run, or may have, whose effect must not be repeated.
    has_acted: bool,
    has_handed_in: bool,
    text: StreamedText,
    /// The size of the text, the thinking and the tools' arguments and results so far.
    bytes: usize,
    /// The calls that have ended, in words, should they have to be retold.
    tools: Vec<(&'static str, String)>,
    /// The calls that have started and not ended.
    open: Vec<Call>,
    /// What the companion last saw of the main agent: its reply, or the provider's error.
    ending: Option<Result<String, String>>,
}

/// Whether the companion has said, from inside this turn, that the turn runs where it is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Proof {
    #[default]
    NotExpected,
    Awaited,
    Given,
}

impl<'a> TurnRecord<'a> {
    pub fn new(host: &'a dyn Host, options: &'a Options, has_companion: bool) -> Self {
        let proof = if has_companion { Proof::Awaited } else { Proof::NotExpected };
        let facts = Mutex::new(Facts { proof, ..Facts::default() });
        Self { host, options, facts, refusal: Notify::new() }
    }

    pub fn session_id(&self) -> Option<String> {
        self.facts().session_id.clone()
    }

    pub fn has_acted(&self) -> bool {
        self.facts().has_acted
    }

    pub fn take_tools(&self) -> Vec<(&'static str, String)> {
        std::mem::take(&mut self.facts().tools)
    }

    pub fn prove(&self, start: &TurnStart) {
        let mut facts = self.facts();
        (facts.proof, facts.ending) = (Proof::Given, None);
        if start.may_rewrite_reply {
            facts.text.hold_back();
        }
    }

    pub fn refuse(&self, error: Error) {
        let mut facts = self.facts();
        // Work that has spent the budget stays in the conversation, even if it has only read.
        facts.has_acted |= matches!(error, Error::BudgetExceeded(_));
        facts.refusal.get_or_insert(error);
        self.refusal.notify_one();
    }

    /// Waits until the turn must be stopped, and says why.
    pub async fn refused(&self) -> Error {
        loop {
            if let Some(error) = self.facts().refusal.take() {
                return error;
            }
            self.refusal.notified().await;
        }
    }

    /// Takes an event of the transport. The companion's word goes first where both tell of a thing.
    pub fn add_transport_event(&self, event: Event) {
        let proof = self.facts().proof;
        match (event, proof) {
            (Event::Session(id), _) => {
                self.facts().session_id = Some(id.clone());
                self.host.emit(Event::Session(id));
            }
            // The proof comes before the first model call, so this turn runs without the companion.
            (Event::Text(_) | Event::Thinking(_) | Event::ToolStart(_), Proof::Awaited) => {
                self.facts().has_acted = true;
                self.refuse(Error::runs_elsewhere());
            }
            (Event::Text(text), _) => self.say(&text),
            (Event::Thinking(text), _) => self.think(text),
            (Event::ToolsUnknown, _) => self.facts().has_acted |= proof == Proof::NotExpected,
            (
                Event::ToolStart(_) | Event::ToolEnd(_) | Event::Usage(_) | Event::Context(_),
                Proof::Given,
            ) => {}
            (Event::ToolStart(ToolCall { name, args }), _) => {
                self.note_run(&name);
                self.start(Call { tool_name: name, args, ..Call::default() });
            }
            (Event::ToolEnd(result), _) => self.end(&Call::default(), result),
            (event, _) => self.host.emit(event),
        }
    }

    pub fn add_companion_report(&self, report: Report) {
        match report {
            Report::Text { text } => self.say(&text),
            Report::Thinking { text } => self.think(text),
            Report::Result { call, result } => {
                let words = [call.args.to_string(), result.clone()]
                    .map(|text| text.chars().take(RETOLD_TOOL_LIMIT).collect::<String>());
                let words = format!("{} {}", call.tool_name, words.join("\n"));
                self.facts().tools.push(("tool", words));
                self.end(&call, ToolResult::of_hermes(call.tool_name.clone(), result));
            }
            Report::ModelCall { task_id, usage, cost, model } => {
                // The agent has moved on from every call that it has made.
                self.close(false, |call| call.task_id == task_id);
                let Tokens { input, output, cache_read, cache_write } = usage;
                self.host.emit(Event::Usage(Usage { input, output, cache_read, cache_write }));
                self.host.emit(Event::Cost(cost));
                if let Some(model) = model {
                    self.facts().ending = None;
                    self.host.emit(Event::Model(priced_name(&model)));
                    self.host.emit(Event::Context(input + cache_read + cache_write + output));
                }
            }
            Report::Failure { status, reason, message } => {
                let words = match status {
                    _ if reason.as_deref() == Some(failure::FILTERED) => failure::FILTERED.into(),
                    Some(status) => format!("HTTP {status}: {message}"),
                    None => message,
                };
                self.facts().ending = Some(Err(words));
            }
            Report::Reply { text } => self.facts().ending = Some(Ok(text.trim().into())),
        }
    }

    /// Notes that a tool, Hermes's or the host's, is about to run.
    pub fn note_run(&self, tool: &str) {
        let mut facts = self.facts();
        facts.has_acted |= tools::has_effect(tool) || self.options.has_tool(tool);
        facts.has_handed_in |= CLOSING_TOOLS.contains(&tool);
        drop(facts);
        self.end_message();
    }

    pub fn start(&self, call: Call) {
        self.end_message();
        let name = call.tool_name.clone();
        let args = subject_first(&name, call.args.clone());
        if !self.has_room_for(args.to_string().len()) {
            return;
        }
        self.host.emit(Event::ToolStart(ToolCall { name, args }));
        self.facts().open.push(call);
    }

    /// Ends the open call that is most like `call`. Older releases give calls no ids.
    pub fn end(&self, call: &Call, result: ToolResult) {
        if !self.has_room_for(result.text.len()) {
            return;
        }
        let open = &mut self.facts().open;
        let namesakes = open.iter().enumerate().filter(|(_, other)| other.tool_name == result.name);
        let likeness =
            |other: &Call| (other.tool_call_id == call.tool_call_id, other.args == call.args);
        if let Some((index, _)) = namesakes.rev().max_by_key(|(_, other)| likeness(other)) {
            open.remove(index);
            self.host.emit(Event::ToolEnd(result));
        }
    }

    /// The outcome of the turn, given the transport's. It tells the host what is still missing:
    /// the ends of calls, the rest of the reply, and the `configured` model if none was named.
    pub fn conclude(
        &self,
        outcome: Result<Reply, Error>,
        configured: Option<&str>,
    ) -> Result<Reply, Error> {
        let mut facts = self.facts();
        let mut outcome = match (facts.refusal.take(), outcome) {
            (Some(refusal), _) => Err(refusal),
            (None, Ok(_)) if facts.proof == Proof::Awaited => {
                facts.has_acted = true;
                Err(Error::runs_elsewhere())
            }
            (None, outcome) => with_ending(outcome, facts.ending.take(), facts.has_handed_in),
        };
        let rest = outcome.as_mut().ok().and_then(|reply| facts.text.finish(&mut reply.text));
        let is_unnamed = outcome.is_ok() && facts.proof == Proof::NotExpected;
        drop(facts);
        self.close(outcome.is_err(), |_| true);
        if let Some(text) = rest {
            self.host.emit(Event::Text(text));
        }
        if let Some(model) = configured.filter(|_| is_unnamed) {
            self.host.emit(Event::Model(priced_name(model)));
        }
        outcome
    }

    fn say(&self, text: &str) {
        if self.has_room_for(text.len())
            && let Some(text) = self.facts().text.add(text)
        {
            self.host.emit(Event::Text(text));
        }
    }

    fn end_message(&self) {
        if let Some(text) = self.facts().text.end_message() {
            self.host.emit(Event::Text(text));
        }
    }

    fn think(&self, text: String) {
        if self.has_room_for(text.len()) {
            self.host.emit(Event::Thinking(text));
        }
    }

    /// Counts more of what Hermes has written, and stops the turn once that is over the limit.
    fn has_room_for(&self, bytes: usize) -> bool {
        let mut facts = self.facts();
        facts.bytes += bytes;
        let has_room = facts.bytes <= REPLY_LIMIT;
        drop(facts);
        if !has_room {
            self.refuse(Error::OutputTooLarge);
        }
        has_room
    }

    /// Ends the calls that no result came for. Hermes reports none for a call that it denies itself.
    /// Release 0.13, whose calls have no ids, also reports none for some that succeed.
    fn close(&self, has_failed: bool, which: impl Fn(&Call) -> bool) {
        for call in self.facts().open.extract_if(.., |call| which(call)) {
            let is_denied = !has_failed && !call.tool_call_id.is_empty();
            let text = if is_denied { "Hermes denied the call." } else { "" }.into();
            let is_error = has_failed || is_denied;
            self.host.emit(Event::ToolEnd(ToolResult { name: call.tool_name, is_error, text }));
        }
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock()
    }
}

/// The companion hears the model and the provider directly, while a transport has to tell their
/// words from Hermes's own.
fn with_ending(
    outcome: Result<Reply, Error>,
    ending: Option<Result<String, String>>,
    has_handed_in: bool,
) -> Result<Reply, Error> {
    let whole = |text| Ok(Reply { text, limit_reached: false });
    match (outcome, ending) {
        (Ok(reply), Some(Ok(text))) => Ok(Reply { text, ..reply }),
        (Err(Error::Failed { .. }), Some(Ok(text))) => whole(text),
        (
            Err(Error::Failed { cause: Cause::NoReply | Cause::Unknown, exit, .. }),
            Some(Err(words)),
        ) => Err(Error::failed(Cause::Provider, exit, &words)),
        (Err(error), None) if has_handed_in && error.cause() == Some(Cause::NoReply) => {
            whole(String::new())
        }
        (outcome, _) => outcome,
    }
}

/// A model's name as Fusion's price list spells it: without its vendor, and Claude's without dots.
fn priced_name(model: &str) -> String {
    let name = model.rsplit('/').next().unwrap_or(model);
    if name.starts_with("claude-") { name.replace('.', "-") } else { name.into() }
}

#[cfg(test)]
mod tests;
