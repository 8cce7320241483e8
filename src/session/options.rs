//! What a session is created with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::history::Log;
use super::policy::Policy;
use crate::bridge::{self, ToolSpec};
use crate::hermes::Settings;
use crate::process::Environment;

/// The provider under which Fusion lists Hermes's profiles as models.
const HERMES: &str = "hermes";

/// Where a field has another name in Fusion it takes that, so that an error names what the user wrote.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub cwd: Option<PathBuf>,
    pub env: Environment,
    pub system_prompt: String,
    pub skills: Vec<String>,
    #[serde(rename = "additionalSkillPaths")]
    pub skill_folders: Vec<PathBuf>,
    #[serde(rename = "customTools")]
    pub tools: Arc<[ToolSpec]>,
    #[serde(rename = "mcpServers")]
    pub servers: Vec<Server>,
    pub policy: Policy,
    pub model: Choice,
    pub fallback: Choice,
    pub task_id: Option<String>,
    /// The host's log of the conversation, if it keeps one.
    pub log: Option<Log>,
    /// A session of Hermes to go on with.
    pub resume: Option<String>,
}

/// A model as Fusion names it.
#[derive(Default, Deserialize)]
pub struct Choice {
    pub provider: Option<String>,
    pub id: Option<String>,
    pub effort: Option<String>,
}

/// One of the user's MCP servers.
#[derive(Deserialize)]
pub struct Server {
    name: String,
    enabled: Option<bool>,
    transport: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    env: Option<Pairs>,
    url: Option<String>,
    headers: Option<Pairs>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Pairs {
    Map(BTreeMap<String, String>),
    List(Vec<Value>),
}

impl Options {
    /// Drops what the session's rules do not let it have.
    pub fn narrowed(mut self) -> Self {
        self.tools =
            self.tools.iter().filter(|tool| self.policy.lists(&[&tool.name])).cloned().collect();
        self.servers.retain(|server| server.enabled != Some(false) && !self.policy.read_only);
        self
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }
}

impl Choice {
    fn named(&self) -> Option<(&str, &str)> {
        let (provider, id) = (self.provider.as_deref()?.trim(), self.id.as_deref()?.trim());
        (!provider.is_empty() && !id.is_empty()).then_some((provider, id))
    }

    /// The settings for a session's first model. One of another provider is Fusion's own default,
    /// which a runtime hint leaves in place; it says nothing about Hermes.
    pub fn as_primary(&self, mut settings: Settings) -> Settings {
        if let Some((HERMES, profile)) = self.named() {
            settings.profile = Some(profile.into());
        }
        settings
    }

    /// The settings to fall back to, unless they would be the same.
    pub fn as_fallback(&self, primary: &Settings) -> Option<Settings> {
        let mut settings = primary.clone();
        match self.named()? {
            (HERMES, profile) if primary.profile.as_deref() == Some(profile) => return None,
            // The profile brings its own model.
            (HERMES, profile) => {
                (settings.profile, settings.provider, settings.model) =
                    (Some(profile.into()), None, None);
            }
            (provider, model) => {
                (settings.provider, settings.model) = (Some(provider.into()), Some(model.into()));
            }
        }
        (settings != *primary).then_some(settings)
    }
}

impl Server {
    pub fn for_acp(&self) -> Value {
        let pairs = |pairs: &Option<Pairs>| match pairs {
            Some(Pairs::Map(map)) => {
                map.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
            }
            Some(Pairs::List(list)) => list.clone(),
            None => Vec::new(),
        };
        let is_taken = self.name.eq_ignore_ascii_case(bridge::SERVER_NAME);
        let name = if is_taken { format!("{}_user", self.name) } else { self.name.clone() };
        if let Some(url) = &self.url {
            let kind = if self.transport.as_deref() == Some("sse") { "sse" } else { "http" };
            json!({ "type": kind, "name": name, "url": url, "headers": pairs(&self.headers) })
        } else {
            json!({ "name": name, "command": self.command, "args": self.args, "env": pairs(&self.env) })
        }
    }
}
