//! Drives Hermes Agent from a program, and puts coding CLIs behind Hermes.
//!
//! `docs/architecture.md` says how the modules fit together.

pub mod blocking;
pub mod bridge;
pub mod cli;
pub mod coder;
pub mod context;
mod digest;
pub mod doctor;
pub mod git;
pub mod hermes;
mod links;
mod log;
pub mod process;
pub mod session;
pub mod shim;
mod surrogates;
#[cfg(test)]
mod testing;
pub mod worker;
