//! The entry of `config.yaml` that registers `fusion-hermes mcp`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config_edit::{Entry, Member};
use super::edits::Edit;
use super::plan::{Plan, SetupRequest};
use crate::hermes::Config;

const NAME: &str = "workers";
/// Where [`entry`] stands.
const PATH: &str = "mcp_servers.workers";
/// Just above the hour that a delegated job may take. Hermes would give up after minutes.
const TIMEOUT_SECONDS: u32 = 3660;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    command: PathBuf,
    args: (PathBuf, String),
    timeout: u32,
}

/// The edits that add the entry. One that is there has its paths mended, asked for or not.
pub(super) fn edits(plan: &mut Plan, config: &Config, request: &SetupRequest) -> Vec<Edit> {
    let old = config.get(PATH);
    let repairs = if request.undo { Vec::new() } else { repairs(old, request) };
    if request.workers && !old.is_null() && !is_ours(old) && repairs.is_empty() {
        plan.notes.push(format!("`{PATH}` in config.yaml is your own, and stays."));
    }
    let added = match (old.is_null(), request.undo) {
        (false, false) => return repairs,
        (true, false) => Some(server(request.launcher(Path::new("")))),
        (_, true) => is_ours(old).then(|| old.clone()),
    };
    added.filter(|_| request.workers).map(entry).map(Edit::Add).into_iter().collect()
}

/// Replaces the paths of Node and of our script where they lead nowhere. Whatever the user has added
/// to the entry stays.
fn repairs(server: &Value, request: &SetupRequest) -> Vec<Edit> {
    let Some(paths @ [node, _]) = launcher(server) else { return Vec::new() };
    let pointers = ["/mcp_servers/workers/command", "/mcp_servers/workers/args/0"];
    let places = pointers.into_iter().zip(paths).zip(request.launcher(node));
    let dead = places.filter(|((_, old), _)| is_gone(old));
    dead.map(|((pointer, old), new)| Edit::Replace {
        pointer,
        old: old.to_string_lossy().into(),
        new: new.to_string_lossy().into(),
    })
    .collect()
}

/// A path in the workers' entry that leads nowhere, and that setup would mend.
pub fn dead_path(config: &Config) -> Option<&Path> {
    launcher(config.get(PATH))?.into_iter().find(|path| is_gone(path))
}

/// The paths of Node and of our script. Setup writes Node's whole path, so an entry with a bare
/// `node` is the user's.
fn launcher(server: &Value) -> Option<[&Path; 2]> {
    let [node, script] = [server["command"].as_str()?, server["args"][0].as_str()?].map(Path::new);
    (node.is_absolute() && is_launcher(node, script)).then_some([node, script])
}

fn is_gone(path: &Path) -> bool {
    path.is_absolute() && !path.exists()
}

fn is_launcher(node: &Path, script: &Path) -> bool {
    node.file_stem().is_some_and(|name| name == "node") && script.ends_with("bin/fusion-hermes.js")
}

fn entry(server: Value) -> Entry {
    Entry { path: &["mcp_servers"], member: Member::Pair(NAME, server) }
}

fn server([command, script]: [PathBuf; 2]) -> Value {
    json!(Server { command, args: (script, "mcp".into()), timeout: TIMEOUT_SECONDS })
}

/// Whether this is just what setup writes, wherever Node and the package were at the time.
fn is_ours(server: &Value) -> bool {
    Server::deserialize(server).is_ok_and(|Server { command, args: (script, verb), timeout }| {
        is_launcher(&command, &script) && (verb.as_str(), timeout) == ("mcp", TIMEOUT_SECONDS)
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
