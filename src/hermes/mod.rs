//! Everything known about Hermes Agent.
//!
//! The four folders build on each other, and the files beside them hold what all of them share.
//!
//! | Folder | Its job | It uses |
//! |---|---|---|
//! | [`install`] | Finds a Hermes, and asks it what it is and where it lives | |
//! | [`profile`] | Reads one home: its config, its `.env` and its store of sessions | `install` |
//! | [`setup`] | Writes into a profile: the skill, plugins, edits of the config | `profile` |
//! | [`transport`] | Runs a turn | `install`, `profile` |

mod comments;
mod companion;
mod error;
pub(crate) mod exit;
pub(crate) mod failure;
pub mod install;
pub mod output;
pub mod profile;
mod settings;
pub mod setup;
pub(crate) mod tool_arguments;
pub(crate) mod tools;
pub mod transport;
mod turn;

pub(crate) use comments::Comments;
pub use error::Error;
pub(crate) use failure::{Cause, FailureCategory};
pub(crate) use install::Features;
pub use install::Install;
pub(crate) use profile::config::Config;
pub use profile::home::Home;
pub(crate) use profile::store::{Mark, Store};
pub use profile::target::{Target, find_home};
pub use settings::Settings;
pub use setup::config_edit::{Entry, Member};
pub use turn::{Event, Image, Prompt, Reply, Sink, ToolCall, ToolResult, Usage};
pub(crate) use turn::{PROMPT_LIMIT, REPLY_LIMIT, with_instructions};
