//! What the requests to one CLI share.

use std::sync::Arc;
use std::time::Duration;

use super::admission::Admission;
use super::options::Options;
use super::reasoning::Cache;
use super::silence;
use super::start_error::StartError;
use super::stats::Stats;
use super::wire::StoredItems;
use crate::coder::model::{Login, Model};
use crate::process::Environment;

pub struct App {
    pub options: Options,
    pub model: Arc<Model>,
    /// The CLI of `--fallback-command`, which starts no process until it is needed.
    pub fallback_cli: Option<Arc<Model>>,
    pub admission: Admission,
    pub cache: Cache,
    pub stored_items: StoredItems,
    pub stats: Stats,
    /// The answer that stands for no answer.
    pub sentinel: String,
}

impl App {
    pub fn new(options: Options, env: &Environment) -> Result<Self, StartError> {
        let sentinel =
            env.setting("HERMES_SHIM_SILENT_SENTINEL").unwrap_or(silence::SENTINEL).into();
        let cache_path = options.cache_path.as_deref().map(|path| env.expand_home(path));
        let model = options.open_model(env)?;
        if let ignored @ [_, ..] = model.program().ignored_arguments() {
            tracing::warn!(?ignored, "some arguments have no place in the way that the CLI is run");
        }
        let fallback_cli = options.open_fallback(env)?;
        let lifetime = Duration::from_secs_f64(options.cache_ttl_seconds);
        let cache = Cache::open(cache_path.as_deref(), lifetime, options.cache_max_entries)?;
        let admission = Admission::new(options.max_concurrent, options.max_queue);
        let (stored_items, stats) = Default::default();
        Ok(Self { options, model, fallback_cli, admission, cache, stored_items, stats, sentinel })
    }

    /// The model of a request that names none.
    pub fn default_model(&self) -> &str {
        self.options.models.first().map_or(self.model.program().default_model(), String::as_str)
    }

    /// Gets the default model ready in the background, and names it.
    pub fn warm_up(&self) -> String {
        self.model.warm_up(self.default_model().into());
        self.default_model().into()
    }

    /// Says who pays. It is a warning where the user may not expect it.
    pub async fn log_login(&self) {
        match self.model.login().await {
            Ok(Login::Unknown) => {}
            Ok(login @ Login::Key { displaces_subscription: true, .. }) => {
                tracing::warn!("{login}");
            }
            Ok(login) => tracing::info!("{login}"),
            Err(error) => tracing::warn!("{error}"),
        }
    }

    /// Waits until the processes of both CLIs are gone.
    pub async fn close(&self) {
        let clis = std::iter::once(&self.model).chain(&self.fallback_cli);
        futures_util::future::join_all(clis.map(|cli| cli.close())).await;
    }

    /// The body of `/v1/debug/stats`.
    pub async fn report(&self) -> serde_json::Value {
        self.stats.report(self.cache.len().await, self.admission.load())
    }
}
