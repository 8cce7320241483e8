//! Drives Hermes Agent from a program, and puts coding CLIs behind Hermes.
//!
//! A [`Session`] is one conversation. Open it with [`Settings`] and [`Options`], and give it a
//! [`Prompt`]. Its [`Host`] is told each [`Event`] and asked each [`Question`]; a closure will do
//! as a host that only listens. The prompt ends in an [`Answer`] or an [`Error`].
//!
//! ```no_run
#![doc = include_str!("../examples/ask.rs")]
//! ```
//!
//! `docs/architecture.md` says how the modules fit together.

#[doc(hidden)]
pub mod blocking;
mod bridge;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod coder;
#[doc(hidden)]
pub mod context;
mod digest;
#[doc(hidden)]
pub mod doctor;
mod fusion;
mod git;
#[doc(hidden)]
pub mod hermes;
mod json_schema;
mod links;
mod log;
mod package;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod session;
#[doc(hidden)]
pub mod shim;
mod surrogates;
#[cfg(test)]
mod testing;
#[doc(hidden)]
pub mod worker;

pub use hermes::{Error, Event, Image, Prompt, Settings, ToolCall, ToolResult, Usage};
pub use process::Environment;
pub use session::{
    Answer, ApprovalRequest, Approvals, Budget, Host, Options, Policy, Question, Session,
};
pub use tokio_util::sync::CancellationToken;
