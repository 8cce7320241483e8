//! The owner of a started program.

use std::fmt;
use std::process::ExitStatus;

use super::tree::Tree;

/// Owns a program and all that it starts. Dropping it ends them, without waiting.
pub struct Child {
    tree: Tree,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// Something else in the host collected the status first.
    Unknown,
}

impl Child {
    pub(super) fn new(tree: Tree) -> Self {
        Self { tree }
    }

    pub fn id(&self) -> u32 {
        self.tree.id()
    }

    /// Waits for the program itself, not for its descendants. It is safe to cancel and to repeat.
    pub async fn wait(&mut self) -> Exit {
        self.tree.wait().await.map_or(Exit::Unknown, Exit::from)
    }

    /// Ends the whole tree and waits until it is gone: a request, a grace period, then force.
    pub async fn stop(&mut self) -> Exit {
        self.tree.end().await;
        self.wait().await
    }

    /// Ends all that the program has started, and not the program. False where that cannot be done.
    pub async fn stop_descendants(&mut self) -> bool {
        self.tree.end_descendants().await
    }

    /// Lets what the program left behind run on, for a server that belongs to the user.
    pub fn release(self) {
        self.tree.release();
    }
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }

    pub fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(_) | Self::Unknown => None,
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        status.code().map_or(Self::Unknown, Self::Code)
    }
}

/// Completes a sentence that begins with the program's name.
impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(signal) => write!(formatter, "was killed by signal {signal}"),
            Self::Unknown => write!(formatter, "exited"),
        }
    }
}
