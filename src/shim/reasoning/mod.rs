//! Signed reasoning, which a provider wants back with the history.
//!
//! It is valid only while all that came before it is unchanged. So `origin` stamps each block with
//! a digest of its `prefix`, and later removes the blocks whose prefix has changed. `cache` keeps
//! the blocks for clients that do not return them.

mod cache;
mod origin;
mod prefix;

pub use cache::{Cache, OpenError};
pub use origin::{Stamper, is_refusal, remove_all, retain_valid};
