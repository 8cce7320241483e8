//! A coding CLI as an agent: it is given a [`Task`], and works on it with its own tools.
//!
//! Each CLI has a module that words a task as a command line, and reads the JSON lines that come
//! back into a [`Transcript`]. Everything else is the same for all of them.

mod claude;
mod codex;
mod failure;
mod opencode;
mod policy;
mod run;
mod transcript;

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::process::Environment;
pub use failure::Failure;
pub use policy::{Command, Policy};
pub use run::Outcome;
pub use transcript::{Transcript, Usage};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Coder {
    #[default]
    Claude,
    Codex,
    OpenCode,
}

/// One run of a CLI.
pub struct Task {
    pub coder: Coder,
    /// What [`Coder::find`] gave.
    pub program: PathBuf,
    pub env: Environment,
    pub folder: PathBuf,
    pub prompt: String,
    pub model: Option<String>,
    pub max_turns: u32,
    pub policy: Policy,
    /// What [`Policy::Code`] may run besides its usual commands.
    pub extra_commands: Vec<Command>,
    /// The session to continue.
    pub resume: Option<String>,
}

/// What a user calls a CLI, and types to mend it.
struct Names {
    product: &'static str,
    command: &'static str,
    variable: &'static str,
    package: &'static str,
    login: &'static str,
}

impl Coder {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::OpenCode];

    pub fn command(self) -> &'static str {
        self.names().command
    }

    /// Its name on npm.
    pub fn package(self) -> &'static str {
        self.names().package
    }

    pub fn find(self, env: &Environment) -> Result<PathBuf, Failure> {
        let program = env.setting(self.names().variable).unwrap_or(self.command());
        env.which(program).ok_or_else(|| Failure::NotInstalled(self, program.to_owned()))
    }

    /// Whether the usage that a run reports includes the earlier runs of its session.
    pub fn reports_session_totals(self) -> bool {
        self == Self::Codex
    }

    fn names(self) -> &'static Names {
        match self {
            Self::Claude => &claude::NAMES,
            Self::Codex => &codex::NAMES,
            Self::OpenCode => &opencode::NAMES,
        }
    }
}

impl fmt::Display for Coder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.names().product)
    }
}

#[cfg(test)]
mod tests;
