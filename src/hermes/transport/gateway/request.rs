//! What we ask of the gateway when it creates a session, and whether a session is what we asked.
//!
//! All but the model and the MCP servers is frozen from then on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::events::or_default;
use super::reader::Receipt;
use crate::hermes::profile::keys;
use crate::hermes::profile::target::SYSTEM_PROMPT;
use crate::hermes::transport::{Setup, Tools};
use crate::hermes::{Error, Target};

/// The only source that takes MCP servers. Hermes asks before each edit of such a session.
const EDITOR: &str = "acp";
/// A session of this source is kept out of the user's lists.
const INTEGRATION: &str = "tool";
/// Keeps the user's MCP servers out of a list of toolsets.
const NO_MCP: &str = "no_mcp";
/// The toolset that touches nothing. A list must name one: the gateway also reports an empty list
/// when it fails to work the list out.
const HARMLESS: &str = "todo";
const FILES: &str = "file";
/// Leaves room for the variables within the 256 KiB of `client_env`.
pub const INSTRUCTIONS_LIMIT: usize = 192 << 10;
/// The variables that the gateway takes from a client. It unsets those that are left out.
const TOOLCHAIN: &str = "PATH VIRTUAL_ENV GOPATH GOROOT CARGO_HOME RUSTUP_HOME JAVA_HOME";
const TOOLCHAIN_PREFIXES: [&str; 4] = ["CONDA_", "NODE_", "NVM_", "PYENV_"];
const SECRET_WORDS: [&str; 5] = ["AUTH", "KEY", "PASSWORD", "SECRET", "TOKEN"];

/// The result of `runtime.describe`.
#[derive(Debug, Deserialize)]
pub struct Runtime {
    capabilities: Vec<String>,
    session_create: Creation,
}

#[derive(Debug, Deserialize)]
struct Creation {
    sources: Vec<String>,
    parameters: Vec<String>,
}

/// The parameters of `session.create` that can never be changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frozen {
    source: String,
    cwd: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolsets: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_turns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    yolo: bool,
}

/// A session as `session.create` and `session.resume` show it.
#[derive(Debug, Deserialize)]
pub struct Snapshot {
    pub session_id: String,
    pub info: Info,
    pub revision: u64,
    pub execution_generation: u64,
    /// The turns that have not ended.
    #[serde(default)]
    pub pending: Vec<Receipt>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub model: Option<String>,
    /// Those that were asked for, and those that the gateway has added.
    #[serde(deserialize_with = "or_default")]
    enabled_toolsets: Vec<String>,
    /// A session of another client may have values that we would never send.
    launch_request: serde_json::Value,
    edit_approval_policy: Option<String>,
}

impl Runtime {
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|has| has == capability)
    }

    pub fn takes(&self, parameter: &str) -> bool {
        self.session_create.parameters.iter().any(|listed| listed == parameter)
    }

    pub fn require(&self, parameter: &str) -> Result<(), Error> {
        let need = || format!("this Hermes's gateway does not take `{parameter}` for a session");
        self.takes(parameter).then_some(()).ok_or_else(|| Error::unavailable(need(), UPDATE))
    }

    fn has_source(&self, source: &str) -> bool {
        self.session_create.sources.iter().any(|listed| listed == source)
    }
}

pub const UPDATE: &str = "run `hermes update`, and then `hermes gateway restart`";

impl Frozen {
    /// What the session needs. Each setting that this gateway cannot take is told to `warn`.
    pub fn wanted(
        setup: &Setup,
        runtime: &Runtime,
        has_servers: bool,
        mut warn: impl FnMut(String),
    ) -> Result<Self, Error> {
        let Target { settings, config, .. } = &setup.target;
        let reading: &[_] = match setup.tools {
            Tools::Reading if setup.bridge.is_some() => &[FILES, "skills", "web"],
            Tools::Reading => &[FILES],
            Tools::All | Tools::None => &[],
        };
        let chosen = reading.iter().copied().filter(|name| keys::is_chosen(config, name));
        let toolsets = chosen.chain([HARMLESS, NO_MCP]).map(Into::into).collect();
        let toolsets = (setup.tools != Tools::All).then_some(toolsets);
        let is_editor = has_servers || setup.tools == Tools::Reading && runtime.has_source(EDITOR);
        let needed = [("cwd", true), ("toolsets", toolsets.is_some()), ("editor", has_servers)];
        for (parameter, _) in needed.iter().filter(|(_, is_needed)| *is_needed) {
            runtime.require(parameter)?;
        }
        let mut takes = |parameter: &str| {
            let is_taken = runtime.takes(parameter);
            if !is_taken {
                warn(format!(
                    "this Hermes's gateway takes no `{parameter}`, so the profile's holds"
                ));
            }
            is_taken
        };
        Ok(Self {
            source: if is_editor { EDITOR } else { INTEGRATION }.into(),
            cwd: setup.target.folder(),
            max_turns: takes("max_turns").then_some(settings.max_turns),
            reasoning: setup.effort.clone().filter(|_| takes("reasoning")),
            yolo: settings.yolo && toolsets.is_none() && takes("yolo"),
            toolsets,
        })
    }

