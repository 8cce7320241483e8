//! The arguments and the environment that make `claude` a bare model client.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::coder::model::{Program, SetupError, http};
use crate::process::Environment;

/// Leaves out the settings of the user and of the project, with their hooks and permissions.
pub const NO_SETTINGS: [&str; 2] = ["--setting-sources", ""];

#[rustfmt::skip]
pub const ARGUMENTS: &[&str] = &[
    "--print", "--verbose", "--include-partial-messages",
    "--input-format=stream-json", "--output-format=stream-json",
    "--tools", "", "--strict-mcp-config", "--disable-slash-commands",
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

/// What a session of Claude Code tells the commands that it runs. A `claude` of ours is no part of
/// that session, even if it started the shim.
const OUTER_SESSION: [&str; 5] = [
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
];

const CONFIG_FOLDER: &str = "CLAUDE_CONFIG_DIR";
/// Where the users of the DirectSDK plugin name the folder of a second login.
const DIRECT_SDK_CONFIG_FOLDER: &str = "CLAUDE_SUBSCRIPTION_DIRECTSDK_CONFIG_DIR";

/// The part of the user's `settings.json` that says how the provider is reached.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UserSettings {
    env: Map<String, Value>,
    /// A command that prints a key.
    api_key_helper: Option<String>,
}

/// The route and the login that `claude` would take from the user's settings, were those not left out.
pub struct Settings {
    pub env: Environment,
    /// Names a file with the user's key helper, if there is one.
    pub flag: Option<String>,
}

impl Settings {
    pub fn read(program: &Program) -> Result<Self, SetupError> {
        let mut env = program.env.clone();
        let chosen = env.setting(DIRECT_SDK_CONFIG_FOLDER).or(env.setting(CONFIG_FOLDER));
        // The CLI runs in another folder than the one that a relative path was meant for.
        let chosen = chosen.and_then(|folder| std::path::absolute(env.expand_home(folder)).ok());
        if let Some(folder) = &chosen {
            env.set(CONFIG_FOLDER, folder.to_string_lossy());
        }
        let user = UserSettings::read(chosen.or_else(|| Some(env.home()?.join(".claude"))));
        // A helper may need any of the variables.
        let is_needed = |name: &str| user.api_key_helper.is_some() || concerns_the_route(name);
        for (name, value) in &user.env {
            if let Some(value) = value.as_str().filter(|_| is_needed(name)) {
                env.set(name, value);
            }
        }
        for name in OUTER_SESSION {
            env.remove(name);
        }
        let is_on = |name: &&str| env.setting(name).is_some_and(|it| !matches!(it, "0" | "false"));
        if let Some(name) = CLOUDS.into_iter().find(is_on) {
            return Err(SetupError::Unrelayed(name));
        }
        let flag = user.api_key_helper.map(|helper| helper_flag(&helper, program.scratch()));
        Ok(Self { env, flag: flag.transpose().map_err(SetupError::NoScratch)? })
    }

    /// The environment of a process that answers a prompt.
    pub fn process_environment(&self) -> Environment {
        let mut env = self.env.clone();
        for (name, value) in VARIABLES {
            env.set(name, value);
        }
        http::exempt_loopback(&mut env);
        env
    }
}

impl UserSettings {
    /// Like the CLI, it passes over a file that cannot be read.
    fn read(folder: Option<PathBuf>) -> Self {
        let text = folder.and_then(|it| std::fs::read_to_string(it.join("settings.json")).ok());
        let text = text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}');
        serde_json::from_str(text).unwrap_or_default()
    }
}

/// The command may hold a secret, so it goes in the private folder and not on the command line.
fn helper_flag(helper: &str, private_folder: &Path) -> std::io::Result<String> {
    let path = private_folder.join("settings.json");
    std::fs::write(&path, json!({ "apiKeyHelper": helper }).to_string())?;
    Ok(format!("--settings={}", path.display()))
}

fn concerns_the_route(name: &str) -> bool {
    name.starts_with("ANTHROPIC_")
        || name.to_ascii_uppercase().ends_with("_PROXY")
        || matches!(name, "CLAUDE_CODE_OAUTH_TOKEN" | "NODE_EXTRA_CA_CERTS")
        || CLOUDS.contains(&name)
}
