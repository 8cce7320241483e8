//! A coding CLI as a bare model client: a [`Prompt`] goes in, and [`Event`]s come out.
//!
//! The CLI thinks and never acts. Its own tools are off, and the calls that it makes to the
//! prompt's tools are handed back unexecuted.

mod answer;
mod arguments;
mod claude;
mod codex;
mod error;
mod generic;
pub mod http;
mod opencode;
mod program;
mod prompt;
mod resident;
mod sse;
mod text;

use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

pub use answer::{Answer, Ending, Event, Stop, Usage};
pub use error::{Error, Kind};
pub use program::{Profile, Program, SetupError, Tuning};
pub use prompt::{
    Assistant, Block, Call, Effort, Image, Message, Part, Prompt, Signed, Tool, ToolChoice, text_of,
};
pub use {
    answer::Sink as AnswerSink, claude::ClaudeTranslator, opencode::OpenCodeTranslator,
    sse::Decoder, text::Scanner,
};

use crate::process::{Child, Deadline};
use answer::Sink;

/// What stands in for a context length that the CLI does not tell.
const ASSUMED_WINDOW: u64 = 128_000;
/// What stands in for an output limit that the CLI does not tell.
const ASSUMED_OUTPUT: u64 = 16_000;

/// The sizes of a model, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub window: u64,
    pub output: u64,
}

impl Limits {
    fn new(window: Option<u64>, output: Option<u64>) -> Self {
        let known = |size: Option<u64>| size.filter(|size| *size > 0);
        Self {
            window: known(window).unwrap_or(ASSUMED_WINDOW),
            output: known(output).unwrap_or(ASSUMED_OUTPUT),
        }
    }
}

/// Background work that [`Model::close`] waits for.
#[derive(Clone, Default)]
struct Tasks {
    tracker: TaskTracker,
    closing: CancellationToken,
}

impl Tasks {
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(work.in_current_span().with_current_subscriber());
    }

    /// Ends a process and then removes its folder, without making an answer wait for that.
    fn stop(&self, mut child: Child, folder: Option<TempDir>) {
        // While the host's runtime shuts down there is none, and dropping the child ends it.
        if tokio::runtime::Handle::try_current().is_ok() {
            self.tracker.spawn(async move {
                child.stop().await;
                drop(folder);
            });
        }
    }
}

enum Backend {
    Claude(claude::Claude),
    Codex(codex::Codex),
    OpenCode(opencode::OpenCode),
    Generic,
}

/// One CLI, ready to answer any number of prompts at once.
pub struct Model {
    program: Arc<Program>,
    backend: Backend,
    tasks: Tasks,
}

impl Model {
    /// Starts no process yet.
    pub fn new(program: Program) -> Result<Arc<Self>, SetupError> {
        let (program, tasks) = (Arc::new(program), Tasks::default());
        let shared = (Arc::clone(&program), tasks.clone());
        let backend = match program.profile {
            Profile::Claude => Backend::Claude(claude::Claude::new(shared.0, shared.1)?),
            Profile::Codex => Backend::Codex(codex::Codex::new(shared.0, shared.1)),
            Profile::Opencode => Backend::OpenCode(opencode::OpenCode::new(shared.0, shared.1)),
            Profile::Generic => Backend::Generic,
        };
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
                Ok(_) => {
                    if let Backend::Claude(claude) = &this.backend {
                        claude.prepare(this.program.choose(&model));
                    }
                }
                Err(_) if this.tasks.closing.is_cancelled() => {}
                Err(error) => tracing::warn!(%error, "the CLI is not ready"),
            }
        });
    }

    /// The names of the models that the CLI offers, after the one that stands for its default.
    pub async fn names(&self) -> Result<Vec<String>, Error> {
        let offered = self.promptly(async {
            match &self.backend {
                Backend::Claude(_) => Ok(claude::ALIASES.map(String::from).into()),
                Backend::Codex(codex) => codex.names().await,
                Backend::OpenCode(opencode) => opencode.names().await,
                Backend::Generic => Ok(Vec::new()),
            }
        });
        let default = self.program.profile.default_model().to_owned();
        Ok(std::iter::once(default).chain(offered.await?).collect())
    }

    pub async fn limits(&self, model: &str) -> Result<Limits, Error> {
        let model = self.program.choose(model);
        self.promptly(async {
            match &self.backend {
                Backend::Claude(claude) => claude.limits(model).await,
                Backend::Codex(codex) => codex.limits(model).await,
                Backend::OpenCode(opencode) => opencode.limits(model).await,
                Backend::Generic => Ok(Limits::new(None, None)),
            }
        })
        .await
    }

    /// What the provider last said about the account's rate limits.
    pub fn quota(&self) -> Option<Value> {
        match &self.backend {
            Backend::Claude(claude) => claude.quota(),
            Backend::Codex(codex) => codex.quota(),
            Backend::OpenCode(_) | Backend::Generic => None,
        }
    }

    /// Asks once. Dropping the [`Answer`] stops the work.
    pub fn ask(self: &Arc<Self>, model: &str, prompt: Prompt) -> Answer {
        let idle = self.program.tuning.idle_timeout;
        let (sink, answer) = Sink::new(idle, self.tasks.closing.child_token());
        let (this, model) = (Arc::clone(self), self.program.choose(model).map(str::to_owned));
        self.tasks.spawn(async move {
            let model = model.as_deref();
            let outcome = match &this.backend {
                Backend::Claude(claude) => claude.answer(model, &prompt, &sink).await,
                Backend::Codex(codex) => codex.answer(model, &prompt, &sink).await,
                Backend::OpenCode(opencode) => opencode.answer(model, &prompt, &sink).await,
                Backend::Generic => {
                    generic::answer(&this.program, &this.tasks, &prompt, &sink).await
                }
            };
            sink.end(outcome);
        });
        answer
    }

    /// Stops every answer, and waits until all processes are gone.
    pub async fn close(&self) {
        self.tasks.closing.cancel();
        self.tasks.tracker.close();
        self.tasks.tracker.wait().await;
        self.program.remove_scratch();
    }

    async fn promptly<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = self.program.tuning.idle_timeout.max(program::START_LIMIT);
        let deadline = Deadline::new(limit, self.tasks.closing.clone());
        self.tasks.tracker.track_future(deadline.run(work)).await?
    }
}
