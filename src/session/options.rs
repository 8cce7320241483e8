//! What a session is created with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use ts_rs::TS;

use super::approval::Approvals;
use super::budget::Budget;
use super::chat_log::Log;
use super::choice::Choice;
use super::journal::TaskLog;
use super::policy::{Policy, Surroundings, Worktree};
use super::skills;
use crate::bridge::{self, ToolSpec};
use crate::hermes::transport::{McpServer, Reach};
use crate::hermes::{Error, Settings};
use crate::process::Environment;

/// Hermes takes 100 characters, and a number may follow.
const TITLE_LIMIT: usize = 90;
/// What the names of Fusion's own tools begin with.
pub const FUSION_PREFIX: &str = "fn_";
/// The purpose of the sessions of `fusion-hermes chat`.
pub const TERMINAL: &str = "terminal";

/// What a session is created with.
///
/// Where a field has another name in Fusion it takes that, so that an error names what the user wrote.
#[derive(Default, Deserialize, TS)]
#[serde(default, rename_all = "camelCase")]
#[ts(rename = "SessionOptions", optional_fields)]
pub struct Options {
    pub cwd: Option<PathBuf>,
    #[ts(as = "BTreeMap<String, String>")]
    pub env: Environment,
    /// `env` without `taskEnv`, if there is one.
    #[ts(as = "Option<BTreeMap<String, String>>", optional)]
    pub host_env: Option<Environment>,
    pub system_prompt: String,
    pub skills: skills::Selection,
    /// The skills that were found.
    #[serde(skip)]
    pub skill_pages: Vec<skills::Page>,
    #[serde(rename = "customTools")]
    #[ts(as = "Vec<ToolSpec>")]
    pub tools: Arc<[ToolSpec]>,
    #[serde(rename = "mcpServers")]
    pub servers: Vec<ServerDefinition>,
    pub policy: Policy,
    pub approvals: Approvals,
    #[ts(as = "Option<Budget>")]
    pub budget: Budget,
    pub model: Choice,
    pub fallback: Choice,
    pub task_id: Option<String>,
    pub session_purpose: Option<String>,
    /// The host's log of the conversation, if it keeps one.
    pub log: Option<Log>,
    /// The log of the session's task, if the host keeps one.
    #[serde(skip)]
    pub task_log: Option<TaskLog>,
    /// A session of Hermes to go on with.
    pub resume: Option<String>,
    /// A person at a terminal waits for each follow-up.
    #[serde(skip)]
    pub is_interactive: bool,
    /// The session is for one prompt, and is left out of every list of sessions.
    #[serde(skip)]
    pub is_unlisted: bool,
}

/// One of the user's MCP servers, as Fusion describes it.
#[derive(Hash, Deserialize, TS)]
#[ts(rename = "McpServerDefinition", optional_fields)]
pub struct ServerDefinition {
    name: String,
    enabled: Option<bool>,
    transport: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    #[ts(inline)]
    env: Option<Pairs>,
    url: Option<String>,
    #[ts(type = "Record<string, string>", optional)]
    headers: Option<Pairs>,
}

