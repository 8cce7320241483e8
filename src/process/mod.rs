//! Finds, starts, reads and stops a program with all its descendants.

mod child;
mod deadline;
mod environment;
mod launch;
mod output;
pub mod rpc;
#[cfg_attr(unix, path = "tree/unix.rs")]
#[cfg_attr(windows, path = "tree/windows.rs")]
mod tree;

pub use child::{Child, Exit};
pub use deadline::{Deadline, Interruption};
pub use environment::Environment;
pub use launch::{Launch, Running, SpawnError};
pub use output::{Lines, Output, Tail, Watched};

#[cfg(test)]
#[cfg(unix)]
mod tests;
