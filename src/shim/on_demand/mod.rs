//! The shim that Hermes's plugin starts, which exits by itself.

pub mod variables;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::routing::get;
use axum::{Router, extract};
use parking_lot::Mutex;

use super::options::Options;
use super::server::Shim;
use super::start_error::StartError;
use crate::blocking::unblock;
use crate::coder::model::http::loopback_client;
use crate::hermes::Config;
use crate::hermes::setup::shim_plugin::{self, Settings, Stored};
use crate::process::Environment;

/// Shorter than the time that Hermes takes to start, so that it seldom meets a shim whose settings
/// have just been replaced.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The port that the plugin has chosen. It differs from the settings' if another program holds that.
const PORT_VARIABLE: &str = "HERMES_SHIM_ON_DEMAND_PORT";
const PROOF_WAIT: Duration = Duration::from_secs(3);

/// Gives the shim, and a future that completes when it has been idle for long enough, or is idle
/// and its settings have changed or gone.
pub async fn start(
    path: &Path,
    starter: Environment,
) -> Result<(Shim, impl Future<Output = ()>), StartError> {
    let stored = Arc::new(Stored::read(path).map_err(StartError::Option)?);
    let mut options = options(&stored.settings).map_err(StartError::Option)?;
    options.port =
        starter.setting(PORT_VARIABLE).and_then(|port| port.parse().ok()).unwrap_or(options.port);
    if !stored.settings.options.contains_key("cachePath") {
        options.cache_path = Some(path.with_file_name(shim_plugin::CACHE).to_string_lossy().into());
    }
    let env = variables::of_shim(&stored, &Config::read(&shim_plugin::home_of(path)), &starter);

    // Hermes connects right after a proof, so the shim must not give up its port just then.
    let last_proof = Arc::new(Mutex::new(Instant::now()));
    let prove = {
        let port = options.port;
        let (stored, last_proof) = (Arc::clone(&stored), Arc::clone(&last_proof));
        async move |extract::Path(challenge): extract::Path<String>| {
            *last_proof.lock() = Instant::now();
            stored.proof(port, &challenge)
        }
    };
    let shim =
        Shim::start_with(options, env, Router::new().route("/proof/{challenge}", get(prove)))
            .await?;

    let idle_time = shim.idle_time();
    let limit = Duration::from_secs(stored.settings.idle_seconds.into());
    let needless = async move {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let path = path.to_owned();
            let now = unblock(move || Stored::read(&path)).await;
            let is_outdated = !now.is_ok_and(|now| now.is_same_as(&stored));
            let idle = idle_time().map(|idle| idle.min(last_proof.lock().elapsed()));
            if idle.is_some_and(|idle| idle >= POLL_INTERVAL && (is_outdated || idle >= limit)) {
                return;
            }
        }
    };
    Ok((shim, needless))
}

pub fn options(settings: &Settings) -> Result<Options, String> {
    serde_path_to_error::deserialize(serde_json::Value::from(settings.options.clone()))
        .map_err(|error| format!("correct `options` in plugins/hermes-shim/settings.json: {error}"))
}

/// Whether a program listens on `port` that cannot prove itself the shim of these settings.
pub async fn is_held_by_another(stored: &Stored, port: u16) -> bool {
    let (challenge, Ok(client)) = (uuid::Uuid::new_v4().simple().to_string(), loopback_client())
    else {
        return false;
    };
    let request = client.get(format!("http://127.0.0.1:{port}/proof/{challenge}"));
    match request.timeout(PROOF_WAIT).send().await {
        Ok(mut response) => !response
            .chunk()
            .await
            .is_ok_and(|body| body.is_some_and(|body| body == stored.proof(port, &challenge))),
        Err(error) => !error.is_connect(),
    }
}
