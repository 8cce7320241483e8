//! The steps from a connection to a session: learn what the profile allows, resume or create the
//! session, and read back what the gateway has made of it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::expected::{Difference, Expected};
use super::mutation::{self, mutate, resume};
use super::request::{self, EDITOR, Frozen};
use super::snapshot::{Info, Runtime, Snapshot};
use super::socket::{CallError, Socket};
use super::{new_id, unexpected, update_remedy};
use crate::hermes::transport::{Setup, Tools};
use crate::hermes::{Cause, Error, Home};

/// The sources whose sessions get the toolsets of `hermes chat` and stay out of the user's lists.
/// Only the first is narrowed by `agent.coding_context: focus`.
const UNLISTED_SOURCES: [&str; 2] = ["oneshot", "tool"];
/// The one toolset of a focused profile. It stands for several others.
const FOCUS: &str = "coding";

pub struct Opening<'a> {
    pub socket: &'a Socket,
    pub setup: &'a Setup,
    pub runtime: &'a Runtime,
    /// The MCP servers, in ACP's form.
    pub servers: Vec<Value>,
    pub system_prompt: &'a str,
    pub warnings: &'a mut Vec<String>,
}

/// What the session is to be.
pub struct Wanted {
    pub expected: Expected,
    pub frozen: Frozen,
}

