//! The `x-hermes-*` headers, by which a client tells a gateway where it works.
//!
//! A [`Reporter`] collects the facts and encodes them. At the other end, [`inject`] decodes them
//! and adds them to the request's system prompt.

mod contract;
mod inject;
mod options;
mod render;
mod report;
mod scratchpad;
mod snapshot;

use axum::http::{HeaderMap, HeaderName};
use serde_json::Value;

pub use contract::{Context, parse_json};
pub use inject::Dialect;
pub use options::Options;
pub use report::{Headers, Host, Reporter, Request};

/// The text that `headers` add to a system prompt, if they add any.
pub fn render(headers: &HeaderMap, model: &str) -> Option<String> {
    decode(headers).render(model)
}

/// Moves the context from `headers` into the system prompt of `body`, and leaves no `x-hermes-*`
/// header behind.
pub fn inject(headers: &mut HeaderMap, body: &mut Value, dialect: Dialect) {
    decode(headers).add_to(body, dialect);
    strip(headers);
}

/// Removes every `x-hermes-*` header, known or not.
pub fn strip(headers: &mut HeaderMap) {
    let ours: Vec<HeaderName> =
        headers.keys().filter(|name| is_ours(name.as_str())).cloned().collect();
    for name in ours {
        headers.remove(name);
    }
}

/// Whether a header, named in lower case, is for the gateway alone.
pub fn is_ours(name: &str) -> bool {
    name.starts_with("x-hermes-")
}

fn decode(headers: &HeaderMap) -> Context {
    let (context, warnings) = Context::decode(|name| Some(headers.get(name)?.as_bytes()));
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    context
}

#[cfg(test)]
mod tests;
