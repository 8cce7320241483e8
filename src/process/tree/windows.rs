//! A program and its descendants on Windows, held by a job object.
//!
//! The system ends a job when its last handle closes, so a killed host needs no watchdog.

use std::io;
use std::process::ExitStatus;

use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// Keeps a program off the host's console and its Ctrl-C, and opens no window for it either.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Tells the shim's plugin which process is the host, as whose child it starts the shim.
const HOST: &str = "FUSION_HERMES_HOST_PID";

/// The jobs that were released while something still ran in them.
static RELEASED: Mutex<Vec<Box<dyn ChildWrapper>>> = Mutex::new(Vec::new());

pub struct Tree {
    job: Box<dyn ChildWrapper>,
    id: u32,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        command.env(HOST, std::process::id().to_string());
        Self::start(Self::wrap(command).wrap(JobObject))
    }

    /// A tree of the program alone: without a job, what it starts is not ended with it.
    pub fn spawn_alone(command: Command) -> io::Result<Self> {
        Self::start(&mut Self::wrap(command))
    }

    fn wrap(command: Command) -> CommandWrap {
        let mut command = CommandWrap::from(command);
        command.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(KillOnDrop);
        command
    }

    fn start(command: &mut CommandWrap) -> io::Result<Self> {
        let job = command.spawn()?;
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

    /// A job ends whole or not at all.
    pub fn end_descendants(&mut self) -> impl Future<Output = bool> {
        let _ = self;
        std::future::ready(false)
    }

    /// A process cannot be taken out of a job, so the job stays open until it is empty. What is
    /// left in it runs for as long as the host does.
    pub fn release(self) {
        let mut released = RELEASED.lock();
        released.push(self.job);
        released.retain_mut(|job| matches!(job.try_wait(), Ok(None)));
    }
}

/// Processes that another program starts for us. No job object of ours can hold them.
pub struct Delegated;

#[expect(clippy::unused_self, reason = "it mirrors the Unix one")]
impl Delegated {
    pub fn begin() -> Self {
        Self
    }

    pub fn variable(&self) -> Option<(&str, &str)> {
        None
    }

    pub fn end(&self) -> std::future::Ready<()> {
        std::future::ready(())
    }
}
