//! Everything known about the coding CLIs: as a bare [`model`], and as an agent given a [`task`].
//!
//! `model` and `task` hold what is the same for all CLIs, and name none. Each CLI has a folder
//! that describes it as one [`cli::Cli`], and a row in the table behind [`Coder`].

pub mod claude;
mod cli;
mod codex;
mod count;
mod generic;
pub mod model;
mod names;
pub mod opencode;
mod profile;
mod table;
pub mod task;

pub use profile::Profile;
pub use table::Coder;

#[cfg(test)]
mod tests;
