//! An MCP server that Hermes is to connect to for one session.

use std::collections::BTreeMap;

use serde_json::{Value, json};

#[derive(Clone, Hash)]
pub struct McpServer {
    pub name: String,
    pub reach: Reach,
}

#[derive(Clone, Hash)]
pub enum Reach {
    Command { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Url { url: String, is_sse: bool, headers: BTreeMap<String, String> },
}

impl McpServer {
    /// The server as the Agent Client Protocol describes one. A gateway takes the same form.
    pub(super) fn to_json(&self) -> Value {
        let pairs = |pairs: &BTreeMap<String, String>| -> Value {
            pairs.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
        };
        match &self.reach {
            Reach::Command { command, args, env } => {
                json!({ "name": self.name, "command": command, "args": args, "env": pairs(env) })
            }
            Reach::Url { url, is_sse, headers } => {
                let kind = if *is_sse { "sse" } else { "http" };
                json!({ "type": kind, "name": self.name, "url": url, "headers": pairs(headers) })
            }
        }
    }
}
