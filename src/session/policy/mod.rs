//! Decides whether Hermes may make a call of one of its own tools.

mod action;
mod boundary;
mod floor;
mod gate;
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
use crate::hermes::tools::{self, Access, Subject, Tool};
use crate::hermes::transport::Tools;
use action::Action;
use boundary::{Boundary, Origins, Use};
use gate::Gate;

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

/// What the rules need to know of a session, and the host does not state as a rule.
#[derive(Default, Hash)]
pub struct Surroundings {
    pub home: Option<PathBuf>,
    /// The worktree that the session runs in. Its file tools stay inside.
    pub worktree: Option<Worktree>,
    /// What they may read nonetheless: the session's skills.
    pub readable: Vec<PathBuf>,
    /// The names under which Hermes is given the session's MCP servers.
    pub servers: Vec<String>,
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

    /// Whether, apart from read-only, it holds back anything that Hermes's own tools can do.
    pub fn is_restrictive(&self) -> bool {
        self.allowed.is_some() || self.gate.as_ref().is_some_and(Gate::is_restrictive)
    }

    /// Whether Hermes may keep its memory and its skills when nobody can be asked.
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

    /// `folder` is where Hermes starts a relative path. An error is what the model is told.
    pub async fn check(
        &self,
        name: &str,
        args: &Value,
        folder: Option<&Path>,
        host: &dyn Host,
    ) -> Result<(), String> {
        let tool = Tool::named(name);
        let access = tool.access(args);
        // No approval lifts these, so none is asked for before they are passed.
        self.check_kind(name, &tool, access)?;
        self.check_reach(tool.subject, access, args, folder)?;

        let Some(gate) = self.gate.as_ref().filter(|gate| gate.is_restrictive()) else {
            return Ok(());
        };
        let actions = match access {
            Access::Acts(effects) => action::actions(name, tool.subject, effects, args).await,
            _ if gate.has_rule_for(name) => vec![Action::reading(name, args)],
            _ => return Ok(()),
        };
        gate.admit(name, args, actions, host).await
    }

    /// Whether the session may use this kind of tool at all.
    fn check_kind(&self, name: &str, tool: &Tool, access: Access) -> Result<(), String> {
        if matches!(access, Access::Acts(_)) && self.read_only && !self.is_exempt(name, tool) {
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
    fn is_exempt(&self, name: &str, tool: &Tool) -> bool {
        let is_served = |server: &String| tools::is_of_server(name, server);
        self.web_tools.iter().any(|granted| Some(granted.as_str()) == tool.grant_name)
            || self.keeps_servers && self.surroundings.servers.iter().any(is_served)
    }

    /// The shell's floor, and the worktree's boundary.
    fn check_reach(
        &self,
        subject: Subject,
        access: Access,
        args: &Value,
        folder: Option<&Path>,
    ) -> Result<(), String> {
        let Surroundings { home, worktree, readable, .. } = &self.surroundings;
        let home = home.as_deref();
        if matches!(subject, Subject::CommandLine | Subject::Keystrokes | Subject::Code) {
            let values = args.as_object().into_iter().flat_map(|args| args.values());
            values.filter_map(Value::as_str).try_for_each(|text| floor::check(text, home))?;
        }
        let Some(worktree) = worktree else { return Ok(()) };
        let used = if matches!(access, Access::Acts(_)) { Use::Write } else { Use::Read };
        Boundary { worktree, readable }.check(subject, args, used, Origins { folder, home })
    }
}
