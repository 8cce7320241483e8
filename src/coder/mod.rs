//! Everything known about the coding CLIs: as a bare [`model`], and as an agent given a [`task`].

pub mod model;
pub mod task;
