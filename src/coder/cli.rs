//! What a CLI's folder tells the rest of the crate.

use super::model::{OneShotFlags, OpenBackend};
use super::names::Names;
use super::task::WorkerCli;

pub struct Cli {
    pub names: &'static Names,
    /// The flags that are dropped from a user's arguments when it runs as a model.
    pub one_shot_flags: OneShotFlags,
    /// Whether its requests mark what the provider should cache.
    pub caches_prompts: bool,
    pub model: OpenBackend,
    pub worker: &'static dyn WorkerCli,
}
