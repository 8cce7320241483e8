//! Temporary files for the programs that we start.

use std::sync::LazyLock;

/// The names begin alike for one host, so that the watchdog can remove what a killed host leaves.
pub(super) static PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("fusion-hermes-{:016x}-", uuid::Uuid::new_v4().as_u64_pair().1));

pub fn temporary<'a>() -> tempfile::Builder<'a, 'a> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(&*PREFIX);
    builder
}
