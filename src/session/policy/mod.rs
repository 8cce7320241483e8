//! Decides whether Hermes may make a call of one of its own tools.

mod action;
mod boundary;
mod floor;
mod gate;
mod paths;
mod reach;
mod shell;
#[cfg(test)]
mod tests;
mod worktree;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use ts_rs::TS;

pub use gate::Decision;
pub use shell::commands as git_commands;
pub use worktree::Worktree;

use super::Host;
use crate::blocking::unblock;
use crate::bridge::Call;
use crate::hermes::tools::{self, Access, Category, Tool};
use crate::hermes::transport::Tools;
use action::Action;
use boundary::Use;
use gate::Gate;
use reach::Reach;

/// A session's rules. The default leaves Hermes all its tools.
#[derive(Default, Hash, Deserialize, TS)]
#[serde(default, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Policy {
    pub read_only: bool,
    /// Besides being read-only, the session may not even read, and has none of the host's tools.
    no_tools: bool,
    /// The only tools that the session may use, by Hermes's names or Fusion's.
    #[serde(rename = "toolsAllowlist")]
    allowed: Option<Vec<String>>,
    /// `WebSearch` and `WebFetch`, which a read-only session may be given.
    #[serde(rename = "builtinToolsAllowlist")]
    web_tools: Vec<String>,
    /// A read-only session may use the MCP servers that it is given.
    #[serde(rename = "allowMcpToolsInReadonly")]
    keeps_servers: bool,
    #[serde(rename = "actionGateContext")]
    gate: Option<Gate>,
    #[serde(skip)]
    pub surroundings: Surroundings,
}

/// The facts about a session that the rules depend on, such as its folders.
#[derive(Clone, Default, Hash)]
pub struct Surroundings {
    pub home: Option<PathBuf>,
    /// The worktree that the session runs in, and has to stay in.
    pub worktree: Option<Worktree>,
    /// The session's skills, which it may read wherever they are.
    pub readable: Vec<PathBuf>,
    /// The names under which Hermes is given the session's MCP servers.
    pub servers: Vec<String>,
    /// The state file of the coding workers, which has the folder of each of their sessions.
    pub worker_state: PathBuf,
}

impl Policy {
    pub fn read_only(read_only: bool) -> Self {
        Self { read_only, ..Self::default() }
    }

    /// Which of Hermes's own tools are worth offering.
    pub fn tools(&self) -> Tools {
        match (self.no_tools, self.read_only) {
            (true, _) => Tools::None,
            (false, true) => Tools::Reading,
            (false, false) => Tools::All,
        }
    }

    pub fn has_gate(&self) -> bool {
        self.gate.is_some()
    }

    /// Whether an allow-list or the gate holds back anything that Hermes's own tools can do.
    pub fn is_restrictive(&self) -> bool {
        self.allowed.is_some() || self.gate.as_ref().is_some_and(Gate::is_restrictive)
    }

    /// Whether Hermes may write its memory and its skills without an approval.
    pub fn allows_learning(&self) -> bool {
        let is_free = |tool: &&str| {
            self.lists(&[tool]) && self.gate.as_ref().is_none_or(|gate| gate.allows_writing(tool))
        };
        !self.read_only && tools::FOR_LEARNING.iter().all(is_free)
    }

    pub fn has_boundary(&self) -> bool {
        self.surroundings.worktree.is_some()
    }

    /// Whether the session may have the MCP servers that the host gives it.
    pub fn admits_servers(&self) -> bool {
        !self.no_tools && (!self.read_only || self.keeps_servers)
    }

    /// Whether the session may have a tool that goes by any of these names.
    pub fn lists(&self, names: &[&str]) -> bool {
        let is_named =
            |listed: &String| names.iter().any(|name| listed.trim().eq_ignore_ascii_case(name));
        !self.no_tools && self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(is_named))
    }

    /// Whether the rules refuse every call of this tool of Hermes, whatever its arguments.
    pub fn forbids(&self, name: &str) -> bool {
        let tool = Tool::named(name);
        let access = tool.least_access();
        let is_blocked = |gate: &Gate| match access {
            Access::Acts(effects) => action::simplest_calls(name, tool.subject, effects)
                .into_iter()
                .all(|actions| gate.blocks(name, actions)),
            Access::Bookkeeping | Access::Reads(_) => {
                gate.has_rule_for(name)
                    && gate.blocks(name, vec![Action::reading(name, &Value::Null)])
            }
        };
        self.no_tools
            || self.check_kind(name, &tool, access).is_err()
            || self.gate.as_ref().is_some_and(is_blocked)
    }

    /// Judges both what the model asked for and what will run, since a plugin of the user's may
    /// have rewritten the call. An error is what the model is told.
    pub async fn check(
        &self,
        call: &Call,
        hermes_home: &Path,
        host: &dyn Host,
    ) -> Result<(), String> {
        let name = call.tool_name.as_str();
        let tool = Tool::named(name);
        let gate = self.gate.as_ref().filter(|gate| gate.is_restrictive());
        let mut actions = Vec::new();
        // An approval cannot lift these checks, so they come before the gate.
        for args in call.asked.iter().chain([&call.args]) {
            let access = tool.access(args);
            self.check_kind(name, &tool, access)?;
            let reach = Reach {
                subject: tool.subject,
                args: args.clone(),
                used: if matches!(access, Access::Acts(_)) { Use::Write } else { Use::Read },
                folder: call.folder.clone(),
                hermes_home: hermes_home.into(),
                surroundings: self.surroundings.clone(),
            };
            let commands = unblock(move || reach.check()).await?;
            if let Access::Acts(effects) = access {
                actions.extend(action::actions(name, tool.subject, effects, args, commands));
            } else if gate.is_some_and(|gate| gate.has_rule_for(name)) {
                actions.push(Action::reading(name, args));
            }
        }
        match gate {
            Some(gate) => gate.admit(name, &call.args, actions, host).await,
            None => Ok(()),
        }
    }

    /// Whether the session may use this kind of tool at all.
    fn check_kind(&self, name: &str, tool: &Tool, access: Access) -> Result<(), String> {
        if matches!(access, Access::Acts(_))
            && self.read_only
            && !self.is_exempt(name, tool, access)
        {
            return Err(format!(
                "Blocked: this Fusion session is read-only, and {name} does more than read."
            ));
        }
        let mut names: Vec<&str> = tool.fusion_names().collect();
        names.extend(tools::names(name));
        if access != Access::Bookkeeping && !self.lists(&names) {
            return Err(format!(
                "Blocked: {name} is not among the tools that Fusion allows this session."
            ));
        }
        Ok(())
    }

    /// Whether a read-only session was given this tool, although it does more than read.
    fn is_exempt(&self, name: &str, tool: &Tool, access: Access) -> bool {
        let is_served = |server: &String| tools::is_of_server(name, server);
        self.web_tools.iter().any(|granted| Some(granted.as_str()) == tool.grant_name)
            || self.keeps_servers
                && self.surroundings.servers.iter().any(is_served)
                && !access.includes(Category::FileWriteDelete)
    }
}
