//! What the user, and never the model, decides about the workers.

use std::num::{NonZeroU8, NonZeroU32};
use std::path::PathBuf;

use serde::Deserialize;
use ts_rs::TS;

use super::error::Error;
use crate::coder::task::Command;
use crate::process::Environment;

/// Each job is a CLI of some hundred megabytes, and they all share one rate limit.
const MAX_JOBS: NonZeroU8 = NonZeroU8::new(4).unwrap();
const TIMEOUT: NonZeroU32 = NonZeroU32::new(3600).unwrap();

#[derive(Debug, clap::Args, Deserialize, TS)]
#[ts(rename = "WorkerSettings")]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// Let the `code` policy run this command too, with any arguments, e.g. "cargo test" (repeatable)
    #[arg(long, value_name = "COMMAND")]
    #[ts(as = "Vec<String>")]
    pub(super) allow: Vec<Command>,
    /// How many jobs may run at once
    #[arg(long, value_name = "COUNT", default_value_t = MAX_JOBS)]
    pub(super) max_jobs: NonZeroU8,
    /// How long one job may run
    #[arg(long = "timeout", value_name = "SECONDS", default_value_t = TIMEOUT)]
    pub(super) timeout_seconds: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { allow: Vec::new(), max_jobs: MAX_JOBS, timeout_seconds: TIMEOUT }
    }
}

impl Settings {
    pub fn parse(json: &str) -> Result<Self, Error> {
        Ok(serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))?)
    }
}

/// Where claude-for-hermes keeps its state.
pub fn state_path(env: &Environment) -> PathBuf {
    let path = env.setting("CLAUDE_FOR_HERMES_STATE");
    env.expand_home(path.unwrap_or("~/.claude-for-hermes/state.json"))
}
