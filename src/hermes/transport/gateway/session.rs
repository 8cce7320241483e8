//! One open session in the gateway, and what is done to it between its turns.

use std::time::Duration;

use serde_json::{Value, json};

use super::events::Totals;
use super::opening::{self, Opening, Wanted};
use super::request::{self, INSTRUCTIONS_LIMIT};
use super::snapshot::{Info, Runtime, Snapshot};
use super::socket::{CallError, Socket};
use super::{attach, companion, mutation, proxy, unexpected};
use crate::bridge::{Bridge, SERVER_NAME};
use crate::hermes::profile::keys::MANAGED_WORKERS;
use crate::hermes::transport::{McpServer, Opened, Reach, Setup};
use crate::hermes::{Cause, Error, Event, Sink, Target, companion::NAME};
use crate::process::{Delegated, SpawnError};

const DISABLED: &str = "agent.disabled_toolsets";
/// Ending a session only notes the end, and `dispose` waits for it.
const DETACH_WAIT: Duration = Duration::from_secs(5);

/// One session, and the connection that is subscribed to it.
pub struct Session {
    pub socket: Socket,
    pub id: String,
    pub totals: Totals,
    /// The commands that the gateway runs for the session, wherever they have moved.
    pub commands: Delegated,
    pub opened: Opened,
    /// The system prompt that was asked for is the session's.
    pub has_system_prompt: bool,
    /// The run of the gateway that holds the session's binding and its MCP servers.
    instance_id: String,
    wanted: Wanted,
    /// The parameters of `session.detach`, for our present subscription.
    farewell: Value,
    /// The parameters of `prompt.cancel`, while a turn of ours runs.
    turn: Option<Value>,
}

impl Session {
    pub async fn open(
        setup: &Setup,
        system_prompt: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let Setup { target, bridge, .. } = setup;
        if !target.folder().is_dir() {
            return Err(SpawnError::NoFolder { cwd: target.folder() }.into());
        }
        check_profile(target, host_tools(setup).is_some())?;
        let entry = attach::attach(target).await?;
        warnings.extend(entry.is_outdated.then(|| {
            let restart = target.home.command("gateway restart");
            format!(
                "the gateway still runs Hermes as it was before its last update; run `{restart}`"
            )
        }));
        let socket = Socket::connect(&entry, &target.home).await?;
        let runtime: Runtime = socket.call("runtime.describe", json!({})).await?;
        if let Some(bridge) = bridge {
            companion::greet(&socket, &runtime, bridge, &target.home).await?;
        }
        let fits = runtime.takes("client_env")
            && target.takes_system_prompt()
            && system_prompt.len() <= INSTRUCTIONS_LIMIT;
        let mut opening = Opening {
            socket: &socket,
            setup,
            runtime: &runtime,
            servers: servers(setup).iter().map(McpServer::to_json).collect(),
            system_prompt: if fits { system_prompt } else { "" },
            warnings,
        };
        let wanted = opening.wanted().await?;
        let (snapshot, opened) = match opening.resume(&wanted).await? {
            Some(resumed) => (resumed, Opened::Resumed),
            None => (opening.create(&wanted).await?, Opened::New),
        };

        let id = snapshot.session_id.clone();
        let reasoning = json!({ "session_id": id, "key": "show_reasoning", "value": "1" });
        if let Err(error) = socket.tell("config.set", reasoning).await {
            warnings.push(format!("Hermes's gateway will not show the model's thinking: {error}"));
        }
        // A gateway without this method counts from zero.
        let totals = socket.call("session.stats", json!({ "session_id": id })).await;
        let mut session = Self {
            socket,
            id,
            totals: totals.unwrap_or_default(),
            commands: Delegated::begin(),
            opened,
            has_system_prompt: fits && opened == Opened::New,
            instance_id: runtime.instance_id,
            wanted,
            farewell: farewell(&snapshot),
            turn: None,
        };
        session.set_turn(None);
        Ok(session)
    }

    /// Subscribes again, and shows the session as it is now.
    pub async fn resume(&mut self) -> Result<Snapshot, CallError> {
        let snapshot = mutation::resume(&self.socket, &self.id).await?;
        self.farewell = farewell(&snapshot);
        self.set_turn(self.turn.clone());
        Ok(snapshot)
    }

    /// Whether the gateway answers, and no other client has changed the session.
    pub async fn is_as_wanted(&mut self) -> bool {
        let snapshot = self.resume().await;
        snapshot.is_ok_and(|snapshot| self.wanted.later_difference(&snapshot.info).is_none())
    }

