//! What a CLI is asked to do, and the pieces from which its command line is made.

use std::fmt::Display;
use std::path::PathBuf;

use super::failure::Failure;
use super::policy::{Command, Policy};
use crate::coder::names::Names;
use crate::process::{Deadline, Environment, Launch, Output};

/// A side command may print a whole session.
const SIDE_OUTPUT_LIMIT: usize = 16 << 20;

/// One run of a CLI.
pub struct Task {
    pub names: &'static Names,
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

impl Task {
    pub(in crate::coder) fn failed(&self, cause: impl Display) -> Failure {
        Failure::Other(self.names, cause.to_string())
    }

    /// The CLI in the task's folder, with no arguments yet.
    pub(in crate::coder) fn bare_launch(&self) -> Launch {
        // OpenCode believes `PWD` rather than its working folder.
        let launch = Launch::new(&self.program, self.env.clone());
        launch.cwd(&self.folder).env("PWD", self.folder.to_string_lossy())
    }

    /// Runs a side command of the CLI, which must succeed.
    pub(in crate::coder) async fn ask(
        &self,
        launch: Launch,
        deadline: &Deadline,
    ) -> Result<Output, Failure> {
        let output = launch.spawn()?.output("", SIDE_OUTPUT_LIMIT, deadline).await;
        match output.end? {
            exit if exit.success() => Ok(output),
            exit => Err(self.failed(format!("it {exit}: {}", plain(&output.stderr)))),
        }
    }

    /// A flag whose value cannot be taken for another flag.
    pub(in crate::coder) fn model_flag(&self) -> Option<String> {
        self.model.as_ref().map(|model| format!("--model={model}"))
    }
}

/// Without colours and outer white space.
pub fn plain(stderr: &str) -> String {
    let lines = stderr.trim().lines().map(|line| anstream::adapter::strip_str(line).to_string());
    lines.collect::<Vec<_>>().join("\n")
}
