//! Decides whether Hermes may make a call of one of its own tools.

mod action;
mod gate;
mod git;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::Value;

pub use crate::hermes::tools::{has_effect, is_built_in};
pub use gate::{Decision, Grant};
pub use git::commands as git_commands;

use super::Host;
use crate::hermes::tools::{self, Access, Tool};
use gate::Gate;

#[derive(Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub read_only: bool,
    /// The only tools that the session may use, by Hermes's names or Fusion's.
    #[serde(rename = "toolsAllowlist")]
    allowed: Option<Vec<String>>,
    /// `WebSearch` and `WebFetch`, which a read-only session may be given.
    #[serde(rename = "builtinToolsAllowlist")]
    web_tools: Vec<String>,
    #[serde(rename = "actionGateContext")]
    gate: Option<Gate>,
}

impl Policy {
    pub fn read_only(read_only: bool) -> Self {
        Self { read_only, ..Self::default() }
    }

    /// Whether, apart from read-only, it holds back anything that Hermes's own tools can do.
    pub fn is_restrictive(&self) -> bool {
        self.allowed.is_some() || self.gate.as_ref().is_some_and(Gate::is_restrictive)
    }

    /// Whether the allow-list, if there is one, has a tool under any of these names.
    pub fn lists(&self, names: &[&str]) -> bool {
        let is_named =
            |listed: &String| names.iter().any(|name| listed.trim().eq_ignore_ascii_case(name));
        self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(is_named))
    }

    /// An error is what the model is told.
    pub async fn check(&self, tool: &str, args: &Value, host: &dyn Host) -> Result<Grant, String> {
        let known = Tool::named(tool);
        let is_listed = |fusion_names: &[&str]| {
            self.lists(fusion_names) || tools::names(tool).any(|name| self.lists(&[name]))
        };
        let unlisted = || {
            Err(format!("Blocked: {tool} is not among the tools that Fusion allows this session."))
        };
        let effects = match known.access(args) {
            Access::Bookkeeping => return Ok(Grant::ByRule),
            Access::Reads(fusion_names) if is_listed(fusion_names) => return Ok(Grant::ByRule),
            Access::Reads(_) => return unlisted(),
            Access::Acts(effects) => effects,
        };
        if self.read_only && !self.web_tools.iter().any(|name| Some(&**name) == known.grant_name) {
            return Err(format!(
                "Blocked: this Fusion session is read-only, and {tool} does more than read."
            ));
        }
        if !is_listed(known.grant_name.as_slice()) && !is_listed(effects[0].fusion_name.as_slice())
        {
            return unlisted();
        }
        match &self.gate {
            Some(gate) => {
                let actions = action::actions(tool, known.subject, effects, args);
                gate.admit(tool, args, actions, host).await
            }
            None => Ok(Grant::ByRule),
        }
    }
}
