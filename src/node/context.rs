//! The exports of `crate::context`.
