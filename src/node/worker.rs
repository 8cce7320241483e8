//! The exports of `crate::worker`.
