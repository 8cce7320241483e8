//! Opens a session in a `hermes acp` that has just started.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::process::AcpProcess;
use super::protocol::NewSession;
use crate::bridge::{Bridge, Progress};
use crate::hermes::Error;
use crate::hermes::transport::{McpServer, Opened, Setup, companion};

/// Releases after 0.19 load their plugins in a thread, which may end after they have answered.
const PLUGIN_WAIT: Duration = Duration::from_secs(10);

/// Returns the session's id, and whether it has the history that was asked for.
pub async fn open(
    process: &mut AcpProcess,
    setup: &Setup,
    bridge: &Bridge,
) -> Result<(String, Opened), Error> {
    let greeting = json!({ "protocolVersion": 1, "clientCapabilities": {} });
    process.call::<IgnoredAny>("initialize", &greeting).await?;
    let wait = if setup.features.is_after_0_19() { PLUGIN_WAIT } else { Duration::ZERO };
    tokio::time::timeout(wait, bridge.loaded()).await.map_err(|_| companion::absence(bridge))?;

    let servers: Vec<_> = setup.servers.iter().map(McpServer::to_json).collect();
    let params = json!({ "cwd": setup.target.folder().to_string_lossy(), "mcpServers": servers });
    let (id, opened) = match load(process, setup, params.clone()).await? {
        Some(id) => (id, Opened::Resumed),
        None => (process.call::<NewSession>("session/new", &params).await?.session_id, Opened::New),
    };
    // An agent that the companion has not built may live in another process, so it gets no prompt.
    if bridge.progress() < Progress::HoldsAgent {
        return Err(companion::absence(bridge));
    }
    Ok((id, opened))
}

/// Loads the session to go on with, and returns its id. `None` if Hermes has no such session.
async fn load(
    process: &mut AcpProcess,
    setup: &Setup,
    mut params: Value,
) -> Result<Option<String>, Error> {
    let Some(resume) = &setup.resume else { return Ok(None) };
    let id = setup.target.store().continuation(&resume.id).await.unwrap_or(resume.id.clone());
    params["sessionId"] = id.as_str().into();
    let loaded: Option<Map<String, Value>> = process.call("session/load", &params).await?;
    // An unknown id is answered with an empty success.
    Ok(loaded.filter(|fields| !fields.is_empty()).map(|_| id))
}
