//! One conversation with Hermes: it chooses a transport, runs turns, recovers and falls back.
//!
//! A prompt passes three layers. [`Session`] queues it and gives it a deadline, `Conversation`
//! decides what follows each outcome, and `Attempt` runs it once on one transport.

mod agent;
mod answer;
mod approval;
mod attempt;
mod budget;
mod calls;
mod chat_log;
mod choice;
mod compaction;
mod conversation;
mod handler;
mod history;
mod host;
mod instructions;
mod journal;
mod limits;
mod listing;
mod meter;
mod options;
mod plan;
mod policy;
pub mod pool;
mod record;
mod recovery;
mod reviews;
mod schema;
mod shell;
mod skills;
mod text;
mod transcript;

use std::sync::Arc;

use tokio::sync::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

pub use answer::{Answer, Progress};
pub use approval::{ApprovalRequest, Approvals};
pub use budget::Budget;
pub use host::{Host, Question};
pub use journal::{LogEntry, TaskLog};
pub use options::Options;
pub(crate) use options::TERMINAL;
pub use policy::{Policy, git_commands};

use crate::blocking::unblock;
use crate::hermes::{Comments, Error, Prompt, Reply, Settings};
use crate::process::Deadline;
use compaction::Compaction;
use conversation::Conversation;
use limits::Limits;
use meter::Meter;

/// Held for reading while a chat that was disposed winds up its turn. Fusion does not wait for that,
/// and the chat's next session must find Hermes's store at rest.
static STOPPING: RwLock<()> = RwLock::const_new(());

/// One conversation with Hermes. Dropping it ends its process.
pub struct Session {
    conversation: Mutex<Conversation>,
    comments: Arc<Comments>,
    compaction: Arc<Compaction>,
    /// The host keeps a log, from which a later session can take up this one's process.
    is_logged: bool,
    settings: Settings,
}

impl Session {
    /// Fails only if the session's rules cannot be enforced, or its worktree is broken. Every other
    /// problem may be mended before the first prompt, and is that prompt's to report.
    pub async fn open(settings: Settings, mut options: Options) -> Result<Self, Error> {
        options.budget = options.budget.or_of(&settings)?;
        let settings = Limits::of(&options).apply(settings);
        let (settings, fallback) = Box::pin(choice::resolve(settings, &options)).await;
        let is_logged = options.log.is_some();
        if is_logged {
            drop(STOPPING.write().await);
        }
        let options = unblock(move || options.prepare()).await?;
        let conversation =
            Box::pin(Conversation::open(settings.clone(), fallback, options)).await?;
        Ok(Self::of(conversation, settings, is_logged))
    }

    /// A session that goes on from here by itself, once the running prompt has ended. The two share
    /// their budget.
    pub async fn fork(&self) -> Result<Self, Error> {
        let conversation = Box::pin(self.conversation.lock().await.fork()).await?;
        Ok(Self::of(conversation, self.settings.clone(), false))
    }

    fn of(conversation: Conversation, settings: Settings, is_logged: bool) -> Self {
        let comments = Arc::clone(&conversation.comments);
        let compaction = Arc::clone(&conversation.compaction);
        let conversation = Mutex::new(conversation);
        Self { conversation, comments, compaction, is_logged, settings }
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
    ) -> Result<Answer, Error> {
        let conversation = &mut *self.conversation.lock().await;
        let deadline = Deadline::new(self.settings.timeout(), cancel);
        let ledger = Arc::clone(&conversation.ledger);
        let meter = Meter::new(host, &ledger, &deadline);
        let outcome = Box::pin(schema::answer(conversation, prompt, &meter, &deadline)).await;
        if outcome.is_err() {
            // They were meant for this turn, and would reach the model without it.
            self.comments.take_all();
        }
        let _ = host.ask(Question::Finish(conversation.history.checkpoint())).await;
        let outcome = outcome.map_err(|error| Limits::of(&conversation.options).explain(error));
        let ((Reply { text, limit_reached }, output), spent) = (outcome?, meter.spent());
        let session = conversation.history.session.as_ref();
        let session_id = session.map(|session| session.session_id.clone()).unwrap_or_default();
        Ok(Answer {
            text,
            output,
            session_id,
            usage: spent.usage,
            cost_usd: spent.cost_usd(),
            limit_reached,
        })
    }

    /// Resolves once no Hermes that has finished its turn is still shutting down.
    pub async fn rest(&self) {
        let mut closing = self.conversation.lock().await.closing.clone();
        closing.wait().await;
    }

    pub async fn id(&self) -> Option<String> {
        Some(self.conversation.lock().await.history.session.as_ref()?.session_id.clone())
    }

    /// Gives the model a comment: with the next tool result where it can, or else as a follow-up.
    pub fn steer(&self, comment: String) {
        self.comments.add(comment);
    }

    /// `prompt` as the model will get it, after the comments that were made since the last one.
    /// A host that keeps a log calls this first.
    pub fn with_comments(&self, prompt: String) -> String {
        self.comments.before(prompt)
    }

    /// Has Hermes compress the conversation before its next model call, in this turn or the next.
    pub fn compact(&self) -> Result<(), Error> {
        self.compaction.request()
    }

    /// Parks the session's process, leaves it to finish its review, or waits until it is gone. A
    /// running prompt is waited for, so cancel it first.
    pub async fn close(&self) {
        let stopping = if self.is_logged { Some(STOPPING.read().await) } else { None };
        let conversation = &mut *self.conversation.lock().await;
        drop(stopping);
        match conversation.warm.take() {
            // Fusion never comes back to a task's session.
            Some(warm) if self.is_logged && !conversation.options.is_work() && warm.is_idle() => {
                pool::park(warm);
            }
            Some(warm) => warm.close().await,
            None => {}
        }
        conversation.closing.wait().await;
    }
}
