//! Everything known about Hermes Agent: where it lives, how it is set up, and how a turn is run.

pub mod acp;
pub mod chat;
pub mod companion;
mod config;
mod config_edit;
mod error;
pub mod failure;
mod files;
pub mod gateway;
mod home;
mod install;
mod overlay;
pub mod probe;
pub mod profile_keys;
pub mod profiles;
pub mod project_instructions;
mod proxy;
pub mod remedy;
pub mod session_index;
mod settings;
pub mod setup;
pub mod shim_plugin;
mod side_jobs;
pub mod skill;
pub mod spare;
pub mod store;
mod target;
pub mod tool_arguments;
pub mod tools;
pub mod transport;
mod turn;
pub mod windows;

pub use config::Config;
pub use error::{ACP_REMEDY, Error};
pub use failure::{Cause, FailureCategory};
pub use home::Home;
pub use install::{Features, Install};
pub use settings::Settings;
pub use store::{Mark, Store};
pub use target::Target;
pub use turn::{
    EFFORT_WARNING, Event, Image, PROMPT_LIMIT, Prompt, REPLY_LIMIT, Reply, Sink, ToolCall,
    ToolResult, Usage, with_instructions,
};
pub use {config_edit::Entry, config_edit::Member};
