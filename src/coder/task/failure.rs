//! Why a task was not finished.

use std::time::Duration;

use crate::coder::names::Names;
use crate::process::{Interruption, SpawnError};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "{product} is not installed (\"{1}\" was not found); run `npm install -g {package}`, or set {variable} to its path",
        product = .0.product,
        package = .0.package,
        variable = .0.variables[0],
    )]
    NotInstalled(&'static Names, String),
    #[error("{product} is not logged in ({1}); run `{login}` in a terminal", product = .0.product, login = .0.login)]
    LoggedOut(&'static Names, String),
    #[error("the limit of {0} turns was reached; continue the session to let it finish")]
    TurnLimit(u32),
    #[error("the time limit of {0:?} was reached; continue the session to let it finish")]
    TimedOut(Duration),
    #[error("the job was cancelled")]
    Cancelled,
    /// The CLI cannot be held to the task's policy in this folder.
    #[error("{0}")]
    Unsafe(String),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error("{product} failed: {1}", product = .0.product)]
    Other(&'static Names, String),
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
            Self::Unsafe(_) | Self::Spawn(_) | Self::Other(..) => "CLI_FAILED",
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
