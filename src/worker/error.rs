//! Why a call was refused.

use std::io;
use std::path::PathBuf;

use crate::coder::Coder;
use crate::coder::task::Failure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("correct the arguments: {0}")]
    Arguments(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error("`work_dir` is \"{}\", which {}", .0.display(), .1)]
    WorkDir(PathBuf, String),
    #[error("there is no tool \"{0}\"; list the tools to see which there are")]
    UnknownTool(String),
    #[error("{0} has no session \"{1}\" here; give a session_id that {name}_delegate returned", name = .0.command())]
    UnknownSession(Coder, String),
    #[error("there is no job \"{1}\" of {0}; {name}_status lists the jobs", name = .0.command())]
    UnknownJob(Coder, String),
    #[error("{0} is working in that session; wait for it, or cancel it")]
    SessionBusy(String),
    #[error("{0} jobs are running, which is the limit; wait for one, or cancel one")]
    TooManyJobs(usize),
    #[error("{0} is run by another server; cancel it in the conversation that started it")]
    NotOurs(String),
    #[error("the workers have been closed; start new ones")]
    Closed,
    #[error("the state file \"{}\" cannot be used: {source}; mend that, or set CLAUDE_FOR_HERMES_STATE to another place", path.display())]
    State { path: PathBuf, source: io::Error },
    #[error("no worktree could be made ({0}); mend that, or leave `worktree` out")]
    Worktree(String),
    #[error(transparent)]
    Cli(#[from] Failure),
}

impl Error {
    /// A name for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Arguments(_) | Self::WorkDir(..) | Self::UnknownTool(_) => "INVALID_ARGUMENT",
            Self::UnknownSession(..) => "UNKNOWN_SESSION",
            Self::UnknownJob(..) => "UNKNOWN_JOB",
            Self::SessionBusy(_) | Self::TooManyJobs(_) => "BUSY",
            Self::NotOurs(_) => "OTHER_SERVER",
            Self::Closed => "CLOSED",
            Self::State { .. } => "STATE_FILE",
            Self::Worktree(_) => "WORKTREE",
            Self::Cli(failure) => failure.code(),
        }
    }
}
