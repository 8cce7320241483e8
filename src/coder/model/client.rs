//! The handle through which a CLI is asked.

use std::sync::Arc;

use serde_json::Value;

use super::aliases::Aliases;
use super::answer::Answer;
use super::backend::{Backend, Limits, OpenBackend};
use super::error::Error;
use super::login::Login;
use super::pairing::pair_calls;
use super::program::{Program, START_LIMIT, SetupError};
use super::prompt::Prompt;
use super::sink::Sink;
use super::tasks::Tasks;
use crate::process::Deadline;

/// One CLI, ready to answer any number of prompts at once.
pub struct Model {
    program: Arc<Program>,
    backend: Box<dyn Backend>,
    tasks: Tasks,
}

impl Model {
    pub(in crate::coder) fn new(
        program: Program,
        open: OpenBackend,
    ) -> Result<Arc<Self>, SetupError> {
        let (program, tasks) = (Arc::new(program), Tasks::default());
        let backend = open(Arc::clone(&program), tasks.clone())?;
        Ok(Arc::new(Self { program, backend, tasks }))
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Starts in the background what the first prompt for `model` would have to wait for.
    pub fn warm_up(self: &Arc<Self>, model: String) {
        let this = Arc::clone(self);
        self.tasks.spawn(async move {
            match this.limits(&model).await {
                Ok(_) => this.backend.prepare(this.program.choose(&model)),
                Err(_) if this.tasks.closing.is_cancelled() => {}
                Err(error) => tracing::warn!(%error, "the CLI is not ready"),
            }
        });
    }

    /// The names of the models that the CLI offers, after the one that stands for its default.
    pub async fn names(&self) -> Result<Vec<String>, Error> {
        let offered = self.within_start_limit(self.backend.names()).await?;
        Ok(std::iter::once(self.program.default_model().to_owned()).chain(offered).collect())
    }

    pub async fn limits(&self, model: &str) -> Result<Limits, Error> {
        self.within_start_limit(self.backend.limits(self.program.choose(model))).await
    }

    /// Who pays. Fails, and says how to log in, if the CLI is logged out. Asks no model.
    pub async fn login(&self) -> Result<Login, Error> {
        self.within_start_limit(self.backend.login()).await
    }

    /// What the provider last said about the account's rate limits.
    pub fn quota(&self) -> Option<Value> {
        self.backend.quota()
    }

    /// Asks once. Dropping the [`Answer`] stops the work.
    pub fn ask(self: &Arc<Self>, model: &str, mut prompt: Prompt) -> Answer {
        let aliases = self.backend.name_rules().map_or_else(Aliases::default, |rules| {
            prompt.messages = pair_calls(std::mem::take(&mut prompt.messages));
            Aliases::apply(&mut prompt, rules)
        });
        let idle = self.program.tuning.idle_timeout;
        let (sink, events) = Sink::new(idle, self.tasks.closing.child_token());
        let answer = Answer::new(events, aliases, &prompt);
        let (this, model) = (Arc::clone(self), self.program.choose(model).map(str::to_owned));
        self.tasks.spawn(async move {
            let outcome = this.backend.answer(model.as_deref(), &prompt, &sink).await;
            sink.end(outcome);
        });
        answer
    }

    /// Stops every answer, and waits until all processes are gone.
    pub async fn close(&self) {
        self.tasks.closing.cancel();
        self.tasks.tracker.close();
        self.tasks.tracker.wait().await;
        self.program.scratch.remove();
    }

    async fn within_start_limit<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self.program.tuning.idle_timeout.max(START_LIMIT);
        let deadline = Deadline::new(limit, self.tasks.closing.clone());
        self.tasks.tracker.track_future(deadline.run(work)).await?
    }
}
