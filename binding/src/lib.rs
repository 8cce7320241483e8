//! The Node addon: conversions between the library and JavaScript. Only this crate names `napi`.
//!
//! Every synchronous export is marked `catch_unwind`, and every asynchronous one goes through
//! [`promise::promise`], so that a panic never reaches the host.

// napi hands arguments over by value.
#![allow(clippy::needless_pass_by_value)]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
pub mod cli;
pub mod context;
pub mod doctor;
pub mod hermes;
pub mod json;
pub mod promise;
pub mod session;
pub mod setup;
pub mod shim;
pub mod windows;
pub mod worker;
