//! A coding CLI as a bare model client: a [`Prompt`] goes in, and [`Event`]s come out.
//!
//! The CLI thinks and never acts. Its own tools are off, and the calls that it makes to the
//! prompt's tools are handed back unexecuted.

mod answer;
mod arguments;
mod backend;
mod client;
mod error;
pub mod http;
mod program;
mod prompt;
mod shared;
pub mod sse;
mod tasks;
pub mod text;

pub use answer::{Answer, Ending, Event, Sink, Stop, Usage};
pub use backend::Limits;
pub use client::Model;
pub use error::{Error, Kind};
pub use program::{Program, Setup, SetupError, Tuning};
pub use prompt::*;

pub(super) use arguments::OneShotFlags;
pub(super) use backend::{Backend, OpenBackend};
pub(super) use error::seconds;
pub(super) use program::{START_LIMIT, STDERR_LIMIT};
pub(super) use shared::SharedProcess;
pub(super) use tasks::Tasks;
