//! One home of Hermes: its settings, its store of sessions, and our index of those.

pub(super) mod config;
pub(super) mod home;
pub mod keys;
pub mod list;
pub mod project_instructions;
pub mod session_index;
pub mod store;
pub(super) mod target;
