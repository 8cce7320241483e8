//! The tools that each CLI has, and what a call of one does.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::error::Error;
use super::handle::Handle;
use super::job::{EXCERPT_LIMIT, Job, beginning};
use super::parameters::{
    self, Background, Cancel, Continue, Delegate, Model, Review, Status, Turns, Wait, parse,
};
use super::reply::Reply;
use super::review;
use super::state::Session;
use super::supervisor::{Order, Workers};
use crate::coder::Coder;
use crate::coder::task::{Failure, Policy};

/// Ended jobs in a list. Older ones can still be asked for by their ids.
const LIST_LIMIT: usize = 20;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tool {
    pub(super) coder: Coder,
    pub(super) operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Delegate,
    Continue,
    Status,
    Cancel,
    Review,
    Wait,
}

/// Whoever waits for a call.
pub struct Caller {
    /// Ends the call, and the job that it has started unless that is in the background.
    pub cancel: CancellationToken,
    /// Told what that job is doing, every few seconds.
    pub progress: watch::Sender<String>,
}

impl Tool {
    fn of(coder: Coder) -> [Self; 6] {
        use Operation::{Cancel, Continue, Delegate, Review, Status, Wait};
        [Delegate, Continue, Status, Cancel, Review, Wait]
            .map(|operation| Self { coder, operation })
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = format!("{:?}", self.operation).to_lowercase();
        write!(formatter, "{}_{operation}", self.coder.command())
    }
}

impl FromStr for Tool {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Coder::ALL.into_iter().flat_map(Self::of).find(|it| it.to_string() == name);
        found.ok_or_else(|| Error::UnknownTool(name.to_owned()))
    }
}

impl Workers {
    pub fn installed(&self) -> Vec<Coder> {
        Coder::ALL.into_iter().filter(|coder| coder.find(&self.env).is_ok()).collect()
    }

    /// Those of Claude Code are always there, so that a call can say how to install it.
    pub(super) fn tools(&self) -> impl Iterator<Item = Tool> {
        let others = self.installed().into_iter().filter(|coder| *coder != Coder::default());
        [Coder::default()].into_iter().chain(others).flat_map(Tool::of)
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>, caller: Caller) -> Reply {
        self.dispatch(tool, arguments, caller).await.unwrap_or_else(Reply::from)
    }

    async fn dispatch(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        caller: Caller,
    ) -> Result<Reply, Error> {
        let Tool { coder, operation } = tool.parse()?;
        let (order, Background(is_background)) = match operation {
            Operation::Delegate => self.delegation(coder, parse(arguments)?)?,
            Operation::Continue => self.continuation(coder, parse(arguments)?).await?,
            Operation::Review => self.review(coder, parse(arguments)?).await?,
            Operation::Status => return self.status(coder, parse(arguments)?).await,
            Operation::Wait => return self.wait(coder, parse(arguments)?, &caller).await,
            Operation::Cancel => {
                let Cancel { job_id } = parse(arguments)?;
                return self.cancel(coder, job_id.trim()).await.map(Reply::in_full);
            }
        };
        if caller.cancel.is_cancelled() {
            return Err(Failure::Cancelled.into());
        }
        let handle = self.start(order).await?;
        if is_background {
            return Ok(Reply::started(handle.current()));
        }
        if caller.wait_for(handle.finished(), Some(&handle)).await.is_none() {
            handle.cancel();
        }
        Ok(Reply::ended(handle.finished().await))
    }

    fn delegation(&self, coder: Coder, arguments: Delegate) -> Result<(Order, Background), Error> {
        let Delegate { task, work_dir, policy, readonly, worktree, model, max_turns, background } =
            arguments;
        let policy = if readonly { Policy::Review } else { policy };
        let session = self.new_session(coder, &work_dir, policy)?;
        Ok((
            Order { in_new_worktree: worktree, ..order(session, task, model, max_turns) },
            background,
        ))
    }

    async fn continuation(
        &self,
        coder: Coder,
        arguments: Continue,
    ) -> Result<(Order, Background), Error> {
        let Continue { session_id, prompt, model, max_turns, background, .. } = arguments;
        let id = session_id.trim().to_owned();
        let session = self.session(coder, id.clone()).await?;
        Ok((Order { resume: Some(id), ..order(session, prompt, model, max_turns) }, background))
    }

    async fn review(&self, coder: Coder, arguments: Review) -> Result<(Order, Background), Error> {
        let Review { work_dir, scope, model, max_turns, background } = arguments;
        let session = self.new_session(coder, &work_dir, Policy::Review)?;
        let prompt = review::prompt(&scope, &session.work_dir, &self.env).await;
        let order = order(session, format!("Review: {scope}"), model, max_turns);
        Ok((Order { prompt, ..order }, background))
    }

    fn new_session(&self, coder: Coder, work_dir: &str, policy: Policy) -> Result<Session, Error> {
        let work_dir = parameters::work_dir(&self.env.expand_home(work_dir), &self.env)?;
        Ok(Session { coder, work_dir, model: None, policy, total_usage: None, worktree: None })
    }

    async fn status(&self, coder: Coder, Status { job_id }: Status) -> Result<Reply, Error> {
        if !job_id.is_empty() {
            return self.job(coder, job_id.trim()).await.map(Reply::in_full);
        }
        let jobs = self.jobs().await?.into_iter().filter(|job| job.coder == coder);
        let (running, ended): (Vec<_>, Vec<_>) = jobs.partition(Job::is_running);
        let older = ended.len().saturating_sub(LIST_LIMIT);
        Ok(Reply::in_brief(ended.into_iter().skip(older).chain(running)))
    }

    /// A wait that is cut short leaves the job running, and shows it as it is.
    async fn wait(&self, coder: Coder, arguments: Wait, caller: &Caller) -> Result<Reply, Error> {
        let id = arguments.job_id.trim();
        let limit = arguments.timeout_seconds.unwrap_or(Duration::MAX);
        let end = tokio::time::timeout(limit, self.ended(coder, id));
        let job = match caller.wait_for(end, self.handle(coder, id).as_ref()).await {
            Some(Ok(ended)) => ended,
            _ => self.job(coder, id).await,
        };
        job.map(Reply::in_full)
    }
}

fn order(session: Session, prompt: String, Model(model): Model, Turns(max_turns): Turns) -> Order {
    let session = Session { model: model.or(session.model), ..session };
    let title = beginning(prompt.trim(), EXCERPT_LIMIT).to_owned();
    Order { session, resume: None, title, prompt, max_turns, in_new_worktree: false }
}

impl Caller {
    /// Tells the caller what `job` is doing until `end` comes. `None` if the caller cancels first.
    async fn wait_for<T>(&self, end: impl Future<Output = T>, job: Option<&Handle>) -> Option<T> {
        let report = async {
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                self.progress.send_replace(match job.map(Handle::current) {
                    Some(Job { id, activity, .. }) => {
                        format!("{id}: {}", activity.as_deref().unwrap_or("thinking"))
                    }
                    None => "another server is running the job".into(),
                });
            }
        };
        tokio::select! {
            ended = self.cancel.run_until_cancelled(end) => ended,
            never = report => never,
        }
    }
}
