//! Opens a session in the gateway, and proves before each prompt that its rules will hold.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::events::Totals;
use super::reader::Status;
use super::request::{self, Frozen, INSTRUCTIONS_LIMIT, Runtime, Snapshot, UPDATE};
use super::socket::{CallError, Socket};
use super::{attach, new_id, unexpected};
use crate::bridge::{Bridge, Progress, SERVER_NAME};
use crate::hermes::transport::{McpServer, Opened, Reach, Setup, Tools};
use crate::hermes::{Cause, Error, companion};

const BIND: &str = "plugin.fusion.bind";
const NO_FILES: &str = "this read-only session cannot read files either: Hermes's gateway would \
    not ask before it edits one";

/// One session, and the connection that is subscribed to it.
pub struct Session {
    pub socket: Socket,
    pub id: String,
    pub totals: Totals,
    pub opened: Opened,
    /// The system prompt that was asked for is the session's.
    pub has_system_prompt: bool,
    frozen: Frozen,
}

/// The steps from a connection to a session.
struct Opening<'a> {
    socket: &'a Socket,
    setup: &'a Setup,
    runtime: &'a Runtime,
    /// The MCP servers, in ACP's form.
    servers: Vec<Value>,
    system_prompt: &'a str,
}

impl Session {
    pub async fn open(
        setup: &Setup,
        system_prompt: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        if host_tools(setup).is_some() {
            super::proxy::check_loopback(&setup.target)?;
        }
        let socket = Socket::connect(attach::attach(&setup.target).await?).await?;
        let runtime: Runtime = socket.call("runtime.describe", json!({})).await?;
        if setup.bridge.is_some() && !runtime.can("plugin-rpc-v1") {
            return Err(without_companion(&format!("plugins cannot be called there; {UPDATE}")));
        }
        let servers: Vec<_> = servers(setup).iter().map(McpServer::to_json).collect();
        let wanted = Frozen::wanted(setup, &runtime, !servers.is_empty(), |w| warnings.push(w))?;
        let fits = runtime.takes("client_env")
            && setup.target.takes_system_prompt()
            && system_prompt.len() <= INSTRUCTIONS_LIMIT;
        let system_prompt = if fits { system_prompt } else { "" };
        let opening = Opening { socket: &socket, setup, runtime: &runtime, servers, system_prompt };

        let ((snapshot, frozen), opened) = match opening.resume(&wanted).await? {
            Some(resumed) => (resumed, Opened::Resumed),
            None => (opening.create(&wanted).await?, Opened::New),
        };
        warnings.extend((frozen != wanted).then(|| NO_FILES.into()));
        let id = snapshot.session_id;
        // A gateway that has neither still runs turns: it shows no thinking, and counts from zero.
        let _ = show_reasoning(&socket, &id).await;
        let totals = socket.call("session.stats", json!({ "session_id": id })).await;
        let has_system_prompt = fits && opened == Opened::New;
        Ok(Self {
            socket,
            id,
            totals: totals.unwrap_or_default(),
            opened,
            has_system_prompt,
            frozen,
        })
    }

    /// Subscribes again, and shows the session as it is now.
    pub async fn resume(&self) -> Result<Snapshot, CallError> {
        resume(&self.socket, &self.id).await
    }

    /// Makes sure that `prompt` may be sent. Returns how the names of the host's tools begin.
    pub async fn prepare(
        &self,
        setup: &Setup,
        prompt: &str,
        mut warn: impl FnMut(String),
    ) -> Result<Option<String>, Error> {
        let Snapshot { info, .. } = &self.resume().await.map_err(|error| match error.reason() {
            Some("not_found") => {
                Error::failed(Cause::SessionLost, None, "Hermes has lost the session")
            }
            _ => error.into(),
        })?;
        for McpServer { name, .. } in &setup.servers {
            if info.tool_prefix(name).is_none() {
                warn(format!("Hermes's gateway did not connect to the MCP server \"{name}\""));
            }
        }
        let host_prefix = host_tools(setup).and_then(|_| info.tool_prefix(SERVER_NAME));
        if host_tools(setup).is_some_and(|bridge| host_prefix.is_none() || !bridge.is_listed()) {
            let need = "Hermes's gateway did not connect to Fusion's tools";
            return Err(Error::unavailable(need, "see its log, and `fusion-hermes doctor`"));
        }
        if let Some(bridge) = &setup.bridge {
            self.bind(bridge, setup, prompt, host_prefix.as_deref()).await?;
        } else if setup.tools != Tools::All
            && let Some(reason) = info.beyond_reading(&self.frozen)
        {
            let remedy = "That needs Fusion's companion in the gateway; see `fusion-hermes doctor`";
            return Err(Error::unenforceable("read-only", format!("{reason}. {remedy}")));
        }
        Ok(host_prefix)
    }

    /// The companion's greeting, in answer to this call, proves that its hooks are in the gateway.
    async fn bind(
        &self,
        bridge: &Bridge,
        setup: &Setup,
        prompt: &str,
        host_prefix: Option<&str>,
    ) -> Result<(), Error> {
        let params = json!({
            "session_id": self.id,
            "address": bridge.invite(crate::bridge::Role::Follow),
            "is_restricted": setup.is_restricted,
            "host_prefix": host_prefix,
            "prompt": format!("{:x}", Sha256::digest(prompt.trim())),
        });
        match self.socket.tell(BIND, params).await {
            Ok(()) if bridge.progress() == Progress::HoldsAgent => Ok(()),
            Err(error @ CallError::Unanswered { .. }) => Err(error.into()),
            _ => Err(without_companion(&format!(
                "it has not loaded this version of the plugin \"{}\"; run `hermes gateway restart`",
                companion::NAME
            ))),
        }
    }
}

