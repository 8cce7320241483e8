//! The arguments and the environment that make `claude` a bare model client.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::coder::model::{Error, Kind, Program, SetupError, http};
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

/// The commands that print or renew a login, and a cloud's names for the models.
const LOGIN_SETTINGS: [&str; 5] =
    ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "modelOverrides"];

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
#[serde(default)]
struct UserSettings {
    env: Map<String, Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// The route and the login that `claude` would take from the user's settings, were those not left out.
pub struct Settings {
    pub env: Environment,
    /// The variable that sends `claude` to a cloud, if one does.
    pub cloud: Option<&'static str>,
    /// Those of the [`LOGIN_SETTINGS`] that the user has.
    logins: Map<String, Value>,
}

impl Settings {
    pub fn read(program: &Program) -> Self {
        let mut env = program.env.clone();
        let chosen = env.setting(DIRECT_SDK_CONFIG_FOLDER).or(env.setting(CONFIG_FOLDER));
        // The CLI runs in another folder than the one that a relative path was meant for.
        let chosen = chosen.and_then(|folder| std::path::absolute(env.expand_home(folder)).ok());
        if let Some(folder) = &chosen {
            env.set(CONFIG_FOLDER, folder.to_string_lossy());
        }
        let user = UserSettings::read(chosen.or_else(|| Some(env.home()?.join(".claude"))));
        let users = || user.env.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
        for (name, value) in users().filter(|(name, _)| concerns_the_route(name)) {
            env.set(name, value);
        }
        let cloud = CLOUDS.into_iter().find(|name| env.setting(name).is_some_and(is_on));
        let mut logins = user.rest.clone();
        logins.retain(|name, value| LOGIN_SETTINGS.contains(&name.as_str()) && !value.is_null());
        // A helper or a cloud's library may need any of the variables.
        if cloud.is_some() || !logins.is_empty() {
            users().for_each(|(name, value)| env.set(name, value));
        }
        for name in OUTER_SESSION {
            env.remove(name);
        }
        Self { env, cloud, logins }
    }

    /// Makes a private folder for one process, and gives the flag that hands it the user's login
    /// settings, if there are any. They may hold a secret, so they go in a file of that folder.
    pub fn prepare_folder(&self, program: &Program) -> Result<(TempDir, Option<String>), Error> {
        let prepare = || {
            let folder = program.scratch.subfolder()?;
            if self.logins.is_empty() {
                return Ok((folder, None));
            }
            let path = folder.path().join("settings.json");
            std::fs::write(&path, serde_json::to_vec(&self.logins)?)?;
            Ok((folder, Some(format!("--settings={}", path.display()))))
        };
        prepare().map_err(|error| Error::new(Kind::Failed, SetupError::NoScratch(error)))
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

/// As the CLI reads a switch.
fn is_on(value: &str) -> bool {
    matches!(value.trim().to_lowercase().as_str(), "1" | "true" | "yes" | "on")
}

fn concerns_the_route(name: &str) -> bool {
    name.starts_with("ANTHROPIC_")
        || name.to_ascii_uppercase().ends_with("_PROXY")
        || matches!(name, "CLAUDE_CODE_OAUTH_TOKEN" | "NODE_EXTRA_CA_CERTS")
        || CLOUDS.contains(&name)
}
