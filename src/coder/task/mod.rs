//! A coding CLI as an agent: it is given a [`Task`], and works on it with its own tools.
//!
//! Each CLI's [`WorkerCli`] words a task as a command line, and reads the JSON lines that come back
//! into a [`Transcript`]. Everything else is the same for all of them.

mod agent;
mod failure;
mod policy;
pub(super) mod project_files;
mod run;
mod spec;
mod transcript;

pub(crate) use agent::{Start, WorkerCli};
pub(crate) use failure::Failure;
pub use policy::{Command, Policy};
pub(crate) use run::Outcome;
pub(crate) use spec::Task;
pub use transcript::{Transcript, Usage};

pub(super) use policy::command_patterns;
pub(super) use transcript::{ToolInput, Verdict};
