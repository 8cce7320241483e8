//! Finds, starts, reads and stops a program with all its descendants.

mod child;
mod deadline;
mod environment;
pub mod kin;
mod launch;
mod output;
mod rest;
pub mod rpc;
mod temporary;
#[cfg_attr(unix, path = "tree/unix.rs")]
#[cfg_attr(windows, path = "tree/windows.rs")]
mod tree;

pub(crate) use child::Child;
pub use child::Exit;
pub(crate) use deadline::{Deadline, Interruption};
pub use environment::Environment;
pub(crate) use environment::fits_a_variable;
pub(crate) use launch::{Launch, Running, SpawnError};
pub(crate) use output::{Lines, Output, Tail, Watched};
pub(crate) use rest::until_at_rest;
pub(crate) use temporary::temporary;
pub(crate) use tree::Delegated;

#[cfg(test)]
#[cfg(unix)]
mod tests;
