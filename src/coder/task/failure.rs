//! Why a task was not finished.

use std::path::PathBuf;
use std::time::Duration;

use super::Coder;
use crate::process::{Interruption, SpawnError};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "{0} is not installed (\"{1}\" was not found); run `npm install -g {package}`, or set {variable} to its path",
        package = .0.names().package,
        variable = .0.names().variable,
    )]
    NotInstalled(Coder, String),
    #[error("{0} is not logged in ({1}); run `{login}` in a terminal", login = .0.names().login)]
    LoggedOut(Coder, String),
    #[error("the limit of {0} turns was reached; continue the session to let it finish")]
    TurnLimit(u32),
    #[error("the time limit of {0:?} was reached; continue the session to let it finish")]
    TimedOut(Duration),
    #[error("the job was cancelled")]
    Cancelled,
    #[error(
        "OpenCode 1 would run the plugins of \"{}\", which may write; review with OpenCode 2 or another CLI",
        .0.display()
    )]
    ProjectPlugins(PathBuf),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error("{0} failed: {1}")]
    Other(Coder, String),
}

impl Failure {
    /// A name for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotInstalled(..) => "NOT_INSTALLED",
            Self::LoggedOut(..) => "LOGGED_OUT",
            Self::TurnLimit(_) => "TURN_LIMIT",
            Self::TimedOut(_) => "TIMEOUT",
            Self::Cancelled => "CANCELLED",
            Self::ProjectPlugins(_) | Self::Spawn(_) | Self::Other(..) => "CLI_FAILED",
        }
    }
}

impl From<Interruption> for Failure {
    fn from(interruption: Interruption) -> Self {
        match interruption {
            Interruption::Cancelled => Self::Cancelled,
            Interruption::TimedOut(limit) => Self::TimedOut(limit),
        }
    }
}
