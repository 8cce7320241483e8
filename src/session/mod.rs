//! One conversation with Hermes: it chooses a transport, runs turns, recovers and falls back.

mod attempt;
mod calls;
mod conversation;
mod exchange;
mod history;
mod host;
mod instructions;
mod ledger;
mod options;
mod plan;
mod policy;
pub mod pool;
mod resident;
mod serve;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

pub use host::{Host, Question};
pub use options::Options;
pub use policy::Policy;
pub use policy::git_commands;

use crate::hermes::chat::WindDown;
use crate::hermes::{Error, Prompt, Reply, Settings, Transport};
use crate::process::Deadline;
use conversation::Conversation;
use exchange::Exchange;
use history::{History, Thread};

/// How long opening may spend on asking Hermes what it can do. It cannot be cancelled.
const OPENING_LIMIT: Duration = Duration::from_secs(10);

/// Dropping it ends its process.
pub struct Session {
    conversation: Mutex<Conversation>,
    steering: mpsc::UnboundedSender<String>,
    /// The host keeps a log, from which a later session can take up this one's process.
    is_logged: bool,
    settings: Settings,
}

impl Session {
    /// Fails only if the session's rules cannot be enforced. Every other problem may be mended
    /// before the first prompt, and is that prompt's to report.
    pub async fn open(settings: Settings, mut options: Options) -> Result<Self, Error> {
        let settings = if options.task_id.is_some() { settings.for_task() } else { settings };
        let settings = options.model.as_primary(settings);
        let log = options.log.take();
        let (steering, comments) = mpsc::unbounded_channel();
        let mut conversation = Conversation {
            effort: options.model.effort.clone(),
            fallback: options.fallback.as_fallback(&settings),
            options: Arc::new(options.narrowed()),
            settings,
            history: History::default(),
            lodging: None,
            wind_down: WindDown::default(),
            steering: comments,
            was_aborted: false,
            lacks_acp: false,
            lacks_companion: false,
        };

        let target = conversation.target().await.ok();
        let is_logged = log.is_some();
        if let Some(log) = log {
            conversation.history = History::from_log(log, target.as_ref()).await;
        }
        if let Some(target) = target {
            if let Some(id) = &conversation.options.resume {
                // Either transport will tell if it cannot take the session up.
                conversation.history.thread = Some(Thread::new(id, Transport::Acp, &target));
            }
            let deadline = Deadline::after(OPENING_LIMIT);
            match conversation.plan(&target, &Prompt::default(), &deadline).await {
                // Hermes starts while the host is still putting its prompt together.
                Ok(plan) if plan.transport == Transport::Acp => {
                    conversation.lodging = Some(conversation.lodge(&target, plan));
                }
                Err(error @ Error::Unenforceable { .. }) => return Err(error),
                _ => {}
            }
        }
        let settings = conversation.settings.clone();
        Ok(Self { conversation: Mutex::new(conversation), steering, is_logged, settings })
    }

    /// As they were before any fallback.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Runs one prompt, after those before it. Nothing that it started is left when it is cancelled.
    pub async fn prompt(
        &self,
        prompt: Prompt,
        host: &dyn Host,
        cancel: CancellationToken,
    ) -> Result<Reply, Error> {
        let conversation = &mut *self.conversation.lock().await;
        let deadline = Deadline::new(conversation.settings.timeout(), cancel);
        let outcome =
            Box::pin(Exchange { conversation, host, deadline: &deadline }.run(prompt)).await;

        conversation.was_aborted = matches!(outcome, Err(Error::Aborted));

        let mut checkpoint = None;
        if self.is_logged
            && let Ok(target) = conversation.target().await
        {
            checkpoint = conversation.history.checkpoint(&target).await;
        }
        let _ = host.ask(Question::Finish(checkpoint)).await;
        outcome
    }

    /// Resolves once no `hermes chat` that has replied is still tidying up.
    pub async fn rest(&self) {
        let mut wind_down = self.conversation.lock().await.wind_down.clone();
        wind_down.wait().await;
    }

    pub async fn id(&self) -> Option<String> {
        Some(self.conversation.lock().await.history.thread.as_ref()?.session_id.clone())
    }

    /// Gives the model a comment: with the next tool result where it can, or else as a follow-up.
    pub fn steer(&self, comment: String) {
        // The receiver lives as long as the session.
        let _ = self.steering.send(comment);
    }

    /// Parks or ends the session's process. A running prompt is waited for, so cancel it first.
    pub async fn close(&self) {
        let conversation = &mut *self.conversation.lock().await;
        conversation.wind_down.wait().await;
        match conversation.lodging.take() {
            // Fusion never comes back to a task's session.
            Some(lodging) if self.is_logged && conversation.options.task_id.is_none() => {
                pool::park(lodging);
            }
            Some(lodging) => lodging.stop().await,
            None => {}
        }
    }
}
