//! The shim that Hermes's plugin starts, which exits by itself.

use std::path::Path;
use std::time::Duration;

use super::options::Options;
use super::server::Shim;
use super::start_error::StartError;
use crate::blocking::unblock;
use crate::hermes::setup::shim_plugin::Settings;
use crate::process::Environment;

/// Shorter than the time that Hermes takes to start, so that it never meets a shim whose settings
/// have just been replaced.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Gives the shim, and a future that completes when it has been idle for long enough, or is idle
/// and its settings have changed or gone.
pub async fn start(
    path: &Path,
    env: Environment,
) -> Result<(Shim, impl Future<Output = ()>), StartError> {
    let settings = Settings::read(path).map_err(StartError::Option)?;
    let options: Options =
        serde_path_to_error::deserialize(serde_json::Value::from(settings.options.clone()))
            .map_err(|error| {
                StartError::Option(format!("correct `options` in {}: {error}", path.display()))
            })?;
    let shim = Shim::start(options, settings.environment(path, env)).await?;
    let idle_time = shim.idle_time();
    let limit = Duration::from_secs(settings.idle_seconds.into());
    let needless = async move {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let path = path.to_owned();
            let is_outdated =
                unblock(move || Settings::read(&path)).await.as_ref() != Ok(&settings);
            if idle_time().is_some_and(|idle| is_outdated || idle >= limit) {
                return;
            }
        }
    };
    Ok((shim, needless))
}
