//! Settings for one process, laid over the profile's without touching its files.
//!
//! Hermes reads them from `HERMES_MANAGED_DIR`, and leaves every such key out when it saves
//! `config.yaml`. A command of the model may make it save, so while commands can run, only keys
//! that the user has not set are laid over.

use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use super::Target;
use crate::process::Launch;

const VARIABLE: &str = "HERMES_MANAGED_DIR";

pub struct Overlay<'a> {
    target: &'a Target,
    /// `None` where no overlay can be had.
    folder: Option<TempDir>,
    values: Value,
}

impl<'a> Overlay<'a> {
    pub fn new(target: &'a Target) -> Self {
        // An administrator's own settings must stay in force.
        let taken = target.env.setting(VARIABLE).is_some()
            || target.config.overrides(VARIABLE)
            || Path::new("/etc/hermes").is_dir();
        let understood = target.install.known_features().is_none_or(|features| features.overlay);
        let create = || tempfile::Builder::new().prefix("fusion-hermes-").tempdir().ok();
        Self { target, folder: (understood && !taken).then(create).flatten(), values: Value::Null }
    }

    /// Sets a key that the user has left alone. Returns whether it will take effect.
    pub fn fill(&mut self, key: &str, value: impl Into<Value>) -> bool {
        let own = self.target.config.get(key);
        let unset = own.is_null() || *own == "" || own.as_array().is_some_and(Vec::is_empty);
        unset && self.force(key, value)
    }

    /// Sets any key. No command may run while the folder exists.
    pub fn force(&mut self, key: &str, value: impl Into<Value>) -> bool {
        *key.split('.').fold(&mut self.values, |parent, key| &mut parent[key]) = value.into();
        // JSON is YAML.
        let write = |folder: &TempDir| {
            std::fs::write(folder.path().join("config.yaml"), self.values.to_string()).is_ok()
        };
        self.folder.as_ref().is_some_and(write)
    }

    /// The overlay holds until the returned folder is dropped.
    pub fn apply(self, launch: Launch) -> (Launch, Option<TempDir>) {
        match self.folder.filter(|_| !self.values.is_null()) {
            Some(folder) => (launch.env(VARIABLE, folder.path().to_string_lossy()), Some(folder)),
            None => (launch, None),
        }
    }
}
