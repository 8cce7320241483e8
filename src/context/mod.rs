//! The `x-hermes-*` headers.
