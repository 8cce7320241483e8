//! The two ends of an answer on its way from a CLI.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::{Error, Kind};
use super::prompt::{Call, Phase, Signed};
use crate::process::Interruption;

/// Many times what any model writes at once. It also bounds what waits for a slow reader.
const ANSWER_LIMIT: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Begins a message, whose text follows.
    Phase(Phase),
    Text(String),
    Thinking(String),
    /// Closes the thinking before it.
    Signed(Signed),
    Call(Call),
    /// The last event of an answer that did not fail.
    End(Ending),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    pub stop: Stop,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Finished,
    Length,
    Refused,
}

/// Token counts. `input` includes `cached` and `cache_written`, and `output` includes `reasoning`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub input: u64,
    pub cached: u64,
    pub cache_written: u64,
    pub output: u64,
    pub reasoning: u64,
    /// Whether these are guesses from the length of the text.
    pub estimated: bool,
}

impl Usage {
    pub fn estimate(input_bytes: usize, output_bytes: usize) -> Self {
        let tokens = |bytes: usize| bytes.div_ceil(4) as u64;
        let (input, output) = (tokens(input_bytes), tokens(output_bytes));
        Self { input, output, estimated: true, ..Self::default() }
    }
}

/// The reading end. Dropping it stops the work.
pub struct Events {
    receiver: mpsc::UnboundedReceiver<Result<Event, Error>>,
    _abandon: DropGuard,
}

impl Events {
    /// The next event. Nothing follows an error or [`Event::End`].
    pub async fn next(&mut self) -> Result<Event, Error> {
        let lost = || Err(Error::new(Kind::Failed, "internal error, please report it: no outcome"));
        self.receiver.recv().await.unwrap_or_else(lost)
    }
}

/// The writing end, which also knows when to give up.
pub struct Sink {
    events: mpsc::UnboundedSender<Result<Event, Error>>,
    written: AtomicUsize,
    activity: Notify,
    idle_timeout: Duration,
    abandoned: CancellationToken,
}

impl Sink {
    pub fn new(idle_timeout: Duration, abandoned: CancellationToken) -> (Self, Events) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let reader = Events { receiver, _abandon: abandoned.clone().drop_guard() };
        let (written, activity) = Default::default();
        (Self { events: sender, written, activity, idle_timeout, abandoned }, reader)
    }

    /// Runs `work` until the reader has left, or the CLI has been silent for too long.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let silence = async {
            while tokio::time::timeout(self.idle_timeout, self.activity.notified()).await.is_ok() {}
        };
        tokio::select! {
            biased;
            () = self.abandoned.cancelled() => Err(Interruption::Cancelled.into()),
            outcome = work => outcome,
            () = silence => Err(Interruption::TimedOut(self.idle_timeout).into()),
        }
    }

    /// Notes a sign of life.
    pub fn pulse(&self) {
        self.activity.notify_one();
    }

    /// Counts output towards the size limit, whether it is sent on or held back.
    pub fn charge(&self, bytes: usize) -> Result<(), Error> {
        self.pulse();
        if self.written.fetch_add(bytes, Ordering::Relaxed) + bytes > ANSWER_LIMIT {
            let limit = ANSWER_LIMIT >> 20;
            let problem = format!("the CLI's answer is over {limit} MiB; ask for a shorter one");
            return Err(Error::new(Kind::Failed, problem));
        }
        Ok(())
    }

    pub fn has_output(&self) -> bool {
        self.written.load(Ordering::Relaxed) > 0
    }

    pub fn send(&self, event: Event) {
        if !matches!(&event, Event::Text(text) | Event::Thinking(text) if text.is_empty()) {
            // Fails when the reader has left, which `watch` notices.
            let _ = self.events.send(Ok(event));
        }
    }

    pub fn send_all(&self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.send(event));
    }

    pub fn end(self, outcome: Result<Ending, Error>) {
        let _ = self.events.send(outcome.map(Event::End));
    }
}