    /// Makes sure that `prompt` may be sent, and shows the session as it is then.
    pub async fn prepare(
        &mut self,
        setup: &Setup,
        prompt: &str,
        emit: Sink<'_>,
    ) -> Result<Snapshot, Error> {
        let warn = |text| emit(Event::Warning(text));
        let snapshot = self.resume().await.map_err(|error| match error.reason() {
            Some("not_found") => {
                Error::failed(Cause::SessionLost, None, "Hermes has lost the session")
            }
            _ => error.into(),
        })?;
        if let Some(difference) = self.wanted.later_difference(&snapshot.info) {
            return Err(opening::refusal(&difference, &setup.target.home));
        }
        check_servers(setup, &snapshot.info, &warn)?;
        let left_out = match &setup.bridge {
            Some(bridge) => {
                companion::bind(&self.socket, setup, bridge, &snapshot, prompt, &self.commands)
                    .await?
            }
            None => request::task_variables(&setup.target).into_keys().map(Into::into).collect(),
        };
        if !left_out.is_empty() {
            let names = left_out.join(", ");
            warn(format!("Hermes's gateway cannot give its commands these of `taskEnv`: {names}"));
        }
        if let Some(title) = setup.title.as_ref().filter(|_| snapshot.info.title.is_none()) {
            let payload = json!({ "title": setup.target.store().free_title(title).await });
            if let Err(error) = mutation::mutate(&self.socket, &snapshot, "rename", &payload).await
            {
                tracing::warn!(%error, "the session was not given its title");
            }
        }
        Ok(snapshot)
    }

    pub async fn compress(&mut self, emit: Sink<'_>) -> Result<(), Error> {
        let snapshot = self.resume().await?;
        match mutation::compress(&self.socket, &snapshot).await {
            // The gateway builds the agent anew, which then counts from zero.
            Ok(outcome) if outcome.status.is_none() => self.totals = Totals::default(),
            Ok(outcome) => tracing::info!(outcome.status, "there was nothing to compress"),
            Err(error @ CallError::Refused { .. }) => {
                emit(Event::Warning(format!(
                    "Hermes's gateway did not compress the conversation: {error}"
                )));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Replaces a lost connection. A gateway that has restarted has forgotten the session's rules.
    pub async fn reconnect(&mut self, target: &Target) -> Result<(), Error> {
        let lost = || unexpected("it stopped during the turn, which may have run in part");
        let entry = attach::attach_if_running(target).await?.ok_or_else(lost)?;
        let socket = Socket::connect(&entry, &target.home).await?;
        let runtime: Runtime = socket.call("runtime.describe", json!({})).await?;
        if runtime.instance_id != self.instance_id {
            return Err(lost());
        }
        std::mem::replace(&mut self.socket, socket).set_last_requests(&[]);
        Ok(())
    }

    /// Notes which turn of ours runs. If the host dies, that is cancelled and the session ended.
    pub fn set_turn(&mut self, turn: Option<Value>) {
        self.turn = turn;
        let cancel = self.turn.iter().map(|ids| ("prompt.cancel", ids));
        let requests: Vec<_> = cancel.chain([("session.detach", &self.farewell)]).collect();
        self.socket.set_last_requests(&requests);
    }

    /// Ends the session for us. It can be resumed, and goes on if another client is attached.
    pub async fn close(mut self) {
        let detach = || {
            self.socket.call_within::<Value>("session.detach", self.farewell.clone(), DETACH_WAIT)
        };
        if self.turn.is_none() && self.socket.is_open() {
            match detach().await {
                Ok(answer) if answer["detached"] == true => {}
                answer => tracing::warn!(?answer, "the gateway did not end the session"),
            }
            self.socket.set_last_requests(&[]);
        }
        self.socket.close().await;
        self.commands.end().await;
    }
}

/// The parameters of `session.detach`. Only with a reason does the gateway stop the session's
/// sub-agents, and tell its memory providers and plugins of the end.
pub fn farewell(Snapshot { session_id, subscription_id, .. }: &Snapshot) -> Value {
    json!({ "session_id": session_id, "subscription_id": subscription_id, "end_reason": "fusion_close" })
}

/// The bridge, if the host has tools. A gateway cannot give a plugin's tools to one session alone,
/// so they are an MCP server.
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

/// Refuses a profile with which the gateway would fail every turn, offer tools that the user has
/// turned off, or leak the bridge's token.
fn check_profile(target: &Target, has_host_tools: bool) -> Result<(), Error> {
    if target.config.get(MANAGED_WORKERS) == true {
        let command = target.home.command(&format!("config set {MANAGED_WORKERS} false"));
        let need =
            format!("with `{MANAGED_WORKERS}`, Hermes's gateway refuses the turns of a host");
        return Err(Error::unavailable(
            need,
            format!("run `{command}`, or choose another profile"),
        ));
    }
    if !has_host_tools {
        return Ok(());
    }
    if target.config.names(DISABLED).contains(&NAME) {
        let remedy = format!("take `{NAME}` out of the profile's `{DISABLED}`");
        return Err(Error::unavailable("Hermes does not offer Fusion's tools", remedy));
    }
    proxy::check_loopback(target)
}

/// The gateway leaves out in silence an MCP server that does not connect.
fn check_servers(setup: &Setup, info: &Info, warn: &impl Fn(String)) -> Result<(), Error> {
    for McpServer { name, .. } in &setup.servers {
        if info.tool_prefix(name).is_none() {
            warn(format!("Hermes's gateway did not connect to the MCP server \"{name}\""));
        }
    }
    let is_connected =
        |bridge: &Bridge| bridge.is_listed() && info.tool_prefix(SERVER_NAME).is_some();
    if host_tools(setup).is_none_or(is_connected) {
        return Ok(());
    }
    let need = "Hermes's gateway did not connect to Fusion's tools, for which it needs the `acp` and `mcp` extras";
    Err(Error::unavailable(
        need,
        format!("run `fusion-hermes doctor --profile {}`", setup.target.home.profile),
    ))
}