    pub fn is_editor(&self) -> bool {
        self.source == EDITOR
    }

    /// The same without the file tools, if it has them.
    pub fn without_files(&self) -> Option<Self> {
        let mut narrower = self.clone();
        narrower.toolsets.as_mut()?.retain(|name| name != FILES);
        (narrower != *self).then_some(narrower)
    }
}

impl Info {
    pub fn frozen(&self) -> Option<Frozen> {
        Frozen::deserialize(&self.launch_request).ok()
    }

    pub fn provider(&self) -> Option<&str> {
        self.launch_request.get("provider")?.as_str()
    }

    /// How the names of an MCP server's tools begin, if the gateway has connected to it.
    pub fn tool_prefix(&self, server: &str) -> Option<String> {
        let name = format!("editor_{}_", plain_name(server));
        self.enabled_toolsets.iter().find_map(|toolset| {
            let tag = toolset.strip_prefix("mcp-")?.strip_prefix(&name)?;
            let is_tag = tag.len() == 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_tag.then(|| format!("mcp__{name}{tag}__"))
        })
    }

    /// Whether the session has tools that write files, and would use them without asking us.
    pub fn edits_unasked(&self) -> bool {
        self.enabled_toolsets.iter().any(|name| name == FILES)
            && self.edit_approval_policy.as_deref() != Some("ask")
    }

    /// Why the session could do more than read, if nothing but its toolsets held it back.
    pub fn beyond_reading(&self, asked: &Frozen) -> Option<String> {
        let is_asked = |name: &&String| {
            name.starts_with("mcp-editor_") || asked.toolsets.iter().flatten().any(|a| a == *name)
        };
        if let Some(added) = self.enabled_toolsets.iter().find(|name| !is_asked(name)) {
            Some(format!("Hermes's gateway adds the toolset \"{added}\" to every session"))
        } else if self.enabled_toolsets.is_empty() {
            Some("Hermes's gateway does not say which toolsets the session has".into())
        } else {
            self.edits_unasked().then(|| "Hermes's gateway would edit files without asking".into())
        }
    }
}

/// A name as it stands in the name of a tool.
fn plain_name(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

/// The host's toolchain for this session's commands, and the text for its system prompt.
pub fn client_env<'a>(target: &'a Target, system: &'a str) -> BTreeMap<&'a str, &'a str> {
    let passed = target.config.names("terminal.client_env_passthrough");
    let travels = |name: &str| {
        let is_listed = TOOLCHAIN.split(' ').chain(passed.iter().copied()).any(|each| each == name)
            || TOOLCHAIN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        is_listed && !SECRET_WORDS.iter().any(|word| name.contains(word))
    };
    let system = Some((SYSTEM_PROMPT, system)).filter(|_| !system.is_empty());
    target.host_env.iter().filter(|(name, _)| travels(name)).chain(system).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn info(toolsets: &[&str], policy: Option<&str>) -> Info {
        let info = json!({ "enabled_toolsets": toolsets, "edit_approval_policy": policy });
        Info::deserialize(info).unwrap()
    }

    #[test]
    fn a_session_only_reads_if_the_gateway_added_nothing_and_asks_before_edits() {
        let toolsets = Some([FILES, HARMLESS, NO_MCP].map(Into::into).into());
        let asked = Frozen { toolsets, ..Frozen::default() };
        let cases: [(&[&str], _, _); 6] = [
            (&["file", "todo", "mcp-editor_fusion_0123abcd"], Some("ask"), None),
            (&["todo"], None, None),
            (&["file", "todo"], None, Some("without asking")),
            (&["file", "todo"], Some("session"), Some("without asking")),
            (&["todo", "spotify"], Some("ask"), Some("\"spotify\"")),
            (&[], Some("ask"), Some("does not say")),
        ];
        for (toolsets, policy, expected) in cases {
            let reason = info(toolsets, policy).beyond_reading(&asked);
            assert_eq!(reason.is_some(), expected.is_some(), "{toolsets:?}");
            assert!(reason.unwrap_or_default().contains(expected.unwrap_or_default()));
        }
    }

    #[test]
    fn a_server_is_not_mistaken_for_one_whose_name_begins_alike() {
        let info = info(&["mcp-editor_fusion_docs_0123abcd", "mcp-fusion"], None);
        assert_eq!(info.tool_prefix("fusion"), None);
        assert_eq!(info.tool_prefix("fusion-docs").unwrap(), "mcp__editor_fusion_docs_0123abcd__");
    }
}
