//! Puts this plugin into a running Fusion, and takes it out again, through Fusion's HTTP API.

mod api;
mod replace;

pub use api::Fusion;
pub use replace::{Installed, install, restore_bundled};

/// The id that this plugin shares with the one that is bundled with Fusion.
pub const PLUGIN: &str = "fusion-plugin-hermes-runtime";
