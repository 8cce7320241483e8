//! What a CLI implements in order to run as a worker.

use async_trait::async_trait;

use super::failure::Failure;
use super::spec::Task;
use super::transcript::Transcript;
use crate::process::{Deadline, Launch};

pub struct Start {
    pub launch: Launch,
    /// What is written to stdin. It holds the prompt.
    pub input: String,
}

#[async_trait]
pub trait WorkerCli: Sync {
    /// How the CLI is started so that it does `task` within its policy.
    async fn prepare(&self, task: &Task, deadline: &Deadline) -> Result<Start, Failure>;

    /// Takes in a line of output. One that is no event, such as a stray log, is passed over.
    fn read(&self, line: &str, transcript: &mut Transcript);

    /// Whether the CLI stops at the turn limit by itself.
    fn limits_turns(&self) -> bool {
        false
    }

    /// Whether the usage that a run reports includes the earlier runs of its session.
    fn reports_session_totals(&self) -> bool {
        false
    }
}
