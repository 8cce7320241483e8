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
pub mod http;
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
pub use backend::Limits;
pub use client::Model;
pub use error::{Error, Kind};
pub use login::Login;
pub use program::{Program, Setup, SetupError, Tuning};
pub use prompt::*;
pub use sink::{Ending, Event, Sink, Stop, Usage};

pub(super) use aliases::NameRules;
pub(super) use arguments::OneShotFlags;
pub(super) use backend::{Backend, OpenBackend};
pub(super) use error::seconds;
pub(super) use program::{START_LIMIT, STDERR_LIMIT};
pub(super) use schema::is_enforceable;
pub(super) use shared::{Instance, SharedProcess};
pub(super) use tasks::Tasks;
