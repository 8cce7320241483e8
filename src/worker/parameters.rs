//! The arguments of the tools. The comments on their fields are what the model reads.
//!
//! Models send `null` or `""` for what they mean to leave out, so both count as absent. An unknown
//! name is refused: a misspelt `readonly` must not give a job that writes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rmcp::schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use ts_rs::TS;

use super::error::Error;
use crate::coder::task::Policy;
use crate::process::Environment;

const PROMPT_LIMIT: usize = 1 << 20;
const MODEL_LIMIT: usize = 200;
const TURN_LIMIT: u32 = 99;
const ROOT: &str = "CLAUDE_FOR_HERMES_PROJECT_ROOT";

#[derive(Debug, Deserialize, JsonSchema, TS)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
#[ts(rename = "DelegateArguments")]
pub struct Delegate {
    /// What to do and how to tell that it is done. The worker sees nothing of this conversation.
    #[serde(deserialize_with = "prompt")]
    pub task: String,
    /// The project's folder. By default, the folder that this server runs in.
    #[serde(default)]
    #[ts(as = "Option<String>", optional)]
    pub work_dir: String,
    /// `code` reads, edits and runs a few commands, such as tests. `review` only reads.
    #[serde(default = "code")]
    #[schemars(with = "String", extend("enum" = ["code", "review"]))]
    #[ts(as = "Option<Policy>", optional, inline)]
    pub policy: Policy,
    /// Use the `review` policy, whatever `policy` says.
    #[serde(default)]
    #[ts(as = "Option<bool>", optional)]
    pub readonly: bool,
    /// Work in a new Git worktree of the last commit, and commit to a new branch. Use it for jobs that run side by side.
    #[serde(default)]
    #[ts(as = "Option<bool>", optional)]
    pub worktree: bool,
    #[serde(default)]
    #[ts(as = "Option<String>", optional)]
    pub model: Model,
    #[serde(default)]
    #[ts(as = "Option<u32>", optional)]
    pub max_turns: Turns,
    #[serde(default)]
    #[ts(as = "Option<bool>", optional)]
    pub background: Background,
}

#[derive(Debug, Deserialize, JsonSchema, TS)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
#[ts(rename = "ContinueArguments")]
pub struct Continue {
    /// The `session_id` of an earlier result.
    pub session_id: String,
    /// What to do next.
    #[serde(deserialize_with = "prompt")]
    pub prompt: String,
    /// Ignored: a session stays in its folder.
    #[serde(default, rename = "work_dir")]
    #[ts(skip)]
    _work_dir: String,
    #[serde(default)]
    #[ts(as = "Option<String>", optional)]
    pub model: Model,
    #[serde(default)]
    #[ts(as = "Option<u32>", optional)]
    pub max_turns: Turns,
    #[serde(default)]
    #[ts(as = "Option<bool>", optional)]
    pub background: Background,
}

#[derive(Debug, Deserialize, JsonSchema, TS)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
#[ts(rename = "ReviewArguments")]
pub struct Review {
    /// The project's folder.
    pub work_dir: String,
    /// What to look at, or to look for.
    #[serde(default = "current_changes", deserialize_with = "prompt")]
    #[ts(as = "Option<String>", optional)]
    pub scope: String,
    #[serde(default)]
    #[ts(as = "Option<String>", optional)]
    pub model: Model,
    #[serde(default)]
    #[ts(as = "Option<u32>", optional)]
    pub max_turns: Turns,
    #[serde(default)]
    #[ts(as = "Option<bool>", optional)]
    pub background: Background,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub struct Status {
    /// The job to show in full. Leave it out for the list.
    #[serde(default)]
    pub job_id: String,
}

#[derive(Debug, Deserialize, JsonSchema, TS)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
#[ts(rename = "JobArguments")]
pub struct Cancel {
    /// The job to stop.
    pub job_id: String,
}

#[derive(Debug, Deserialize, JsonSchema, TS)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
#[ts(rename = "WaitArguments")]
pub struct Wait {
    /// The job to wait for.
    pub job_id: String,
    /// Return after this long, even if the job is still running. By default, wait for its end.
    #[serde(default, deserialize_with = "seconds")]
    #[schemars(with = "f64", range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(as = "Option<f64>", optional)]
    pub timeout_seconds: Option<Duration>,
}

/// A model's name or alias. By default, that of the session or else the CLI's own.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars", inline)]
pub struct Model(
    #[serde(deserialize_with = "model")]
    #[schemars(with = "String")]
    pub Option<String>,
);

/// How many rounds of tool use the worker gets.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars", inline)]
pub struct Turns(
    #[serde(deserialize_with = "turns")]
    #[schemars(range(min = 1, max = TURN_LIMIT))]
    pub u32,
);

/// Return a `job_id` at once, instead of waiting for the result.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars", inline)]
pub struct Background(pub bool);

impl Default for Turns {
    fn default() -> Self {
        Self(10)
    }
}

fn code() -> Policy {
    Policy::Code
}

fn current_changes() -> String {
    "current changes".into()
}

pub fn parse<T: DeserializeOwned>(mut arguments: Map<String, Value>) -> Result<T, Error> {
    arguments.retain(|_, it| !it.is_null() && it.as_str().is_none_or(|it| !it.trim().is_empty()));
    Ok(serde_path_to_error::deserialize(Value::Object(arguments))?)
}

fn prompt<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    let problem = || format!("longer than {PROMPT_LIMIT} bytes; put it in a file and name that");
    let text = Some(String::deserialize(value)?).filter(|text| text.len() <= PROMPT_LIMIT);
    text.ok_or_else(|| D::Error::custom(problem()))
}

