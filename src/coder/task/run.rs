//! Runs a task to its end, whichever CLI does it.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use super::agent::{Start, WorkerCli};
use super::failure::Failure;
use super::spec::{Task, plain};
use super::transcript::{Transcript, Verdict};
use crate::process::{Deadline, Exit, Lines, Running, Tail};

/// An event may carry a whole file or image.
const EVENT_LIMIT: usize = 32 << 20;
/// The cause of a failure stands at the end of stderr.
const STDERR_LIMIT: usize = 2000;
/// How long stdout may be silent once the CLI has exited: a descendant may hold it open for ever.
const DRAIN_WAIT: Duration = Duration::from_millis(250);
/// How long a CLI gets to save its session and exit, once it has reported its end. Left alone, it
/// would wait for the commands that it runs in the background.
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// All that is known of a run that has ended, for whatever reason.
#[derive(Debug, Default)]
pub struct Outcome {
    pub transcript: Transcript,
    /// `None` if the CLI never started.
    pub exit: Option<Exit>,
    pub stderr: String,
    pub failure: Option<Failure>,
}

impl Task {
    /// Shows `observe` the transcript whenever it grows. After a failure, the CLI's whole process
    /// tree is gone by the time that this returns.
    pub async fn run(
        &self,
        agent: &dyn WorkerCli,
        deadline: &Deadline,
        observe: impl Fn(&Transcript),
    ) -> Outcome {
        let (running, input) = match self.start(agent, deadline).await {
            Ok(started) => started,
            Err(failure) => return Outcome { failure: Some(failure), ..Outcome::default() },
        };
        let Running { mut child, stdin, stdout, stderr } = running;
        // A CLI that does not read its input tells why in its exit status.
        let _writer = stdin.map(|mut stdin| {
            let write = async move { stdin.write_all(input.as_bytes()).await };
            AbortOnDropHandle::new(tokio::spawn(write))
        });
        let mut stderr = Tail::new(stderr, STDERR_LIMIT);
        let mut lines = Lines::new(stdout, EVENT_LIMIT);
        let mut transcript = Transcript::default();

        // Gives the exit, or `None` once the CLI has reported its end and is only left to be stopped.
        let follow = async {
            loop {
                let line = tokio::select! {
                    biased;
                    line = lines.next() => line.map_err(|error| self.failed(error))?,
                    () = async { child.wait().await; tokio::time::sleep(DRAIN_WAIT).await } => None,
                };
                let Some(line) = line else { return Ok(Some(child.wait().await)) };
                agent.read(&line, &mut transcript);
                observe(&transcript);
                if !agent.limits_turns() && self.is_out_of_turns(&transcript) {
                    return Err(Failure::TurnLimit(self.max_turns));
                }
                if transcript.has_ended {
                    return Ok(tokio::time::timeout(EXIT_WAIT, child.wait()).await.ok());
                }
            }
        };
        let end = deadline.run(follow).await.unwrap_or_else(|why| Err(why.into()));
        let exit = match end {
            Ok(Some(exit)) if exit.success() => exit,
            _ => child.stop().await,
        };
        let stderr = plain(&stderr.finish().await);
        let failure = match (end, transcript.verdict.take()) {
            (Err(failure), _) => Some(failure),
            (Ok(None), Some(Verdict::Done)) => None,
            (Ok(_), verdict) => self.judge(verdict, exit, &stderr),
        };
        Outcome { transcript, exit: Some(exit), stderr, failure }
    }

    async fn start(
        &self,
        agent: &dyn WorkerCli,
        deadline: &Deadline,
    ) -> Result<(Running, String), Failure> {
        let Start { launch, input } = agent.prepare(self, deadline).await?;
        Ok((deadline.run(async { launch.piped_stdin().spawn() }).await??, input))
    }

    fn is_out_of_turns(&self, transcript: &Transcript) -> bool {
        transcript.verdict.is_none() && transcript.turns >= self.max_turns
    }

    fn judge(&self, verdict: Option<Verdict>, exit: Exit, stderr: &str) -> Option<Failure> {
        Some(match verdict {
            Some(Verdict::Done) if exit.success() => return None,
            Some(Verdict::TurnLimit) => Failure::TurnLimit(self.max_turns),
            Some(Verdict::LoggedOut(cause)) => Failure::LoggedOut(self.names, cause),
            Some(Verdict::Failed(cause)) => self.failed(cause),
            _ if stderr.is_empty() => self.failed(format!("it {exit} and did not say why")),
            _ => self.failed(format!("it {exit}: {stderr}")),
        })
    }
}
