//! A transport with its bridge, and the ways in which one is kept between turns or let go.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::chat_log::HermesSession;
use super::journal::Journal;
use super::plan::Plan;
use super::{Options, listing, reviews};
use crate::bridge::{self, Bridge};
use crate::hermes::transport::{self, Opened, Setup, Transport};
use crate::hermes::{Error, tools};
use crate::process::Deadline;

/// One Hermes session behind one transport. Dropping it ends what it started, without waiting.
pub struct Agent {
    pub transport: Box<dyn Transport>,
    pub bridge: Option<Arc<Bridge>>,
    /// `None` until the transport is open. `Resumed` from its first turn on.
    pub opened: Option<Opened>,
    review_wait: Duration,
}

/// An agent that waits for its next prompt, or is being opened ahead of its first.
pub struct WarmAgent {
    /// Equal only where one agent would do for the other.
    pub fingerprint: u64,
    /// The session of Hermes that it has or is resuming, as it stood when the agent last saw it.
    pub session: Option<HermesSession>,
    state: State,
}

enum State {
    Opening { task: AbortOnDropHandle<Agent>, stop: CancellationToken },
    Idle(Agent),
}

/// Owns the agents that are shutting down. Dropping the last clone ends them at once.
#[derive(Clone, Default)]
pub struct Closing(Option<Shared<BoxFuture<'static, ()>>>);

impl Agent {
    /// Opens a bridge if the companion is to be there. Hermes is not started yet.
    pub async fn new(plan: &Plan, mut setup: Setup, options: &Arc<Options>) -> Result<Self, Error> {
        if plan.companion {
            let (session, may_review) =
                (Arc::clone(options), plan.may_review(options, &setup.target.settings));
            let journal = options
                .task_log
                .clone()
                .map(|log| Journal::new(log, setup.target.home.folder.clone()));
            let bridge = Bridge::open(bridge::Options {
                tools: Arc::clone(&options.tools),
                patience: setup.target.settings.tool_wait(),
                unasked: if options.allows_learning() { tools::FOR_LEARNING } else { &[] },
                has_budget: options.budget.is_set(),
                listing: Some(Box::new(move |name| listing::of(name, &session, may_review))),
                on_learning: journal.map(|journal| Arc::new(move |step| journal.note(step)) as _),
            });
            setup.bridge = Some(Arc::new(bridge.await.map_err(Error::NoPort)?));
        }
        let create = transport::named(plan.transport)?.create;
        let (bridge, review_wait) = (setup.bridge.clone(), setup.target.settings.review_wait());
        Ok(Self { transport: create(setup), bridge, opened: None, review_wait })
    }

    pub async fn open(&mut self) -> Result<Opened, Error> {
        match self.opened {
            Some(opened) => Ok(opened),
            None => Ok(*self.opened.insert(self.transport.open().await?)),
        }
    }

    /// Waits until all that it started is gone, but for a Hermes that has a review to finish.
    pub async fn close(mut self) {
        let is_reviewing = self.bridge.as_deref().is_some_and(Bridge::is_reviewing);
        // What the model has left running could still write to the worktree.
        if is_reviewing && self.transport.is_reusable() && self.transport.end_commands().await {
            let limit = self.review_wait;
            reviews::close_when_done(self, limit);
        } else {
            self.transport.close().await;
        }
    }
}

impl WarmAgent {
    /// Opens `agent` in the background.
    pub fn opening(mut agent: Agent, fingerprint: u64, session: Option<HermesSession>) -> Self {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            // The first prompt tries again, and reports what is still wrong then.
            let _ = stopped.run_until_cancelled(agent.open()).await;
            agent
        }));
        Self { fingerprint, session, state: State::Opening { task, stop } }
    }

    pub fn idle(agent: Agent, fingerprint: u64, session: Option<HermesSession>) -> Self {
        Self { fingerprint, session, state: State::Idle(agent) }
    }

    pub fn session_id(&self) -> Option<&str> {
        Some(&self.session.as_ref()?.session_id)
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle(_))
    }

    /// The agent, once it is open and if Hermes still answers. Otherwise it is closed.
    pub async fn ready(self, deadline: &Deadline) -> Option<Agent> {
        let mut agent = self.into_agent(deadline.reached().map(drop)).await?;
        if agent.transport.is_reusable()
            && agent.opened.is_some()
            && agent.transport.responds().await
        {
            return Some(agent);
        }
        agent.close().await;
        None
    }

    /// Waits until its process is gone, even one that is still starting.
    pub async fn close(self) {
        if let Some(agent) = self.into_agent(async {}).await {
            agent.close().await;
        }
    }

    /// Waits for the opening to end, and cuts it short at `until`. `None` after a panic.
    async fn into_agent(self, until: impl Future<Output = ()>) -> Option<Agent> {
        match self.state {
            State::Idle(agent) => Some(agent),
            State::Opening { mut task, stop } => tokio::select! {
                agent = &mut task => agent.ok(),
                () = until => {
                    stop.cancel();
                    task.await.ok()
                }
            },
        }
    }
}

impl Closing {
    /// Runs `close` in the background, beside what is closing already.
    pub fn add(&mut self, close: impl Future<Output = ()> + Send + 'static) {
        let mut earlier = std::mem::take(self);
        let task = tokio::spawn(async move {
            tokio::join!(close, earlier.wait());
        });
        self.0 = Some(AbortOnDropHandle::new(task).map(drop).boxed().shared());
    }

    /// Waits until they are gone, with all that they started. Safe to cancel.
    pub async fn wait(&mut self) {
        if let Some(closing) = self.0.clone() {
            closing.await;
        }
        self.0 = None;
    }
}
