//! A model's HTTP API in front of a coding CLI, or a gateway in front of another server.
//!
//! A request passes `guard` and `admission`, and `wire` parses it into a prompt. `generation` asks
//! the model, and `completion` delivers the answer, whole or as a stream.

mod admission;
mod answer_filter;
mod app;
mod body;
mod commands;
mod compaction;
mod completion;
mod delivery;
mod density;
pub mod doctor;
mod error;
mod generation;
mod guard;
mod model_name;
pub(crate) mod on_demand;
mod options;
mod peer;
mod reasoning;
mod routes;
mod schema;
mod server;
mod silence;
mod start_error;
mod stats;
mod unfence;
mod update;
mod upstream_proxy;
pub mod wire;

pub use commands::Conversation;
pub use compaction::{Compaction, compact};
pub(crate) use options::API_KEY_VARIABLE;
pub use options::Options;
pub use server::Shim;
pub use silence::{SENTINEL, Silence};
