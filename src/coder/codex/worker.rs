//! Codex as a worker: `codex exec`.
//!
//! Codex does everything through its shell, even reading. So a policy here is a mode of its
//! sandbox, with every tool that works outside the sandbox turned off.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use crate::coder::count::Count;
use crate::coder::task::{
    Failure, Policy, Start, Task, ToolInput, Transcript, Usage, Verdict, WorkerCli,
};
use crate::process::Deadline;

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

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "thread.started")]
    SessionStarted { thread_id: String },
    #[serde(rename = "item.started")]
    ItemStarted { item: Item },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Item },
    /// What Codex calls a turn is the whole run.
    #[serde(rename = "turn.completed")]
    Completed {
        #[serde(default)]
        usage: Tokens,
    },
    #[serde(rename = "turn.failed")]
    Failed { error: Cause },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    AgentMessage {
        text: String,
    },
    CommandExecution(ToolInput),
    FileChange {
        changes: Vec<ToolInput>,
        status: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(rename = "input_tokens")]
    input: Count,
    #[serde(rename = "cached_input_tokens")]
    cached: Count,
    #[serde(rename = "output_tokens")]
    output: Count,
}

#[derive(Deserialize)]
struct Cause {
    message: String,
}

pub struct Worker;

#[async_trait]
impl WorkerCli for Worker {
    async fn prepare(&self, task: &Task, deadline: &Deadline) -> Result<Start, Failure> {
        let sandbox = match task.policy {
            Policy::Code => "--sandbox=workspace-write",
            Policy::Review => "--sandbox=read-only",
        };
        let launch = task.bare_launch().args(FLAGS).args(SETTINGS).args([sandbox]);
        let launch =
            launch.args([without_mcp_servers(task, deadline).await?]).args(task.model_flag());
        let launch = match &task.resume {
            Some(id) => launch.args(["resume", "--", id, "-"]),
            None => launch.args(["-"]),
        };
        Ok(Start { launch, input: task.prompt.clone() })
    }

    fn read(&self, line: &str, transcript: &mut Transcript) {
        match serde_json::from_str(line).unwrap_or(Event::Other) {
            Event::SessionStarted { thread_id } => transcript.began(&thread_id),
            Event::ItemStarted { item: Item::CommandExecution(input) } => {
                transcript.used("shell", &input);
            }
            Event::ItemStarted { item: Item::FileChange { changes, .. } } => {
                transcript.used("patch", &changes.into_iter().next().unwrap_or_default());
            }
            Event::ItemCompleted { item } => read_completed(item, transcript),
            Event::Completed { usage } => {
                transcript.turns += 1;
                transcript.usage = Some(Usage {
                    input_tokens: usage.input.get(),
                    cached_input_tokens: usage.cached.get(),
                    output_tokens: usage.output.get(),
                });
                transcript.verdict = Some(Verdict::Done);
                transcript.has_ended = true;
            }
            Event::Failed { error: Cause { message } } => {
                let is_logged_out =
                    ["401 Unauthorized", "sign in again"].iter().any(|sign| message.contains(sign));
                let verdict = if is_logged_out { Verdict::LoggedOut } else { Verdict::Failed };
                transcript.verdict = Some(verdict(message));
                transcript.has_ended = true;
            }
            Event::ItemStarted { .. } | Event::Other => {}
        }
    }

    fn reports_session_totals(&self) -> bool {
        true
    }
}

/// Codex does not say where a turn of the model ends, so each command and patch counts as one.
fn read_completed(item: Item, transcript: &mut Transcript) {
    match item {
        Item::AgentMessage { text } => {
            transcript.said(&text);
            transcript.answer_is_open = false;
        }
        Item::CommandExecution(_) => transcript.turns += 1,
        Item::FileChange { changes, status } => {
            transcript.turns += 1;
            if status.as_deref() == Some("completed") {
                for change in &changes {
                    transcript.wrote(change.file());
                }
            }
        }
        Item::Other => {}
    }
}

/// No setting turns off all MCP servers, so each is named.
async fn without_mcp_servers(task: &Task, deadline: &Deadline) -> Result<String, Failure> {
    #[derive(Deserialize)]
    struct McpEntry {
        name: String,
    }

    let list = task.bare_launch().args(["mcp", "list", "--json"]).args(SETTINGS);
    let servers: Vec<McpEntry> = serde_json::from_str(&task.ask(list, deadline).await?.stdout)
        .map_err(|error| task.failed(format!("its MCP servers cannot be listed: {error}")))?;
    let entries: Vec<_> =
        servers.iter().map(|it| format!("{}={{enabled=false}}", json!(it.name))).collect();
    Ok(format!("--config=mcp_servers={{{}}}", entries.join(",")))
}
