//! What we ask of the gateway for a session: the settings that it freezes, and its variables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hermes::profile::target::SYSTEM_PROMPT;
use crate::hermes::transport::Tools;
use crate::hermes::{Config, Target};

/// The only source whose sessions take MCP servers. Hermes asks before each of their edits.
pub const EDITOR: &str = "acp";
/// Keeps the profile's MCP servers out of a list of toolsets that names none of them.
const NO_MCP: &str = "no_mcp";
/// The toolsets that have a tool for reading. The companion blocks their other tools.
const READING: [&str; 4] = ["file", "skills", "todo", "web"];
/// The gateway refuses a session with another thinking level, where `chat` keeps the profile's.
const EFFORTS: [&str; 8] = ["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"];
/// Leaves room for the variables within the 256 KiB of `client_env`.
pub const INSTRUCTIONS_LIMIT: usize = 192 << 10;
/// The variables that the gateway takes from a client. It unsets those that are left out.
const TOOLCHAIN: &str = "PATH VIRTUAL_ENV GOPATH GOROOT CARGO_HOME RUSTUP_HOME JAVA_HOME";
const TOOLCHAIN_PREFIXES: [&str; 4] = ["CONDA_", "NODE_", "NVM_", "PYENV_"];
const SECRET_WORDS: [&str; 5] = ["AUTH", "KEY", "PASSWORD", "SECRET", "TOKEN"];
/// A Hermes that we start gives its commands a variable with this prefix under the rest of its name.
const FORCED: &str = "_HERMES_FORCE_";

/// The parameters of `session.create` that can never be changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frozen {
    pub source: String,
    /// An editor's session would otherwise get the profile's list for `acp`, and not for `cli`.
    pub toolsets: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub yolo: bool,
}

impl Frozen {
    /// What a session that was created with `had` lacks, in words for the user.
    pub fn missing_from(
        &self,
        had: &Self,
        tools: Tools,
        has_servers: bool,
    ) -> Option<&'static str> {
        // Without a list, a session has the profile's toolsets. They are read back like any others.
        let has_toolsets =
            had.toolsets == self.toolsets || had.toolsets.is_empty() && tools == Tools::All;
        let needs = [
            (has_toolsets, "the toolsets"),
            (!has_servers || had.source == EDITOR, "the MCP servers"),
            (had.max_turns == self.max_turns, "the turn limit"),
            (had.yolo == self.yolo, "`yolo`"),
        ];
        needs.into_iter().find_map(|(is_met, what)| (!is_met).then_some(what))
    }
}

/// The list to ask for, out of the toolsets that the profile allows.
pub fn toolsets(allowed: &[String], tools: Tools, config: &Config) -> Vec<String> {
    let is_wanted = |name: &&String| match tools {
        Tools::All => true,
        Tools::Reading => READING.contains(&name.as_str()),
        Tools::None => false,
    };
    let mut names: Vec<_> = allowed.iter().filter(is_wanted).cloned().collect();
    if !names.iter().any(|name| config.get("mcp_servers").get(name).is_some()) {
        names.push(NO_MCP.into());
    }
    names
}

pub fn known_effort(effort: Option<&str>) -> Option<&str> {
    effort.filter(|effort| EFFORTS.contains(effort))
}

/// The session's toolchain for its commands, and the text for its system prompt.
pub fn client_env<'a>(target: &'a Target, system: &'a str) -> BTreeMap<&'a str, &'a str> {
    let system = Some((SYSTEM_PROMPT, system)).filter(|_| !system.is_empty());
    let toolchain = target.env.iter().filter(|(name, _)| is_toolchain(name, &target.config));
    toolchain.chain(system).collect()
}

/// The task's own variables that [`client_env`] cannot carry. The companion gives them to commands.
pub fn task_variables(target: &Target) -> BTreeMap<&str, &str> {
    let is_tasks = |(name, value): &(&str, &str)| {
        target.host_env.get(name) != Some(value)
            && !is_toolchain(name, &target.config)
            && *name != "HERMES_HOME"
    };
    let own = target.env.iter().filter(is_tasks);
    own.map(|(name, value)| (name.strip_prefix(FORCED).unwrap_or(name), value)).collect()
}

fn is_toolchain(name: &str, config: &Config) -> bool {
    let passed = config.names("terminal.client_env_passthrough");
    let is_listed = TOOLCHAIN.split(' ').chain(passed).any(|listed| listed == name)
        || TOOLCHAIN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    is_listed && !SECRET_WORDS.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_toolsets_has_nothing_that_the_profile_lacks() {
        let config = Config::of_texts(&Ok("mcp_servers: {notes: {}}".into()), "");
        let cases = [
            ("file terminal", Tools::All, "file terminal no_mcp"),
            ("file notes", Tools::All, "file notes"),
            ("file notes terminal", Tools::Reading, "file no_mcp"),
            ("terminal", Tools::Reading, "no_mcp"),
            ("file todo", Tools::None, "no_mcp"),
        ];
        for (allowed, tools, expected) in cases {
            let allowed: Vec<_> = allowed.split(' ').map(Into::into).collect();
            assert_eq!(toolsets(&allowed, tools, &config).join(" "), expected);
        }
    }

    #[test]
    fn a_session_without_a_list_of_toolsets_goes_on_only_where_all_are_wanted() {
        let wanted = Frozen { toolsets: vec!["file".into()], ..Frozen::default() };
        let had = Frozen { source: "tool".into(), ..Frozen::default() };
        assert_eq!(wanted.missing_from(&had, Tools::All, false), None);
        assert_eq!(wanted.missing_from(&had, Tools::All, true), Some("the MCP servers"));
        assert_eq!(wanted.missing_from(&had, Tools::Reading, false), Some("the toolsets"));
    }
}