fn model<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(value)?.trim().to_owned();
    if name.len() > MODEL_LIMIT || name.starts_with('-') || name.contains(char::is_control) {
        return Err(D::Error::custom("expected the name or alias of a model"));
    }
    Ok(Some(name))
}

fn turns<'de, D: Deserializer<'de>>(value: D) -> Result<u32, D::Error> {
    // JSON does not tell 5 from 5.0.
    let asked = Value::deserialize(value)?.as_f64();
    (1..=TURN_LIMIT)
        .find(|turns| asked == Some(f64::from(*turns)))
        .ok_or_else(|| D::Error::custom(format!("expected a whole number from 1 to {TURN_LIMIT}")))
}

fn seconds<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    let time = Duration::try_from_secs_f64(f64::deserialize(value)?);
    time.map(Some).map_err(|_| D::Error::custom("expected a number of seconds"))
}

/// The real path of a folder that a job may work in. An empty path is the server's own folder.
pub fn work_dir(path: &Path, env: &Environment) -> Result<PathBuf, Error> {
    let refuse = |problem: &str| Error::WorkDir(path.to_owned(), problem.to_owned());
    let folder = real_folder(path)
        .ok_or_else(|| refuse("is not a folder; give the absolute path of one that exists"))?;
    if let Some(root) = env.setting(ROOT)
        && !real_folder(&env.expand_home(root)).is_some_and(|root| folder.starts_with(root))
    {
        return Err(refuse(&format!("is outside {ROOT}; choose a folder in \"{root}\"")));
    }
    Ok(folder)
}

/// The path without links, if it is a folder.
pub fn real_folder(path: &Path) -> Option<PathBuf> {
    let real = Path::new(".").join(path).canonicalize().ok().filter(|real| real.is_dir())?;
    // Few programs on Windows can work in a path of the verbatim form.
    let real = real.to_str()?;
    let real = real.strip_prefix(r"\\?\").filter(|rest| !rest.starts_with("UNC")).unwrap_or(real);
    Some(real.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn delegate(arguments: Value) -> Result<Delegate, Error> {
        parse(serde_json::from_value(arguments).unwrap())
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_task_is_kept_exactly_unless_it_is_blank(task in "\\s{0,2}(?s:.){0,3}") {
            let parsed = delegate(json!({ "task": task, "model": null, "policy": "" })).ok();
            let expected = Some(task).filter(|task| !task.trim().is_empty());
            prop_assert_eq!(parsed.map(|it| it.task), expected);
        }

        #[test]
        fn only_whole_turns_from_1_to_99_are_accepted(halves in -10..220_i32) {
            let parsed = delegate(json!({ "task": "a", "max_turns": f64::from(halves) / 2.0 }));
            let expected = (halves % 2 == 0 && (2..=198).contains(&halves)).then_some(halves / 2);
            prop_assert_eq!(parsed.ok().map(|it| it.max_turns.0.cast_signed()), expected);
        }
    }
}