impl Opening<'_> {
    pub async fn wanted(&mut self) -> Result<Wanted, Error> {
        let Setup { target, tools, source, .. } = self.setup;
        let mut chat = self.as_for_chat(None).await?;
        if chat.enabled_toolsets.iter().any(|name| name == FOCUS) {
            let toolsets = request::toolsets(&chat.enabled_toolsets, Tools::All, &target.config);
            chat = self.as_for_chat(Some(toolsets)).await?;
        }
        if self.effort().is_some() {
            self.takes_or_warns("reasoning");
        }
        let frozen = Frozen {
            source: if self.servers.is_empty() { source } else { EDITOR }.into(),
            toolsets: request::toolsets(&chat.enabled_toolsets, *tools, &target.config),
            max_turns: self.takes_or_warns("max_turns").then_some(target.settings.max_turns),
            yolo: target.settings.yolo && *tools == Tools::All && self.takes_or_warns("yolo"),
        };
        Ok(Wanted {
            expected: Expected { chat, folder: target.folder(), yolo: frozen.yolo },
            frozen,
        })
    }

    /// The session to go on with, unless it is gone or cannot be made what is wanted.
    pub async fn resume(&mut self, wanted: &Wanted) -> Result<Option<Snapshot>, Error> {
        let Some(previous) = &self.setup.resume else { return Ok(None) };
        let snapshot = match resume(self.socket, &previous.id).await {
            Err(error) if error.reason() == Some("not_found") => return Ok(None),
            resumed => resumed?,
        };
        let had = Frozen::deserialize(&snapshot.info.launch_request).unwrap_or_default();
        let has_servers = !self.servers.is_empty();
        let mut frozen = wanted.frozen.clone();
        if previous.is_named && frozen.max_turns != had.max_turns {
            frozen.max_turns = had.max_turns;
            self.warnings.push("Hermes's gateway keeps the session's earlier turn limit".into());
        }
        let obstacle = match frozen.missing_from(&had, self.setup.tools, has_servers) {
            Some(what) => format!("cannot change {what} of a session"),
            None => match self.adapt(&snapshot.session_id, &wanted.expected).await {
                Ok(adapted) => match wanted.difference(&adapted.info) {
                    None => return Ok(Some(adapted)),
                    Some(difference) => difference.to_string(),
                },
                Err(error) if error.reason() == Some("model_resolution_failed") => {
                    let words = "Hermes's gateway does not know the session's model or provider";
                    return Err(Error::failed(Cause::NotConfigured, None, words));
                }
                Err(error @ CallError::Refused { .. }) => format!("did not take a change: {error}"),
                Err(error) => return Err(error.into()),
            },
        };
        self.socket.tell("session.detach", super::session::farewell(&snapshot)).await?;
        let obstacle = format!("Hermes's gateway {obstacle}");
        if previous.is_named {
            let remedy = "resume it with the settings that it began with, or begin a new session";
            return Err(Error::unavailable(obstacle, remedy));
        }
        self.warnings.push(format!("the conversation moves to a new session: {obstacle}"));
        Ok(None)
    }

    pub async fn create(&mut self, wanted: &Wanted) -> Result<Snapshot, Error> {
        let frozen = &wanted.frozen;
        let mut params = json!(frozen);
        if self.runtime.takes("client_env") {
            params["client_env"] =
                json!(request::client_env(&self.setup.target, self.system_prompt));
        }
        if !self.servers.is_empty() {
            params["editor"] = json!({ "mcp_servers": self.servers });
        }
        let snapshot = self.create_with(params).await?;
        if let Some(difference) = wanted.difference(&snapshot.info) {
            mutation::discard(self.socket, &snapshot).await;
            return Err(refusal(&difference, &self.setup.target.home));
        }
        let (allowed, found) =
            (&wanted.expected.chat.enabled_toolsets, &snapshot.info.enabled_toolsets);
        for name in
            frozen.toolsets.iter().filter(|name| allowed.contains(name) && !found.contains(name))
        {
            self.warnings.push(format!("Hermes's gateway has left out the toolset \"{name}\""));
        }
        Ok(snapshot)
    }

    /// Asks the gateway what `hermes chat -q` would get, with a session that is removed at once.
    /// Only Hermes can work that out from the profile, its plugins and its aliases.
    async fn as_for_chat(&self, toolsets: Option<Vec<String>>) -> Result<Info, Error> {
        let [first, second] = UNLISTED_SOURCES;
        let mut params =
            json!({ "source": if self.runtime.has_source(first) { first } else { second } });
        if let Some(toolsets) = toolsets {
            params["toolsets"] = toolsets.into();
        }
        let snapshot = self.create_with(params).await?;
        mutation::discard(self.socket, &snapshot).await;
        let (info, target) = (snapshot.info, &self.setup.target);
        let is_alias = |name: &str| info.launch_request["model_requested"] == name;
        match target.settings.model.clone() {
            Some(asked) if info.model.as_ref() != Some(&asked) && !is_alias(&asked) => {
                let found = info.model.unwrap_or_default();
                Err(refusal(&Difference::Model { asked, found }, &target.home))
            }
            _ => Ok(info),
        }
    }

    /// Creates a session with `params`, in our folder and with our model and thinking level.
    async fn create_with(&self, mut params: Value) -> Result<Snapshot, Error> {
        let target = &self.setup.target;
        let folder = target.folder();
        let settings = [
            (
                "cwd",
                Some(folder.to_str().ok_or_else(|| unexpected("the folder's name is not UTF-8"))?),
            ),
            ("model", target.settings.model.as_deref()),
            ("provider", target.settings.provider.as_deref()),
            ("reasoning", self.effort().filter(|_| self.runtime.takes("reasoning"))),
            ("request_id", Some(&*new_id()).filter(|_| self.runtime.takes("request_id"))),
        ]
        .map(|(name, value)| Some((name, json!(value?))));
        for (name, value) in settings.into_iter().flatten() {
            params[name] = value;
        }
        let names = params.as_object().into_iter().flat_map(|all| all.keys());
        if let Some(name) =
            names.into_iter().find(|name| *name != "source" && !self.runtime.takes(name))
        {
            let need = format!("this Hermes's gateway does not take `{name}` for a session");
            return Err(Error::unavailable(need, update_remedy(&target.home)));
        }
        Ok(self.socket.call("session.create", params).await?)
    }

    /// Gives a resumed session the model, the folder, the thinking level and the servers of now.
    async fn adapt(&mut self, id: &str, expected: &Expected) -> Result<Snapshot, CallError> {
        let socket = self.socket;
        let mut snapshot = mutation::resume_without_lost_turns(socket, id).await?;
        if expected.model_difference(&snapshot.info).is_some() {
            let mut route = json!({ "model": expected.chat.model });
            if let Some(provider) = expected.provider() {
                route["provider"] = provider.into();
            }
            let caution = mutation::change_model(socket, &snapshot, route).await?;
            self.warnings
                .extend(caution.map(|words| format!("Hermes says of the model: {words:.500}")));
            snapshot = resume(socket, id).await?;
        }
        let info = &snapshot.info;
        let changes = [
            (!expected.is_folder_of(info), "workspace", json!({ "cwd": expected.folder })),
            (
                info.reasoning_effort != expected.chat.reasoning_effort,
                "reasoning",
                json!({ "effort": self.effort() }),
            ),
            (info.is_editor(), "editor_mcp", json!({ "mcp_servers": self.servers })),
        ];
        for (_, operation, payload) in changes.iter().filter(|(is_needed, ..)| *is_needed) {
            mutate(socket, &snapshot, operation, payload).await?;
            snapshot = resume(socket, id).await?;
        }
        if snapshot.info.reasoning_effort != expected.chat.reasoning_effort {
            self.warnings
                .push("Hermes's gateway keeps the session's earlier thinking level".into());
        }
        Ok(snapshot)
    }

    fn effort(&self) -> Option<&str> {
        request::known_effort(self.setup.effort.as_deref())
    }

    fn takes_or_warns(&mut self, parameter: &str) -> bool {
        let is_taken = self.runtime.takes(parameter);
        if !is_taken {
            let warning =
                format!("this Hermes's gateway takes no `{parameter}`, so the profile's holds");
            self.warnings.push(warning);
        }
        is_taken
    }
}

impl Wanted {
    /// For a session that has just been created or changed.
    fn difference(&self, info: &Info) -> Option<Difference> {
        let Self { expected, frozen } = self;
        expected
            .model_difference(info)
            .or_else(|| expected.capability_difference(info, &frozen.toolsets))
    }

    /// For a session that has run since, and whose agent may have moved to the profile's fallback.
    pub fn later_difference(&self, info: &Info) -> Option<Difference> {
        if info.lazy {
            return self.difference(info);
        }
        self.expected.capability_difference(info, &self.frozen.toolsets)
    }
}

pub fn refusal(difference: &Difference, home: &Home) -> Error {
    let remedy = match difference {
        Difference::Toolset(name) => format!(
            "Add `{name}` to `agent.disabled_toolsets` or to `platform_toolsets.cli`, with `{}`",
            home.command("config edit")
        ),
        _ => "`fusion-hermes doctor --conformance` shows what works with it".into(),
    };
    Error::unenforceable(
        "what the session asks for",
        format!("Hermes's gateway {difference}. {remedy}"),
    )
}
