//! The gateway's own account of itself and of a session.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::events::or_default;
use super::reader::Receipt;

/// How the names of the toolsets begin that hold the MCP servers of one session.
pub const SERVER_TOOLSETS: &str = "mcp-editor_";

/// The result of `runtime.describe`.
#[derive(Debug, Deserialize)]
pub struct Runtime {
    /// It changes when the gateway restarts.
    pub instance_id: String,
    capabilities: Vec<String>,
    session_create: Creation,
}

#[derive(Debug, Deserialize)]
struct Creation {
    sources: Vec<String>,
    parameters: Vec<String>,
}

/// A session as `session.create` and `session.resume` show it.
#[derive(Debug, Deserialize)]
pub struct Snapshot {
    pub session_id: String,
    /// The id of its rows in the store, which compression may change.
    pub stored_session_id: Option<String>,
    pub subscription_id: String,
    pub info: Info,
    pub revision: u64,
    pub execution_generation: u64,
    /// The turns that have not ended.
    #[serde(default)]
    pub pending: Vec<Receipt>,
    /// The questions and requests for approval that the running turn waits on.
    #[serde(default)]
    pub prompts: Vec<Value>,
    #[serde(flatten)]
    pub position: Position,
}

/// A place in a session's events, from which a client can catch up.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Position {
    /// Events are numbered anew in each epoch.
    pub replay_epoch: Option<String>,
    pub last_sequence: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub model: Option<String>,
    pub provider: Option<String>,
    pub reasoning_effort: Option<String>,
    /// Whose loop runs the tools.
    pub api_mode: Option<String>,
    pub cwd: Option<PathBuf>,
    pub title: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub yolo: bool,
    /// No agent is built, so the model is the one that the next turn starts with. An agent names
    /// the model in its provider's spelling, or the fallback that it has moved to.
    #[serde(deserialize_with = "or_default")]
    pub lazy: bool,
    /// It is also empty where the gateway has failed to work the list out.
    #[serde(deserialize_with = "or_default")]
    pub enabled_toolsets: Vec<String>,
    /// The parameters of `session.create`. Another client may have sent any.
    pub launch_request: Value,
}

impl Runtime {
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|has| has == capability)
    }

    pub fn takes(&self, parameter: &str) -> bool {
        self.session_create.parameters.iter().any(|listed| listed == parameter)
    }

    pub fn has_source(&self, source: &str) -> bool {
        self.session_create.sources.iter().any(|listed| listed == source)
    }
}

impl Info {
    /// Whether the session takes MCP servers, which only an editor's does.
    pub fn is_editor(&self) -> bool {
        self.launch_request["source"] == super::request::EDITOR
    }

    /// How the names of an MCP server's tools begin, if the gateway has connected to it.
    pub fn tool_prefix(&self, server: &str) -> Option<String> {
        let name = server.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        self.enabled_toolsets.iter().find_map(|toolset| {
            let tag =
                toolset.strip_prefix(SERVER_TOOLSETS)?.strip_prefix(&name)?.strip_prefix('_')?;
            let is_tag = tag.len() == 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_tag.then(|| format!("mcp__editor_{name}_{tag}__"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_not_mistaken_for_one_whose_name_begins_alike() {
        let toolsets = ["mcp-editor_fusion_docs_0123abcd", "mcp-fusion"];
        let info = Info { enabled_toolsets: toolsets.map(Into::into).into(), ..Info::default() };
        assert_eq!(info.tool_prefix("fusion"), None);
        assert_eq!(info.tool_prefix("fusion-docs").unwrap(), "mcp__editor_fusion_docs_0123abcd__");
    }
}
