//! `codex exec`.
//!
//! Codex does everything through its shell, even reading. So a policy here is a mode of its
//! sandbox, with every tool that works outside the sandbox turned off.

use serde::Deserialize;
use serde_json::{Value, json};

use super::transcript::{Verdict, count, items, text};
use super::{Failure, Names, Policy, Task, Transcript, Usage};
use crate::process::{Deadline, Launch};

pub const NAMES: Names = Names {
    product: "Codex",
    command: "codex",
    variable: "CODEX_BIN",
    package: "@openai/codex",
    login: "codex login",
};

/// A command that a `.rules` file allows would run outside the sandbox.
const FLAGS: [&str; 4] = ["exec", "--json", "--skip-git-repo-check", "--ignore-rules"];

const SETTINGS: [&str; 10] = [
    "--config=approval_policy=never",
    "--config=notify=[]",
    "--config=web_search=disabled",
    "--config=agents.enabled=false",
    "--config=features.apps=false",
    "--config=features.goals=false",
    "--config=features.hooks=false",
    "--config=features.image_generation=false",
    "--config=features.plugins=false",
    "--config=features.skill_mcp_dependency_install=false",
];

pub async fn launch(task: &Task, deadline: &Deadline) -> Result<Launch, Failure> {
    let sandbox = match task.policy {
        Policy::Code => "--sandbox=workspace-write",
        Policy::Review => "--sandbox=read-only",
    };
    let launch = task.bare_launch().args(FLAGS).args(SETTINGS).args([sandbox]);
    let launch = launch.args([without_mcp_servers(task, deadline).await?]).args(task.model_flag());
    Ok(match &task.resume {
        Some(id) => launch.args(["resume", "--", id, "-"]),
        None => launch.args(["-"]),
    })
}

/// No setting turns off all MCP servers, so each is named.
async fn without_mcp_servers(task: &Task, deadline: &Deadline) -> Result<String, Failure> {
    #[derive(Deserialize)]
    struct Server {
        name: String,
    }

    let list = task.bare_launch().args(["mcp", "list", "--json"]).args(SETTINGS);
    let servers: Vec<Server> = serde_json::from_str(&task.ask(list, deadline).await?.stdout)
        .map_err(|error| task.failed(format!("its MCP servers cannot be listed: {error}")))?;
    let entries: Vec<_> =
        servers.iter().map(|it| format!("{}={{enabled=false}}", json!(it.name))).collect();
    Ok(format!("--config=mcp_servers={{{}}}", entries.join(",")))
}

pub fn read(transcript: &mut Transcript, event: &Value) {
    let item = &event["item"];
    match (text(&event["type"]), text(&item["type"])) {
        ("thread.started", _) => transcript.began(&event["thread_id"]),
        ("item.started", "command_execution") => transcript.used("shell", item),
        ("item.started", "file_change") => transcript.used("patch", &item["changes"][0]),
        ("item.completed", "agent_message") => transcript.said(text(&item["text"])),
        // Codex does not say where a turn ends, so each command and patch counts as one.
        ("item.completed", "command_execution" | "file_change") => {
            transcript.turns += 1;
            if item["status"] == "completed" {
                for change in items(&item["changes"]) {
                    transcript.wrote(&change["path"]);
                }
            }
        }
        ("turn.completed", _) => {
            let usage = &event["usage"];
            transcript.turns += 1;
            transcript.usage = Some(Usage {
                input_tokens: count([&usage["input_tokens"]]),
                cached_input_tokens: count([&usage["cached_input_tokens"]]),
                output_tokens: count([&usage["output_tokens"]]),
            });
            transcript.verdict = Some(Verdict::Done);
        }
        ("turn.failed", _) => {
            let cause = text(&event["error"]["message"]).to_owned();
            let is_logged_out =
                ["401 Unauthorized", "sign in again"].iter().any(|sign| cause.contains(sign));
            let verdict = if is_logged_out { Verdict::LoggedOut } else { Verdict::Failed };
            transcript.verdict = Some(verdict(cause));
        }
        _ => {}
    }
}