#[derive(Hash, Deserialize, TS)]
#[serde(untagged)]
enum Pairs {
    Map(#[ts(type = "Record<string, string>")] BTreeMap<String, String>),
    List(#[ts(inline)] Vec<Pair>),
}

#[derive(Hash, Deserialize, TS)]
struct Pair {
    name: String,
    value: String,
}

impl Options {
    /// Looks at the session's folder, finds its skills, and drops what its rules do not let it have.
    /// It reads the disk.
    pub fn prepare(mut self) -> Result<Self, Error> {
        let cwd = self.cwd.as_deref().and_then(|cwd| std::path::absolute(cwd).ok());
        let worktree = cwd.as_deref().map(Worktree::around).transpose()?.flatten();
        let (home, project) = (self.env.home(), worktree.as_ref().map(|found| &found.project));
        self.skill_pages = self.skills.find(home.as_deref(), project.or(cwd.as_ref()));

        self.tools =
            self.tools.iter().filter(|tool| self.policy.lists(&[&tool.name])).cloned().collect();
        self.servers.retain(|server| server.enabled != Some(false) && self.policy.admits_servers());
        let pages = self.skill_pages.iter().map(|page| page.readable.clone());
        self.policy.surroundings = Surroundings {
            home,
            worktree,
            readable: pages.chain(self.skills.folders.iter().cloned()).collect(),
            servers: self.servers.iter().map(|server| McpServer::from(server).name).collect(),
            worker_state: crate::worker::state_path(&self.env),
        };
        Ok(self)
    }

    /// Whether Fusion has set this session to work by itself, rather than to talk to a person. Only
    /// a task's sessions say so. Heartbeats, mergers and automations are told by their other options.
    pub fn is_work(&self) -> bool {
        let is_bare = self.tools.is_empty() && self.log.is_none() && !self.policy.read_only;
        self.task_id.is_some()
            || self.has_tool("fn_heartbeat_done")
            || match self.session_purpose.as_deref() {
                Some("merger") => true,
                Some("executor") => is_bare,
                _ => false,
            }
    }

    /// Whether this is one of Fusion's chats, in which a person waits for the reply. A chat room's
    /// session has no log, and is told by Fusion's tools.
    pub fn is_fusions_chat(&self) -> bool {
        let has_fusions_tools = self.tools.iter().any(|tool| tool.name.starts_with(FUSION_PREFIX));
        !self.is_work()
            && self.session_purpose.as_deref().is_some_and(|purpose| purpose != TERMINAL)
            && (self.log.is_some() || has_fusions_tools)
    }

    /// Whether the host decides what may run, so that Hermes need not ask about anything.
    pub fn has_hosts_verdict(&self) -> bool {
        self.is_work() || self.policy.has_gate()
    }

    /// Whether Hermes may review the conversation after a turn. A plain program might exit before
    /// that has ended, so its sessions need a purpose, a task or a log, as all of Fusion's have.
    pub fn learns(&self, settings: &Settings) -> bool {
        let host_stays = match self.session_purpose.as_deref() {
            Some(TERMINAL) => self.is_interactive,
            purpose => purpose.is_some() || self.task_id.is_some() || self.log.is_some(),
        };
        host_stays && settings.skip_review != Some(true) && self.allows_learning()
    }

    /// A review runs outside any turn, where nobody can approve its writes or count its calls.
    pub fn allows_learning(&self) -> bool {
        self.policy.allows_learning()
            && self.approvals != Approvals::Effects
            && !self.budget.is_set()
    }

    /// What the session is for, in a word.
    pub fn purpose(&self) -> Option<&str> {
        // Fusion calls its chats executors.
        let is_chat = self.log.is_some() && !self.is_work();
        if is_chat { Some("chat") } else { self.session_purpose.as_deref() }
    }

    /// Such as `FN-12 executor` or `Fusion chat`. `None` leaves the title to Hermes.
    pub fn title(&self) -> Option<String> {
        let title = match (&self.task_id, self.purpose()) {
            (Some(task), Some(purpose)) => format!("{task} {purpose}"),
            (Some(task), None) => task.clone(),
            (None, None | Some(TERMINAL)) => return None,
            (None, Some(purpose)) => format!("Fusion {purpose}"),
        };
        Some(title.chars().filter(|sign| !sign.is_control()).take(TITLE_LIMIT).collect())
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }
}

impl From<&ServerDefinition> for McpServer {
    fn from(server: &ServerDefinition) -> Self {
        let pairs = |pairs: &Option<Pairs>| match pairs {
            Some(Pairs::Map(map)) => map.clone(),
            Some(Pairs::List(list)) => {
                list.iter().map(|pair| (pair.name.clone(), pair.value.clone())).collect()
            }
            None => BTreeMap::new(),
        };
        let is_taken = server.name.eq_ignore_ascii_case(bridge::SERVER_NAME);
        let name = if is_taken { format!("{}_user", server.name) } else { server.name.clone() };
        let reach = match server.url.clone() {
            Some(url) => {
                let is_sse = server.transport.as_deref() == Some("sse");
                Reach::Url { url, is_sse, headers: pairs(&server.headers) }
            }
            None => Reach::Command {
                command: server.command.clone().unwrap_or_default(),
                args: server.args.clone().unwrap_or_default(),
                env: pairs(&server.env),
            },
        };
        Self { name, reach }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_session_that_works_by_itself_is_told_from_a_chat() {
        let (tool, log) = (|name| json!([{ "name": name }]), json!({ "entries": [] }));
        let cases = [
            (json!({}), false),
            (json!({ "taskId": "KB-1" }), true),
            (
                json!({ "sessionPurpose": "heartbeat", "customTools": tool("fn_heartbeat_done") }),
                true,
            ),
            (json!({ "sessionPurpose": "heartbeat", "customTools": tool("fn_note") }), false),
            (json!({ "sessionPurpose": "merger" }), true),
            (json!({ "sessionPurpose": "executor" }), true),
            (json!({ "sessionPurpose": "executor", "log": log }), false),
            (json!({ "sessionPurpose": "executor", "policy": { "readOnly": true } }), false),
        ];
        for (options, is_work) in cases {
            assert_eq!(Options::deserialize(&options).unwrap().is_work(), is_work, "{options}");
        }
    }
}