impl Opening<'_> {
    /// The session to go on with, unless it is gone or was frozen with other settings.
    async fn resume(&self, wanted: &Frozen) -> Result<Option<(Snapshot, Frozen)>, Error> {
        let Some(previous) = &self.setup.resume else { return Ok(None) };
        let mut snapshot = match resume(self.socket, &previous.id).await {
            Err(error) if error.reason() == Some("not_found") => return Ok(None),
            resumed => resumed?,
        };
        let fits =
            |frozen: &Frozen| frozen == wanted || Some(frozen) == wanted.without_files().as_ref();
        let Some(frozen) = snapshot.info.frozen().filter(fits) else { return Ok(None) };
        let id = snapshot.session_id.clone();
        // Whoever sent such a turn has been told that it failed.
        for lost in snapshot.pending.iter().filter(|turn| turn.status == Status::Unknown) {
            let params = json!({
                "session_id": id,
                "admission_id": lost.admission_id,
                "execution_generation": lost.execution_generation,
            });
            self.socket.tell("prompt.resolve_unknown", params).await?;
        }
        for (operation, payload) in self.changes(&snapshot, &frozen) {
            snapshot = resume(self.socket, &id).await?;
            let params = json!({
                "session_id": id,
                "request_id": new_id(),
                "expected_revision": snapshot.revision,
                "expected_generation": snapshot.execution_generation,
                "operation": operation,
                "payload": payload,
            });
            match self.socket.tell("session.mutate", params).await {
                // A new session can have what this one cannot be given, or not while it is busy.
                Err(CallError::Refused { .. }) => return Ok(None),
                changed => changed?,
            }
        }
        Ok(Some((snapshot, frozen)))
    }

    /// What a resumed session must be told: its model, and where its MCP servers are now.
    fn changes(&self, snapshot: &Snapshot, frozen: &Frozen) -> Vec<(&'static str, Value)> {
        let (target, info) = (&self.setup.target, &snapshot.info);
        let model = target.settings.model.as_deref().or(target.config.model());
        let provider = target.settings.provider.as_deref();
        let mut changes = Vec::new();
        if let Some(model) = model.or(info.model.as_deref())
            && (Some(model) != info.model.as_deref() || provider.or(info.provider()).is_some())
        {
            let mut route = json!({ "model": model });
            if let Some(provider) = provider.or(target.config.text("model.provider")) {
                route["provider"] = provider.into();
            }
            changes.push(("model", route));
        }
        if frozen.is_editor() {
            changes.push(("editor_mcp", json!({ "mcp_servers": self.servers })));
        }
        changes
    }

    async fn create(&self, wanted: &Frozen) -> Result<(Snapshot, Frozen), Error> {
        let snapshot = self.create_as(wanted).await?;
        match wanted.without_files() {
            Some(narrower) if self.setup.bridge.is_none() && snapshot.info.edits_unasked() => {
                Ok((self.create_as(&narrower).await?, narrower))
            }
            _ => Ok((snapshot, wanted.clone())),
        }
    }

    async fn create_as(&self, frozen: &Frozen) -> Result<Snapshot, Error> {
        let target = &self.setup.target;
        let mut params =
            serde_json::to_value(frozen).map_err(|error| unexpected(error.to_string()))?;
        for (name, value) in
            [("model", &target.settings.model), ("provider", &target.settings.provider)]
        {
            if let Some(value) = value {
                self.runtime.require(name)?;
                params[name] = value.as_str().into();
            }
        }
        if self.runtime.takes("request_id") {
            params["request_id"] = new_id().into();
        }
        if self.runtime.takes("client_env") {
            params["client_env"] = json!(request::client_env(target, self.system_prompt));
        }
        if !self.servers.is_empty() {
            params["editor"] = json!({ "mcp_servers": self.servers });
        }
        Ok(self.socket.call("session.create", params).await?)
    }
}

/// The bridge, if the host has tools. A gateway cannot give a plugin's tools to one session alone,
/// so they are an MCP server even beside the companion.
pub fn host_tools(setup: &Setup) -> Option<&Bridge> {
    setup.bridge.as_deref().filter(|bridge| bridge.has_tools())
}

fn servers(setup: &Setup) -> Vec<McpServer> {
    let hosts = host_tools(setup).map(|bridge| {
        let (url, authorization) = bridge.mcp_endpoint();
        let headers = [("Authorization".into(), authorization)].into();
        McpServer { name: SERVER_NAME.into(), reach: Reach::Url { url, is_sse: false, headers } }
    });
    setup.servers.iter().cloned().chain(hosts).collect()
}

async fn resume(socket: &Socket, id: &str) -> Result<Snapshot, CallError> {
    socket.call("session.resume", json!({ "session_id": id, "omit_messages": true })).await
}

async fn show_reasoning(socket: &Socket, id: &str) -> Result<(), CallError> {
    socket
        .tell("config.set", json!({ "session_id": id, "key": "show_reasoning", "value": "1" }))
        .await
}

/// The session is planned again without the companion, and refused there if it cannot do without.
fn without_companion(reason: &str) -> Error {
    let words = format!("Fusion's companion does not answer in Hermes's gateway: {reason}");
    Error::failed(Cause::NoCompanion, None, &words)
}
