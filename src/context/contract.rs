//! Version 1 of the headers: their names, their values, and the JSON that carries those.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::surrogates::mend_surrogates;

/// The status of a repository without changes.
pub const CLEAN: &str = "(clean)";

pub const VERSION: &str = "x-hermes-context-version";
pub const ENVIRONMENT: &str = "x-hermes-environment";
pub const SCRATCHPAD: &str = "x-hermes-scratchpad";
pub const CONTEXT_MANAGEMENT: &str = "x-hermes-context-management";
pub const GIT_STATUS: &str = "x-hermes-git-status";

/// Other reporters send up to 12 kB of status, and commit subjects of any length.
const VALUE_LIMIT: usize = 32 << 10;

/// All that a request's headers say.
#[derive(Debug, Default, PartialEq)]
pub struct Context {
    pub(super) environment: Option<EnvironmentFacts>,
    pub(super) scratchpad: Option<Scratchpad>,
    /// Whether the client summarises a long conversation.
    pub(super) is_managed: bool,
    pub(super) git: Option<GitStatus>,
}

/// The value of [`ENVIRONMENT`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentFacts {
    pub agent: Option<String>,
    pub cwd: String,
    pub is_git_repo: Option<bool>,
    pub platform: Option<String>,
    pub shell: Option<String>,
    pub os_version: Option<String>,
    /// Sorted, so that the prompt does not depend on the order in which they were sent.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Value>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Scratchpad {
    pub path: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitStatus {
    pub branch: String,
    pub main_branch: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub status: String,
    #[serde(default)]
    pub status_truncated: bool,
    #[serde(default)]
    pub recent_commits: String,
}

/// Something wrong with a header. It never quotes the value, which names the user's files.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("{VERSION} is not 1; the headers are read as version 1")]
    UnknownVersion,
    #[error("{0} is not what version 1 of the contract describes; its block is left out")]
    Malformed(&'static str),
    #[error("{0} is longer than {VALUE_LIMIT} bytes; its block is left out")]
    TooLong(&'static str),
}

impl Context {
    /// Reads the headers that `lookup` finds by their lower-case names.
    pub fn decode<'a>(lookup: impl Fn(&str) -> Option<&'a [u8]>) -> (Self, Vec<Warning>) {
        let mut reader = Reader { lookup, warnings: Vec::new() };
        if (reader.lookup)(VERSION).is_some_and(|version| version.trim_ascii() != b"1") {
            reader.warnings.push(Warning::UnknownVersion);
        }
        let context = Self {
            environment: reader.read(ENVIRONMENT, parse_object),
            scratchpad: reader.read(SCRATCHPAD, parse_object),
            is_managed: reader
                .read(CONTEXT_MANAGEMENT, |flag| flag.to_ascii_lowercase().parse().ok())
                .unwrap_or(false),
            git: reader.read(GIT_STATUS, parse_object),
        };
        (context, reader.warnings)
    }
}

struct Reader<F> {
    lookup: F,
    warnings: Vec<Warning>,
}

impl<'a, F: Fn(&str) -> Option<&'a [u8]>> Reader<F> {
    fn read<T>(&mut self, name: &'static str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let value = (self.lookup)(name)?;
        let parsed = if value.len() > VALUE_LIMIT {
            Err(Warning::TooLong(name))
        } else {
            parse(String::from_utf8_lossy(value).trim()).ok_or(Warning::Malformed(name))
        };
        parsed.map_err(|warning| self.warnings.push(warning)).ok()
    }
}

fn parse_object<T: DeserializeOwned>(json: &str) -> Option<T> {
    // serde would also fill a struct from an array.
    json.starts_with('{').then_some(())?;
    parse_json(json).ok()
}

/// Reads JSON as JavaScript writes it: text cut in the middle of an emoji keeps half of it, which
/// becomes U+FFFD here.
pub fn parse_json<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&mend_surrogates(json)))
}

/// JSON of printable ASCII, which every HTTP stack passes on unchanged.
pub fn encode(value: &impl Serialize) -> String {
    escaped_json(value, |character| !matches!(character, ' '..='~'))
}

/// JSON in which the characters that `is_unsafe` picks are written as `\uXXXX`.
pub fn escaped_json(value: &impl Serialize, is_unsafe: impl Fn(char) -> bool) -> String {
    let json = serde_json::to_string(value).expect("every key is a string");
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_unsafe(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(escaped, "\\u{unit:04x}").expect("a string can grow");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The longest beginning of `text` that [`encode`] fits into `bytes`, quotes aside.
pub fn fit(text: &str, bytes: usize) -> &str {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(_, character)| {
        used += match character {
            '"' | '\\' | '\n' => 2,
            ' '..='~' => 1,
            _ => 6 * character.len_utf16(),
        };
        used > bytes
    });
    overflow.map_or(text, |(index, _)| &text[..index])
}
