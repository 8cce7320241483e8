//! What a user may choose about the reporter.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::contract::encode;

/// The share of the headers' room that `extraEnvironment` may take.
const EXTRA_LIMIT: usize = 1024;

#[derive(Debug, Deserialize, ts_rs::TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(rename = "ContextSettings")]
#[expect(clippy::struct_excessive_bools, reason = "one switch for each header")]
pub struct Options {
    /// Each of these four sends its header, and is on by default.
    pub(super) environment: bool,
    pub(super) scratchpad: bool,
    pub(super) context_management: bool,
    pub(super) git_status: bool,
    /// Report only to models whose id contains this, in any letter case. Default `claude`; empty
    /// for all.
    pub(super) model_filter: String,
    /// The folder, inside the temporary one, that holds the scratchpads. Default `claude`.
    pub(super) scratchpad_dir_name: String,
    /// How long git may take. Default 5000.
    pub(super) git_timeout_ms: NonZeroU32,
    /// More facts for the environment header.
    #[ts(type = "Record<string, string>")]
    pub(super) extra_environment: BTreeMap<String, Value>,
    /// Has no effect. It lets a configuration written for the opencode-hermes plugin load.
    #[ts(type = "string")]
    tool_search_delivery: IgnoredAny,
}

#[derive(Debug, thiserror::Error)]
pub enum OptionsError {
    #[error("correct the context option {0}")]
    Malformed(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error("`scratchpadDirName` is {0:?}; give the name of one folder, or set CLAUDE_CODE_TMPDIR")]
    NotAName(String),
    #[error("`extraEnvironment` takes {0} bytes as a header; shorten it to {EXTRA_LIMIT}")]
    TooMuchExtra(usize),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            environment: true,
            scratchpad: true,
            context_management: true,
            git_status: true,
            model_filter: "claude".into(),
            scratchpad_dir_name: "claude".into(),
            git_timeout_ms: const { NonZeroU32::new(5000).unwrap() },
            extra_environment: BTreeMap::new(),
            tool_search_delivery: IgnoredAny,
        }
    }
}

impl Options {
    pub fn parse(mut options: Value) -> Result<Self, OptionsError> {
        if let Some(options) = options.as_object_mut() {
            options.retain(|_, value| !value.is_null());
        }
        let mut options: Self = serde_path_to_error::deserialize(options)?;
        options.model_filter = options.model_filter.trim().to_lowercase();
        let name = &options.scratchpad_dir_name;
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(OptionsError::NotAName(options.scratchpad_dir_name));
        }
        match encode(&options.extra_environment).len() {
            ..=EXTRA_LIMIT => Ok(options),
            size => Err(OptionsError::TooMuchExtra(size)),
        }
    }
}
