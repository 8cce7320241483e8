//! A coding CLI as a bare model client: a [`Prompt`] goes in, and [`Event`]s come out.
//!
//! The CLI thinks and never acts. Its own tools are off, and the calls that it makes to the
//! prompt's tools are handed back unexecuted.

mod aliases;
mod answer;
mod arguments;
mod backend;
mod client;
mod error;
pub(crate) mod http;
mod login;
mod pairing;
mod program;
mod prompt;
mod schema;
mod scratch;
mod shared;
mod sink;
pub mod sse;
mod stop;
mod tasks;
pub mod text;

pub use answer::Answer;
pub(crate) use backend::Limits;
pub(crate) use client::Model;
pub use error::Error;
pub(crate) use error::Kind;
pub(crate) use login::Login;
pub(crate) use program::{Program, Setup, SetupError, Tuning};
pub use prompt::*;
pub(crate) use sink::{Ending, Stop};
pub use sink::{Event, Sink, Usage};

pub(super) use aliases::NameRules;
pub(super) use arguments::OneShotFlags;
pub(super) use backend::{Backend, OpenBackend};
pub(super) use error::seconds;
pub(super) use program::{START_LIMIT, STDERR_LIMIT};
pub(super) use schema::is_enforceable;
pub(super) use shared::{Instance, SharedProcess};
pub(super) use tasks::Tasks;
