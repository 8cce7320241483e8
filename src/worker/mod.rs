//! Delegated jobs, their state file and their MCP tools.
//!
//! A call of a tool becomes an order, which [`Workers`] runs as a job. The state file is all
//! that servers share: it holds the jobs, and the sessions that may be continued.

mod changes;
mod error;
mod handle;
mod job;
mod parameters;
mod reply;
mod review;
mod server;
mod settings;
mod state;
mod store;
mod supervisor;
mod tools;
mod warnings;
mod worktree;

pub use error::Error;
pub use reply::Reply;
pub(crate) use server::serve;
pub use settings::Settings;
pub(crate) use settings::state_path;
pub use supervisor::Workers;
pub use tools::Caller;
pub use {parameters::*, state::*};
