//! Asks the model for one request, in a task of its own.

use std::sync::Arc;
use std::time::Instant;

use axum::http::StatusCode;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::admission::Permit;
use super::answer_filter::AnswerFilter;
use super::app::App;
use super::commands::{Command, Conversation};
use super::compaction::compact;
use super::error::ApiError;
use super::reasoning;
use super::schema::Schema;
use super::stats::Sample;
use super::update::{Head, Outcome, Piece, Update};
use crate::coder::model::{Assistant, Error, Event, Kind, Model, Prompt};

/// An answer that is being generated. Dropping it ends the request, and the CLI's work on it.
pub struct Generation {
    updates: mpsc::UnboundedReceiver<Result<Update, ApiError>>,
    _task: AbortOnDropHandle<()>,
}

impl Generation {
    pub fn start(
        app: Arc<App>,
        permit: Arc<Permit>,
        model: String,
        prompt: Prompt,
        schema: Option<Schema>,
    ) -> Self {
        let (sender, updates) = mpsc::unbounded_channel();
        let task = async move {
            let mut task = Task {
                app: &app,
                schema: schema.as_ref(),
                forced_compaction: 0,
                updates: &sender,
                head: Head::default(),
                has_begun: false,
            };
            let outcome = task.respond(&permit, model, prompt).await;
            // From here on the response alone holds it, so a client that has that may ask again.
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

struct Task<'a> {
    app: &'a App,
    schema: Option<&'a Schema>,
    /// How many messages a `/compact` has asked to compact.
    forced_compaction: usize,
    updates: &'a mpsc::UnboundedSender<Result<Update, ApiError>>,
    /// Held back until there is output, since another model may yet take over.
    head: Head,
    /// Whether the client has been sent output. No prompt is answered twice, so from then on a
    /// failure is final.
    has_begun: bool,
}

type Answered = Result<(Assistant, Outcome), Error>;

impl Task<'_> {
    async fn respond(
        &mut self,
        permit: &Permit,
        model: String,
        mut prompt: Prompt,
    ) -> Result<Outcome, Error> {
        let (app, start) = (self.app, Instant::now());
        let conversation = Conversation::read(prompt.messages);
        (prompt.messages, self.forced_compaction) = (conversation.messages, conversation.compact);
        let model = conversation.model.unwrap_or(model);
        let _running = app.admission.wait_to_run(permit).await;
        if let Some(command) = conversation.pending {
            return self.run_command(command, &prompt, model).await;
        }

        let (slot, hit) = app.cache.recall(&mut prompt).await;
        let (answer, outcome) = self.ask_with_fallbacks(&model, prompt).await?;
        app.cache.remember(slot, &answer).await;

        let (time, usage) = (start.elapsed(), outcome.ending.usage);
        let Head { ref model, compacted } = self.head;
        app.stats.add(&Sample { time, usage, hit, compacted });
        let (ms, calls) = (u64::try_from(time.as_millis()).ok(), answer.calls().count());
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

    async fn ask_with_fallbacks(&mut self, model: &str, mut prompt: Prompt) -> Answered {
        let App { options, model: cli, fallback_cli, .. } = self.app;
        let mut answered = self.ask(cli, model, &prompt).await;
        if self.retryable(&answered).is_some_and(reasoning::is_refusal)
            && reasoning::remove_all(&mut prompt)
        {
            tracing::warn!(model, "the provider refused earlier reasoning; asking without it");
            answered = self.ask(cli, model, &prompt).await;
        }
        if let Some(fallback) = options.fallback_model.as_ref().filter(|name| *name != model)
            && let Some(&Error { kind, .. }) = self.retryable(&answered)
            && matches!(kind, Kind::RateLimited | Kind::Unavailable | Kind::UnknownModel)
        {
            tracing::warn!(model, cause = ?kind, "asking the fallback model");
            answered = self.ask(cli, fallback, &prompt).await;
        }
        if let Some(fallback) = fallback_cli
            && let Some(first) = self.retryable(&answered)
            && matches!(first.kind, Kind::RateLimited | Kind::Unavailable)
        {
            tracing::warn!(model, cause = ?first.kind, "asking the fallback command");
            let second = self.ask(fallback, fallback.program().default_model(), &prompt).await;
            return second.map_err(|second| Error {
                message: format!("{second} (from `--fallback-command`, after: {first})"),
                ..second
            });
        }
        answered
    }

    fn retryable<'e>(&self, answered: &'e Answered) -> Option<&'e Error> {
        answered.as_ref().err().filter(|_| !self.has_begun)
    }

    async fn ask(&mut self, cli: &Arc<Model>, model: &str, prompt: &Prompt) -> Answered {
        let App { options, sentinel, .. } = self.app;
        let window = cli.limits(model).await?.window;
        let (mut prompt, threshold) = (prompt.clone(), options.compaction_threshold);
        let compacted =
            compact(&mut prompt, options.compaction, self.forced_compaction, window, threshold);
        self.head = Head { model: model.into(), compacted };
        let stamper = reasoning::retain_valid(&mut prompt);
        let mut filter = AnswerFilter::new(&prompt, self.schema, sentinel, stamper);
        let mut events = cli.ask(model, prompt);
        loop {
            let event = events.next().await?;
            let ending = if let Event::End(ending) = event { Some(ending) } else { None };
            filter.feed(event).into_iter().for_each(|piece| self.send(piece));
            if let Some(ending) = ending {
                filter.check(ending.stop)?;
                self.begin();
                let silent = filter.is_silent();
                return Ok((filter.answer, Outcome { ending, window, silent }));
            }
        }
    }

    async fn run_command(
        &mut self,
        command: Command,
        prompt: &Prompt,
        mut model: String,
    ) -> Result<Outcome, Error> {
        let (app, compacted) = (self.app, command == Command::Compact);
        let reply = match command {
            Command::Clear => {
                app.cache.forget(prompt).await;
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
        self.send(Piece::Text(reply));
        Ok(Outcome { window, ..Outcome::default() })
    }

    fn begin(&mut self) {
        if !std::mem::replace(&mut self.has_begun, true) {
            let _ = self.updates.send(Ok(Update::Begin(self.head.clone())));
        }
    }

    fn send(&mut self, piece: Piece) {
        self.begin();
        // Fails when the client has left, and then this task is being stopped.
        let _ = self.updates.send(Ok(Update::Piece(piece)));
    }
}
