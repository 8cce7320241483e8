//! Reads a JSON body into a type, and names the field that does not fit.
//!
//! serde reads a tagged enum from a copy, and so loses the path to a fault inside it. Messages and
//! their parts are therefore read as structs with the fields of every kind, and then converted.

use serde::de::DeserializeOwned;

use crate::context;
use crate::shim::error::ApiError;
use crate::shim::{body, density};

/// An error may quote the value at fault, which may be megabytes long.
const QUOTE_LIMIT: usize = 300;

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let json = body::text(body).filter(|json| json.trim_start().starts_with('{'));
    let json = json.ok_or_else(|| ApiError::invalid("body", "must be a JSON object, in UTF-8"))?;
    density::check(&[json])?;
    context::parse_json(json).map_err(|error| {
        // Keeping track of the path costs time, so only a failure is read that way.
        let again = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
        let path = again.map_or_else(|error| error.path().to_string(), |_: T| String::new());
        refusal(&shorten(&path), &shorten(&error.to_string()))
    })
}

/// For conversions: reports an absent field in serde's own words.
pub fn required<T>(value: Option<T>, field: &str) -> Result<T, String> {
    value.ok_or_else(|| format!("missing field `{field}`"))
}

fn refusal(path: &str, problem: &str) -> ApiError {
    let parent = Some(path).filter(|path| !matches!(*path, "" | "." | "?"));
    let missing = problem.strip_prefix("missing field `").and_then(|rest| rest.split_once('`'));
    match (parent, missing) {
        (Some(parent), Some((field, _))) => {
            ApiError::invalid(format!("{parent}.{field}"), "is missing")
        }
        (None, Some((field, _))) => ApiError::invalid(field, "is missing"),
        (_, None) => {
            ApiError::invalid(parent.unwrap_or("body"), format!("is not valid: {problem}"))
        }
    }
}

fn shorten(text: &str) -> String {
    text.chars().take(QUOTE_LIMIT).collect()
}
