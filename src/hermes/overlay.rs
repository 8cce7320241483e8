//! Settings for one process, laid over the profile's without touching its files.
//!
//! Hermes reads them from `HERMES_MANAGED_DIR`, and leaves every such key out when it saves
//! `config.yaml`. A command of the model may make it save, so while commands can run, only keys
//! that the user has not set are laid over.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Config, Features, Target};
use crate::process::Launch;

const VARIABLE: &str = "HERMES_MANAGED_DIR";

/// It holds until it is dropped.
pub struct Overlay {
    /// `None` where no overlay can be had.
    folder: Option<TempDir>,
    config: Config,
    /// Each key with its value, and whether the user has set that key too.
    entries: Vec<(&'static str, Value, bool)>,
}

impl Overlay {
    pub fn new(target: &Target, features: Features) -> Self {
        let create = || tempfile::Builder::new().prefix("fusion-hermes-").tempdir().ok();
        let folder = Self::is_possible(target, features).then(create).flatten();
        Self { folder, config: target.config.clone(), entries: Vec::new() }
    }

    pub fn is_possible(target: &Target, features: Features) -> bool {
        // An administrator's own settings must stay in force.
        let is_taken = target.env.setting(VARIABLE).is_some()
            || target.config.overrides(VARIABLE)
            || Path::new("/etc/hermes").is_dir();
        features.overlay && !is_taken
    }

    /// Sets a key that the user has left alone. Returns whether it will take effect.
    pub fn fill(&mut self, key: &'static str, value: impl Into<Value>) -> bool {
        !self.config.sets(key) && self.force(key, value)
    }

    /// Sets any key. Call [`Self::give_way`] as soon as Hermes has read it.
    pub fn force(&mut self, key: &'static str, value: impl Into<Value>) -> bool {
        self.entries.push((key, value.into(), self.config.sets(key)));
        self.write()
    }

    /// Sets a key that the user has at most set to its default, which is lost without harm.
    pub fn replace_default(&mut self, key: &'static str, value: impl Into<Value>) {
        self.entries.push((key, value.into(), false));
        self.write();
    }

    /// Takes out the keys that the user has set, so that Hermes saves them with its config.
    pub fn give_way(&mut self) {
        self.entries.retain(|(_, _, is_users)| !is_users);
        self.write();
    }

    pub fn apply(&self, launch: Launch) -> Launch {
        match self.folder.as_ref().filter(|_| !self.entries.is_empty()) {
            Some(folder) => launch.env(VARIABLE, folder.path().to_string_lossy()),
            None => launch,
        }
    }

    fn write(&self) -> bool {
        let mut values = json!({});
        for (key, value, _) in &self.entries {
            *key.split('.').fold(&mut values, |parent, key| &mut parent[key]) = value.clone();
        }
        // JSON is YAML.
        let write = |folder: &TempDir| {
            std::fs::write(folder.path().join("config.yaml"), values.to_string()).is_ok()
        };
        self.folder.as_ref().is_some_and(write)
    }
}
