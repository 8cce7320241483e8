//! Opens a session in a `hermes acp` that has just started.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::process::Process;
use super::protocol::{self, SessionInfo};
use crate::bridge::Progress;
use crate::hermes::transport::{Link, Opened, Setup};
use crate::hermes::{ACP_REMEDY, Cause, Error, Target};

/// Newer releases load their plugins in a thread, which may end after they have answered.
const PLUGIN_WAIT: Duration = Duration::from_secs(10);

/// Returns the session's id, and whether it has the history that was asked for.
pub async fn open(process: &mut Process, setup: &Setup) -> Result<(String, Opened), Error> {
    let greeting = json!({ "protocolVersion": 1, "clientCapabilities": {} });
    process.call::<IgnoredAny>("initialize", &greeting).await?;
    if let Some(bridge) = setup.companion() {
        let wait = if setup.features.query_file { PLUGIN_WAIT } else { Duration::ZERO };
        let loaded = tokio::time::timeout(wait, bridge.loaded()).await;
        loaded.map_err(|_| Error::without_companion(Progress::Absent))?;
    }

    let cwd = setup.target.folder();
    let servers: Vec<_> = setup.all_servers().iter().map(protocol::server).collect();
    let mut params = json!({ "cwd": cwd.to_string_lossy(), "mcpServers": servers });
    let (info, opened) = match load(process, setup, params.clone()).await? {
        Some(info) => (info, Opened::Resumed),
        None => (process.call("session/new", &params).await?, Opened::New),
    };
    let id = info.session_id.ok_or(Error::Protocol("the new session has no id".into()))?;
    params["sessionId"] = id.as_str().into();

    match &setup.link {
        // The agent was built in another process, so no prompt may be sent.
        Some(Link::Companion(bridge)) if bridge.progress() < Progress::HoldsAgent => {
            return Err(Error::without_companion(bridge.progress()));
        }
        Some(Link::Companion(_)) => {}
        Some(Link::Mcp(bridge)) if !bridge.is_listed() => {
            let need = "Hermes did not fetch Fusion's tools over MCP";
            return Err(Error::unavailable(need, ACP_REMEDY));
        }
        Some(Link::Mcp(_)) | None => {
            let current = &info.models.current_model_id;
            set_model(process, &setup.target, current, opened, &params).await?;
        }
    }
    // Some releases replay the history after they have answered. It is over once a request goes
    // there and back with no update in between.
    while opened == Opened::Resumed && process.ping().await? > 0 {}
    Ok((id, opened))
}

/// Loads the session to go on with, if there is one and Hermes has it.
async fn load(
    process: &mut Process,
    setup: &Setup,
    mut params: Value,
) -> Result<Option<SessionInfo>, Error> {
    let Some(resume) = &setup.resume else { return Ok(None) };
    // Hermes stores such a provider as `custom`. It would send its endpoint another provider's key.
    if setup.companion().is_none() && named_provider(&setup.target).is_some() {
        return Ok(None);
    }
    let id = setup.target.store().continuation(&resume.id).await.unwrap_or(resume.id.clone());
    params["sessionId"] = id.as_str().into();
    let loaded: Option<Map<String, Value>> = process.call("session/load", &params).await?;
    // An unknown id is answered with an empty success.
    let Some(loaded) = loaded.filter(|fields| !fields.is_empty()) else { return Ok(None) };
    let info = SessionInfo::deserialize(loaded).unwrap_or_default();
    Ok(Some(SessionInfo { session_id: Some(id), ..info }))
}

/// Switches to the provider and model that `chat` would use, unless `current` is that.
async fn set_model(
    process: &mut Process,
    target: &Target,
    current: &str,
    opened: Opened,
    params: &Value,
) -> Result<(), Error> {
    let Some((provider, model)) = model_to_set(target, current, opened) else { return Ok(()) };
    let unknown =
        || Error::failed(Cause::NotConfigured, None, &format!("Unknown provider '{provider}'"));
    let mut choice = params.clone();
    choice["modelId"] = format!("{provider}:{model}").trim_start_matches(':').into();
    process.call::<IgnoredAny>("session/set_model", &choice).await?;
    // A change of model drops the MCP tools until the servers are named again.
    let resumed: SessionInfo = process.call("session/resume", params).await?;
    // Hermes takes a provider that it does not know for part of the model's name.
    let now = resumed.models.current_model_id;
    if !provider.starts_with("custom:") && now.contains(&format!(":{provider}:")) {
        return Err(unknown());
    }
    Ok(())
}

/// A loaded session has the model that it was stored with, where `chat` would take the profile's.
fn model_to_set(target: &Target, current: &str, opened: Opened) -> Option<(String, String)> {
    let (provider, model) = current.split_once(':').unwrap_or(("", current));
    let named = named_provider(target);
    let model = named.and_then(|name| model.strip_prefix(&format!("{name}:"))).unwrap_or(model);
    let profiles = target.config.model().filter(|_| opened == Opened::Resumed);
    let wanted_model = target.settings.model.as_deref().or(profiles).unwrap_or(model);
    let wanted_provider = target.settings.provider.as_deref().unwrap_or(provider);
    let is_right = wanted_model == model && wanted_provider.eq_ignore_ascii_case(provider);
    let wanted_provider = named.map_or(wanted_provider.into(), |name| format!("custom:{name}"));
    (!is_right).then(|| (wanted_provider, wanted_model.into()))
}

/// The session's provider, if it is one that the profile defines.
fn named_provider(Target { settings, config, .. }: &Target) -> Option<&str> {
    let provider = settings.provider.as_deref().or_else(|| config.text("model.provider"))?;
    config.defines_provider(provider).then(|| provider.strip_prefix("custom:").unwrap_or(provider))
}
