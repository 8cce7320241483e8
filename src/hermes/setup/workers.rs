//! The entry of `config.yaml` that registers `fusion-hermes mcp`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config_edit::{Entry, Member};

const NAME: &str = "workers";
/// Where [`entry`] stands.
pub const PATH: &str = "mcp_servers.workers";
/// Just above the hour that a delegated job may take. Hermes would give up after minutes.
const TIMEOUT_SECONDS: u32 = 3660;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    command: PathBuf,
    args: (PathBuf, String),
    timeout: u32,
}

pub fn entry(server: Value) -> Entry {
    Entry { path: &["mcp_servers"], member: Member::Pair(NAME, server) }
}

pub fn server([command, script]: [PathBuf; 2]) -> Value {
    json!(Server { command, args: (script, "mcp".into()), timeout: TIMEOUT_SECONDS })
}

/// Whether this is just what setup writes, wherever Node and the package were at the time.
pub fn is_ours(server: &Value) -> bool {
    Server::deserialize(server).is_ok_and(|Server { command, args: (script, verb), timeout }| {
        command.file_stem().is_some_and(|name| name == "node")
            && script.ends_with("bin/fusion-hermes.js")
            && (verb.as_str(), timeout) == ("mcp", TIMEOUT_SECONDS)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_the_user_wrote_or_changed_is_theirs() {
        let ours = server(["/old/node".into(), "/moved/bin/fusion-hermes.js".into()]);
        assert!(is_ours(&ours));
        let changes = [
            ("command", json!("python")),
            ("args", json!(["/moved/bin/fusion-hermes.js", "mcp", "--allow", "make"])),
            ("args", json!(["/mine/server.js", "mcp"])),
            ("timeout", json!(60)),
            ("env", json!({ "A": "b" })),
        ];
        for (key, value) in changes {
            let mut theirs = ours.clone();
            theirs[key] = value;
            assert!(!is_ours(&theirs), "{theirs}");
        }
    }
}
