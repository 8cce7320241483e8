//! Finds, starts, reads and stops a program with all its descendants.

mod child;
mod deadline;
mod environment;
mod launch;
mod output;
mod rest;
pub mod rpc;
mod temporary;
#[cfg_attr(unix, path = "tree/unix.rs")]
#[cfg_attr(windows, path = "tree/windows.rs")]
mod tree;

pub use child::{Child, Exit};
pub use deadline::{Deadline, Interruption};
pub use environment::{Environment, fits_a_variable};
pub use launch::{Launch, Running, SpawnError};
pub use output::{Lines, Output, Tail, Watched};
pub use rest::until_at_rest;
pub use temporary::temporary;
pub use tree::Delegated;

#[cfg(test)]
#[cfg(unix)]
mod tests;
