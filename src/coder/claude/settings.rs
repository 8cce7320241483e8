//! The arguments and the environment that make `claude` a bare model client.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::coder::model::{SetupError, http};
use crate::process::Environment;

#[rustfmt::skip]
pub const ARGUMENTS: &[&str] = &[
    "--print", "--verbose", "--include-partial-messages",
    "--input-format=stream-json", "--output-format=stream-json",
    "--tools", "", "--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands",
    "--permission-mode=dontAsk", "--max-turns=1", "--no-session-persistence",
    "--thinking-display=summarized",
];

const VARIABLES: [(&str, &str); 10] = [
    ("CLAUDE_AGENT_SDK_MCP_NO_PREFIX", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH", "1000000"),
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
    ("CLAUDE_CODE_TOTAL_TOKENS_REMINDER", "off"),
    ("DISABLE_AUTO_COMPACT", "1"),
    ("DISABLE_COMPACT", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
];

/// With any of these, `claude` talks to a cloud's API and ignores its base URL.
const CLOUDS: [&str; 6] = [
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

/// The part of the user's `settings.json` that says how the provider is reached.
#[derive(Default, Deserialize)]
#[serde(default)]
struct UserSettings {
    env: Map<String, Value>,
}

/// The user's environment, with the route to the provider that `claude` would take from the
/// user's settings file, were that not switched off.
pub fn users_environment(mut env: Environment) -> Result<Environment, SetupError> {
    let folder = env.setting("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(env.home()?.join(".claude")));
    let text = folder.and_then(|folder| std::fs::read_to_string(folder.join("settings.json")).ok());
    let text = text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}');
    let settings: UserSettings = serde_json::from_str(text).unwrap_or_default();
    for (name, value) in &settings.env {
        if let Some(value) = value.as_str().filter(|_| concerns_the_route(name)) {
            env.set(name, value);
        }
    }
    let is_on =
        |name: &&str| env.setting(name).is_some_and(|value| !matches!(value, "0" | "false"));
    match CLOUDS.into_iter().find(is_on) {
        Some(name) => Err(SetupError::Unrelayed(name)),
        None => Ok(env),
    }
}

pub fn process_environment(mut env: Environment) -> Environment {
    for (name, value) in VARIABLES {
        env.set(name, value);
    }
    http::exempt_loopback(&mut env);
    env
}

fn concerns_the_route(name: &str) -> bool {
    name.starts_with("ANTHROPIC_")
        || name.to_ascii_uppercase().ends_with("_PROXY")
        || matches!(name, "CLAUDE_CODE_OAUTH_TOKEN" | "NODE_EXTRA_CA_CERTS")
        || CLOUDS.contains(&name)
}
