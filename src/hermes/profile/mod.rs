//! One home of Hermes: its settings, its store of sessions, and our index of those.

pub(super) mod config;
pub(super) mod home;
pub(crate) mod keys;
pub mod list;
pub(crate) mod project_instructions;
pub(crate) mod session_index;
pub mod store;
pub(super) mod target;
