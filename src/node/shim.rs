//! The exports of `crate::shim`.
