//! Asks the model for one request, in a task of its own.

use std::sync::Arc;
use std::time::Instant;

use axum::http::StatusCode;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::admission::Permit;
use super::app::App;
use super::cache::Place;
use super::commands::{Command, Conversation};
use super::compaction::compact;
use super::error::ApiError;
use super::silence::Silence;
use super::stats::Sample;
use super::update::{Head, Outcome, Piece, Update};
use crate::coder::model::{Assistant, Block, Error, Event, Kind, Prompt, Stop};

/// An answer that is being generated. Dropping it ends the request, and the CLI's work on it.
pub struct Generation {
    updates: mpsc::UnboundedReceiver<Result<Update, ApiError>>,
    _task: AbortOnDropHandle<()>,
}

impl Generation {
    pub fn start(app: Arc<App>, permit: Permit, model: String, prompt: Prompt) -> Self {
        let (sender, updates) = mpsc::unbounded_channel();
        let task = async move {
            let mut run = Run {
                app: &app,
                updates: &sender,
                head: Head::default(),
                has_begun: false,
                answer: Assistant::default(),
            };
            let outcome = run.respond(model, prompt).await;
            // A client that has its answer may ask again at once.
            drop(permit);
            let _ = sender.send(outcome.map(Update::End).map_err(|error| {
                app.stats.add_failure();
                error.into()
            }));
        };
        let task = tokio::spawn(task.in_current_span().with_current_subscriber());
        Self { updates, _task: AbortOnDropHandle::new(task) }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Update, ApiError> {
        self.updates.recv().await.unwrap_or_else(|| {
            let problem = "internal error, please report it: the request was lost";
            Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", problem))
        })
    }
}

struct Run<'a> {
    app: &'a App,
    updates: &'a mpsc::UnboundedSender<Result<Update, ApiError>>,
    /// Held back until there is output, since another model may yet take over.
    head: Head,
    has_begun: bool,
    /// What the client has been sent.
    answer: Assistant,
}

impl Run<'_> {
    async fn respond(&mut self, model: String, mut prompt: Prompt) -> Result<Outcome, Error> {
        let (app, start) = (self.app, Instant::now());
        let mut conversation = Conversation::read(std::mem::take(&mut prompt.messages));
        let model = conversation.model.take().unwrap_or(model);
        let _running = app.admission.wait_to_run().await;
        if let Some(command) = conversation.pending.take() {
            return self.obey(command, &conversation, model).await;
        }

        let hit = app.cache.recall(&mut conversation.messages).await;
        let place = Place::after(&conversation.messages);
        prompt.messages = conversation.messages;
        let fallback = app.options.fallback_model.as_ref().filter(|fallback| **fallback != model);
        let fallback = fallback.map(|fallback| (fallback, prompt.clone()));
        let forced = conversation.compact;
        let outcome = match (self.ask(&model, prompt, forced).await, fallback) {
            (Err(error), Some((fallback, prompt))) if self.may_fall_back(&error) => {
                tracing::warn!(model, cause = ?error.kind, "asking the fallback model");
                self.ask(fallback, prompt, forced).await?
            }
            (outcome, _) => outcome?,
        };

        app.cache.remember(place, &self.answer).await;
        let (time, usage) = (start.elapsed(), outcome.ending.usage);
        let Head { ref model, compacted } = self.head;
        app.stats.add(&Sample { time, usage, hit, compacted });
        let (ms, calls) = (u64::try_from(time.as_millis()).ok(), self.answer.calls().count());
        tracing::info!(
            model,
            ms,
            usage.input,
            usage.cached,
            usage.output,
            calls,
            compacted,
            "answered"
        );
        Ok(outcome)
    }

    /// `forced` is the number of messages to compact in any case.
    async fn ask(
        &mut self,
        model: &str,
        mut prompt: Prompt,
        forced: usize,
    ) -> Result<Outcome, Error> {
        let App { options, sentinel, .. } = self.app;
        let window = self.app.model.limits(model).await?.window;
        let compacted =
            compact(&mut prompt, options.compaction, forced, window, options.compaction_threshold);
        self.head = Head { model: model.into(), compacted };
        let (single_call, must_call) = (prompt.single_call, prompt.must_call());
        let (mut answer, mut silence) = (self.app.model.ask(model, prompt), Silence::new(sentinel));
        let ending = loop {
            match answer.next().await? {
                Event::Text(text) => self.send(silence.feed(text).map(Piece::Text)),
                Event::Thinking(text) => self.send(Some(Piece::Thinking(text))),
                Event::Signed(signed) => self.send(Some(Piece::Signed(signed))),
                Event::Call(_) if single_call && self.answer.calls().next().is_some() => {}
                Event::Call(call) => {
                    self.send(silence.release().map(Piece::Text));
                    self.send(Some(Piece::Call(call)));
                }
                Event::End(ending) => break ending,
            }
        };
        let has_called = self.answer.calls().next().is_some();
        if must_call && !has_called && ending.stop == Stop::Finished {
            let problem = "the model called no tool, though `tool_choice` demands it; try again";
            return Err(Error::new(Kind::Failed, problem));
        }
        self.send(silence.release().map(Piece::Text));
        self.begin();
        Ok(Outcome { ending, window, silent: silence.is_silent() && !has_called })
    }

    /// No prompt is answered twice, so only a failure before any output counts.
    fn may_fall_back(&self, error: &Error) -> bool {
        !self.has_begun
            && matches!(error.kind, Kind::RateLimited | Kind::Unavailable | Kind::UnknownModel)
    }

    async fn obey(
        &mut self,
        command: Command,
        conversation: &Conversation,
        mut model: String,
    ) -> Result<Outcome, Error> {
        let (app, compacted) = (self.app, command == Command::Compact);
        let reply = match command {
            Command::Clear => {
                app.cache.forget(&conversation.messages).await;
                "Cleared: the model will not see the messages so far.".into()
            }
            Command::Compact => {
                "Compacted: the model will see the messages so far in short.".into()
            }
            Command::Model(None) => format!("The model is {model}."),
            Command::Model(Some(name)) => {
                model = name;
                format!("The model is now {model}.")
            }
            Command::Stats => format!("Session stats: {:#}", app.report().await),
        };
        let window = app.model.limits(&model).await?.window;
        self.head = Head { model, compacted };
        self.send(Some(Piece::Text(reply)));
        Ok(Outcome { window, ..Outcome::default() })
    }

    fn begin(&mut self) {
        if !std::mem::replace(&mut self.has_begun, true) {
            let _ = self.updates.send(Ok(Update::Begin(self.head.clone())));
        }
    }

    fn send(&mut self, piece: Option<Piece>) {
        let Some(piece) = piece else { return };
        self.begin();
        match &piece {
            Piece::Text(text) => self.answer.push(Block::Text(text.clone())),
            Piece::Signed(signed) => self.answer.push(Block::Signed(signed.clone())),
            Piece::Call(call) => self.answer.push(Block::Call(call.clone())),
            Piece::Thinking(_) => {}
        }
        // Fails when the client has left, and then this task is being stopped.
        let _ = self.updates.send(Ok(Update::Piece(piece)));
    }
}
