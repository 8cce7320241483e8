//! The five tools that each CLI has, and what a call of one does.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::job::{ERROR_LIMIT, EXCERPT_LIMIT, Job, Phase, beginning, drop_middle};
use super::parameters::{
    self, Background, Cancel, Continue, Delegate, Model, Review, Status, Turns, parse,
};
use super::state::Session;
use super::supervisor::{Handle, Order};
use super::{Error, Workers, review};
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
}

/// Whoever waits for a call.
pub struct Caller {
    /// Stops the job that the call waits for.
    pub cancel: CancellationToken,
    /// Told what that job is doing, every few seconds.
    pub progress: watch::Sender<String>,
}

/// The body of a failure has `error` and `code`, and all that is known of its job.
pub type Reply = Result<Value, Value>;

impl Tool {
    fn of(coder: Coder) -> [Self; 5] {
        use Operation::{Cancel, Continue, Delegate, Review, Status};
        [Delegate, Continue, Status, Cancel, Review].map(|operation| Self { coder, operation })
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
        let reply = self.dispatch(tool, arguments, caller).await;
        reply.map_err(|error| refusal(&error))?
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
            Operation::Status => return self.status(coder, parse(arguments)?).await.map(Ok),
            Operation::Cancel => {
                let Cancel { job_id } = parse(arguments)?;
                return Ok(Ok(in_full(&self.cancel(coder, job_id.trim()).await?)));
            }
        };
        if caller.cancel.is_cancelled() {
            return Err(Failure::Cancelled.into());
        }
        let handle = self.start(order).await?;
        Ok(if is_background {
            Ok(json!({ "job_id": handle.current().id, "state": Phase::Running }))
        } else {
            result(&caller.wait_for(&handle).await)
        })
    }

    fn delegation(&self, coder: Coder, arguments: Delegate) -> Result<(Order, Background), Error> {
        let Delegate { task, work_dir, policy, readonly, model, max_turns, background } = arguments;
        let policy = if readonly { Policy::Review } else { policy };
        let session = self.new_session(coder, &work_dir, policy)?;
        Ok((order(session, task, model, max_turns), background))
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
        Ok(Session { coder, work_dir, model: None, policy, total_usage: None })
    }

    async fn status(&self, coder: Coder, Status { job_id }: Status) -> Result<Value, Error> {
        if !job_id.is_empty() {
            return Ok(in_full(&self.job(coder, job_id.trim()).await?));
        }
        let jobs = self.jobs().await?.into_iter().filter(|job| job.coder == coder);
        let (running, ended): (Vec<_>, Vec<_>) = jobs.partition(Job::is_running);
        let older = ended.len().saturating_sub(LIST_LIMIT);
        Ok(ended.into_iter().skip(older).chain(running).map(in_brief).collect())
    }
}

fn order(session: Session, prompt: String, Model(model): Model, Turns(max_turns): Turns) -> Order {
    let session = Session { model: model.or(session.model), ..session };
    let title = beginning(prompt.trim(), EXCERPT_LIMIT).to_owned();
    Order { session, resume: None, title, prompt, max_turns }
}

impl Caller {
    async fn wait_for(self, handle: &Handle) -> Job {
        loop {
            tokio::select! {
                job = handle.finished() => return job,
                () = self.cancel.cancelled() => break,
                () = tokio::time::sleep(PROGRESS_INTERVAL) => {
                    let Job { id, activity, .. } = handle.current();
                    let activity = activity.as_deref().unwrap_or("thinking");
                    self.progress.send_replace(format!("{id}: {activity}"));
                }
            }
        }
        handle.cancel();
        handle.finished().await
    }
}

/// An error may quote an argument, which may be of any length.
fn refusal(error: &Error) -> Value {
    let mut message = error.to_string();
    drop_middle(&mut message, ERROR_LIMIT);
    json!({ "error": message, "code": error.code() })
}

/// claude-for-hermes names the fields of a result in snake case, and those of a job in camel case.
fn result(job: &Job) -> Reply {
    let fields = [
        ("error", json!(job.error)),
        ("code", json!(job.code)),
        ("session_id", json!(job.session_id)),
        ("result", json!(job.result)),
        ("changed_files", json!(job.changed_files)),
        ("more_changed_files", json!(job.more_changed_files)),
        ("job_id", json!(job.id)),
        ("telemetry", json!(job.telemetry)),
    ];
    let body = fields.into_iter().filter(|(_, value)| !value.is_null()).collect();
    if job.state == Phase::Completed { Ok(body) } else { Err(body) }
}

fn in_full(job: &Job) -> Value {
    let mut view = json!(job);
    if job.is_running() {
        view["elapsedMs"] = job.elapsed_ms().into();
    }
    view
}

fn in_brief(job: Job) -> Value {
    let excerpt = |text: String| match beginning(&text, EXCERPT_LIMIT) {
        kept if kept.len() < text.len() => format!("{kept}…"),
        _ => text,
    };
    in_full(&Job {
        activity: job.activity.filter(|_| job.state == Phase::Running),
        result: job.result.map(excerpt),
        error: job.error.map(excerpt),
        changed_files: None,
        more_changed_files: None,
        telemetry: None,
        ..job
    })
}
