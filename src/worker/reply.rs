//! What the tools answer.
//!
//! claude-for-hermes names the fields of a result in snake case, and those of a job in camel case.

use serde::Serialize;
use ts_rs::TS;

use super::error::Error;
use super::job::{ERROR_LIMIT, EXCERPT_LIMIT, Job, Phase, Telemetry, beginning, drop_middle};
use super::worktree::Worktree;

#[derive(Serialize, TS)]
#[serde(rename_all = "lowercase")]
#[ts(rename = "WorkerReply")]
pub enum Reply {
    Success(#[ts(inline)] Success),
    /// Has `error` and `code`, and all that is known of its job.
    Failure(Report),
}

#[derive(Serialize, TS)]
#[serde(untagged)]
pub enum Success {
    Started(Started),
    Ended(Report),
    Job(JobView),
    Jobs(Vec<JobView>),
}

/// A job that goes on in the background.
#[derive(Serialize, TS)]
#[ts(rename = "WorkerStarted", optional_fields)]
pub struct Started {
    job_id: String,
    #[ts(type = r#""running""#)]
    state: Phase,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktree: Option<Worktree>,
}

/// How a call that starts a job has ended.
#[derive(Default, Serialize, TS)]
#[ts(rename = "WorkerReport", optional_fields)]
pub struct Report {
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed_files: Option<Vec<String>>,
    /// How many changed files there was no room to list.
    #[serde(skip_serializing_if = "Option::is_none")]
    more_changed_files: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktree: Option<Worktree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    telemetry: Option<Telemetry>,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "WorkerJob", optional_fields)]
pub struct JobView {
    /// While it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    elapsed_ms: Option<u64>,
    #[serde(flatten)]
    job: Job,
}

impl Reply {
    pub(super) fn started(Job { id, worktree, .. }: Job) -> Self {
        Self::Success(Success::Started(Started { job_id: id, state: Phase::Running, worktree }))
    }

    pub(super) fn ended(job: Job) -> Self {
        let report = Report {
            error: job.error,
            code: job.code,
            session_id: job.session_id,
            result: job.result,
            changed_files: job.changed_files,
            more_changed_files: job.more_changed_files,
            worktree: job.worktree,
            job_id: Some(job.id),
            telemetry: job.telemetry,
        };
        match job.state {
            Phase::Completed => Self::Success(Success::Ended(report)),
            _ => Self::Failure(report),
        }
    }

    pub(super) fn in_full(job: Job) -> Self {
        Self::Success(Success::Job(job.into()))
    }

    pub(super) fn in_brief(jobs: impl Iterator<Item = Job>) -> Self {
        let excerpt = |text: String| match beginning(&text, EXCERPT_LIMIT) {
            kept if kept.len() < text.len() => format!("{kept}…"),
            _ => text,
        };
        let brief = jobs.map(|job| Job {
            activity: job.activity.filter(|_| job.state == Phase::Running),
            result: job.result.map(excerpt),
            error: job.error.map(excerpt),
            changed_files: None,
            more_changed_files: None,
            telemetry: None,
            ..job
        });
        Self::Success(Success::Jobs(brief.map(JobView::from).collect()))
    }
}

/// An error may quote an argument, which may be of any length.
impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let mut message = error.to_string();
        drop_middle(&mut message, ERROR_LIMIT);
        let (error, code) = (Some(message), Some(error.code().into()));
        Self::Failure(Report { error, code, ..Report::default() })
    }
}

impl From<Job> for JobView {
    fn from(job: Job) -> Self {
        Self { elapsed_ms: job.elapsed_ms().filter(|_| job.is_running()), job }
    }
}
