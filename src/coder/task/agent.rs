//! What a CLI implements in order to run as a worker.

use async_trait::async_trait;

use super::failure::Failure;
use super::spec::Task;
use super::transcript::Transcript;
use crate::process::{Deadline, Launch};

#[async_trait]
pub trait Agent: Sync {
    /// The command line that does `task` within its policy, and reads the prompt on stdin.
    async fn launch(&self, task: &Task, deadline: &Deadline) -> Result<Launch, Failure>;

    /// What is written to stdin.
    fn input(&self, prompt: &str) -> String {
        prompt.to_owned()
    }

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
