//! The companion in a gateway: whether it is there, and how a session is bound to our bridge.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::snapshot::{Runtime, Snapshot};
use super::socket::{CallError, Socket};
use super::{attach, control, request, update_remedy};
use crate::bridge::{self, Bridge, Progress, Role};
use crate::hermes::profile::keys::HOOKLESS_RUNTIME;
use crate::hermes::transport::Setup;
use crate::hermes::{Cause, Error, Home, Target, tools};
use crate::process::Delegated;

/// For Hermes to load its plugins again.
const RELOAD_WAIT: Duration = Duration::from_secs(60);

/// Whether a profile's gateway runs, and has this release of the companion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    NoGateway,
    Answers {
        /// The gateway was started before Hermes's last update.
        is_outdated: bool,
    },
}

/// Looks for the companion in the gateway that is running. It starts none.
pub async fn presence(target: &Target) -> Result<Presence, Error> {
    let Some(entry) = attach::attach_if_running(target).await? else {
        return Ok(Presence::NoGateway);
    };
    let (socket, home) = (Socket::connect(&entry, &target.home).await?, &target.home);
    let bridge = Bridge::open(bridge::Options::default()).await.map_err(Error::NoPort)?;
    let runtime = socket.call("runtime.describe", json!({})).await?;
    let greeted = greet(&socket, &runtime, &bridge, home).await;
    socket.close().await;
    greeted.map(|()| Presence::Answers { is_outdated: entry.is_outdated })
}

/// Has a running gateway that lacks the companion load its plugins again. Its bots stay connected.
pub async fn take_up(target: &Target) -> Result<Presence, Error> {
    match presence(target).await {
        Err(error) if error.cause() == Some(Cause::NoCompanion) => {}
        found => return found,
    }
    if let Some(entry) = attach::attach_if_running(target).await? {
        let reload = tokio::time::timeout(RELOAD_WAIT, control::reload_plugins(&entry.endpoint));
        if !matches!(reload.await, Ok(Ok(()))) {
            let restart = target.home.command("gateway restart");
            let reason =
                format!("Hermes's gateway loads plugins only as it starts. Run `{restart}`");
            return Err(Error::without_companion(&reason));
        }
    }
    presence(target).await
}

/// Proves that this release of the companion is in the gateway, and can reach `bridge`.
pub async fn greet(
    socket: &Socket,
    runtime: &Runtime,
    bridge: &Bridge,
    home: &Home,
) -> Result<(), Error> {
    if !runtime.can("plugin-rpc-v1") {
        let remedy = update_remedy(home);
        let reason = format!("this Hermes's gateway cannot call a plugin. To fix it, {remedy}");
        return Err(Error::without_companion(&reason));
    }
    let params = json!({ "address": bridge.invite(Role::Follow) });
    answered(socket.tell("plugin.fusion.greet", params).await, bridge, home)
}

/// Puts the session's next turn, whose text is `prompt`, under the host's rules. Returns the names
/// of the task's variables that the gateway cannot give to commands.
pub async fn bind(
    socket: &Socket,
    setup: &Setup,
    bridge: &Bridge,
    snapshot: &Snapshot,
    prompt: &str,
    commands: &Delegated,
) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Bound {
        left_out: Vec<String>,
    }

    let (target, id) = (&setup.target, &snapshot.session_id);
    if setup.is_restricted && snapshot.info.api_mode.as_deref() == Some(HOOKLESS_RUNTIME) {
        return Err(Error::without_companion(&format!(
            "the gateway hands the session's turns to the runtime `{HOOKLESS_RUNTIME}`. Choose another profile"
        )));
    }
    // Compression may have moved the agent to another id, which is all that hooks are then told.
    let moved = [snapshot.stored_session_id.clone(), target.store().continuation(id).await];
    let mut variables = request::task_variables(target);
    variables.extend(commands.variable());
    let params = json!({
        "session_id": id,
        "other_ids": moved.iter().flatten().collect::<Vec<_>>(),
        "prompt": format!("{:x}", Sha256::digest(prompt.trim())),
        "address": bridge.invite(Role::Follow),
        "is_restricted": setup.is_restricted,
        "host_prefix": snapshot.info.tool_prefix(bridge::SERVER_NAME),
        "review_tools": tools::FOR_LEARNING,
        "variables": variables,
    });
    let Bound { mut left_out } =
        answered(socket.call("plugin.fusion.bind", params).await, bridge, &target.home)?;
    left_out.retain(|name| commands.variable().is_none_or(|(mark, _)| name != mark));
    Ok(left_out)
}

/// A call of the companion counts only if the companion has called the bridge back.
fn answered<T>(answer: Result<T, CallError>, bridge: &Bridge, home: &Home) -> Result<T, Error> {
    match answer {
        Ok(answer) if bridge.progress() == Progress::HoldsAgent => Ok(answer),
        Err(error @ CallError::Unanswered { .. }) => Err(error.into()),
        answer => {
            let error = answer.err().filter(|error| error.reason() != Some("unknown_method"));
            let why = error.map(|error| format!(": {error}")).unwrap_or_default();
            Err(Error::without_companion(&format!(
                "Hermes's gateway does not run this release of Fusion's companion{why}. \
                 Run `fusion-hermes setup --profile {}`, or else `{}`",
                home.profile,
                home.command("gateway restart")
            )))
        }
    }
}
