//! Settings for one process, laid over the profile's without touching its files.
//!
//! Hermes reads them from `HERMES_MANAGED_DIR`, and leaves every such key out when it saves
//! `config.yaml`. A command of the model may make it save, so while commands can run, a key that
//! the user has set is laid over only if it would move the work out of the session's folder.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Setup;
use crate::hermes::profile::keys;
use crate::hermes::{Config, Features, Target};
use crate::process::{Launch, temporary};

const VARIABLE: &str = "HERMES_MANAGED_DIR";
/// The overlay's `.env` refers to a copy of each value under this prefix, so none needs quoting.
const COPY: &str = "FUSION_HERMES_";
const TITLES: &str = "auxiliary.title_generation.enabled";
/// Room for the names of some eighty tools.
const BRIEF_LISTING_TOKENS: u32 = 550;

/// It holds until it is dropped.
pub struct Overlay {
    /// `None` where no overlay can be had.
    folder: Option<TempDir>,
    config: Config,
    /// Each key with its value, and whether the user has set that key too.
    entries: Vec<(&'static str, Value, bool)>,
    variables: Vec<(&'static str, String)>,
}

impl Overlay {
    /// One that keeps the work in the session's folder, whatever the profile says.
    pub fn new(target: &Target, features: Features) -> Self {
        let create = || temporary().tempdir().ok();
        let folder = Self::is_possible(target, features).then(create).flatten();
        let config = target.config.clone();
        let mut overlay = Self { folder, config, entries: Vec::new(), variables: Vec::new() };
        for key in keys::moving_the_work(&target.config, features) {
            match key {
                keys::WORKTREE => drop(overlay.force(key, false)),
                keys::FOLDER => drop(overlay.force(key, ".")),
                _ => overlay.keep_variable(key, target.folder().to_string_lossy()),
            }
        }
        overlay
    }

    /// The same, and Hermes asks no model for the title of a session that we name ourselves.
    pub fn for_session(setup: &Setup) -> Self {
        let mut overlay = Self::new(&setup.target, setup.features);
        if setup.title.is_some() && overlay.config.get(TITLES) != false {
            // The user has at most set this key to its default, which is lost without harm.
            overlay.entries.push((TITLES, false.into(), false));
            overlay.write();
        }
        // A profile may switch the search off with a bare `false`, which a key below it would undo.
        if setup.lists_briefly && !overlay.config.get("tools.tool_search").is_boolean() {
            overlay.fill("tools.tool_search.listing_max_tokens", BRIEF_LISTING_TOKENS);
        }
        overlay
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
    fn force(&mut self, key: &'static str, value: impl Into<Value>) -> bool {
        self.entries.push((key, value.into(), self.config.sets(key)));
        self.write()
    }

    /// Keeps the profile's `.env` from replacing a variable that Hermes is started with.
    pub fn keep_variable(&mut self, name: &'static str, value: impl Into<String>) {
        if self.config.overrides(name) {
            self.variables.push((name, value.into()));
            self.write();
        }
    }

    /// Takes out the keys that the user has set, so that Hermes saves them with its config.
    pub fn give_way(&mut self) {
        self.entries.retain(|(_, _, is_users)| !is_users);
        self.write();
    }

    pub fn apply(&self, launch: Launch) -> Launch {
        let is_used = !self.entries.is_empty() || !self.variables.is_empty();
        let Some(folder) = self.folder.as_ref().filter(|_| is_used) else { return launch };
        let launch = launch.env(VARIABLE, folder.path().to_string_lossy());
        let copies = self.variables.iter().map(|(name, value)| (format!("{COPY}{name}"), value));
        copies.fold(launch, |launch, (name, value)| launch.env(&name, value))
    }

    fn write(&self) -> bool {
        let mut values = json!({});
        for (key, value, _) in &self.entries {
            *key.split('.').fold(&mut values, |parent, key| &mut parent[key]) = value.clone();
        }
        let lines = self.variables.iter().map(|(name, _)| format!("{name}=${{{COPY}{name}}}"));
        // JSON is YAML.
        let files =
            [("config.yaml", values.to_string()), (".env", lines.collect::<Vec<_>>().join("\n"))];
        let write = |folder: &TempDir| {
            files.iter().all(|(name, text)| std::fs::write(folder.path().join(name), text).is_ok())
        };
        self.folder.as_ref().is_some_and(write)
    }
}
