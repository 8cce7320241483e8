//! A program and its descendants on Windows, held by a job object.
//!
//! The system ends a job when its last handle closes, so a killed host needs no watchdog.

use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

pub struct Tree {
    job: Box<dyn ChildWrapper>,
    id: u32,
}

impl Tree {
    pub fn spawn(command: Command) -> io::Result<Self> {
        let job = CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        let id = job.id().expect("nothing has waited for the child yet");
        Ok(Self { job, id })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.job.stdin().take(), self.job.stdout().take(), self.job.stderr().take())
    }

    /// The job's own `wait` would also wait for every descendant.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.job.inner_mut().wait().await
    }

    /// Windows has no signal that asks a program without a console to end.
    pub async fn end(&mut self) {
        // Fails when the job is already empty, which is the goal.
        let _ = Box::into_pin(self.job.kill()).await;
    }

    /// A process cannot be taken out of a job; only its own parent can start it outside one.
    #[expect(clippy::unused_self)]
    pub fn release(&mut self) {}
}
