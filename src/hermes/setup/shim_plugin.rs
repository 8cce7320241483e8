//! The Python plugin that starts the shim when Hermes needs it: its files and its settings.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::files::{self, MARKER};
use crate::hermes::profile::config;
use crate::hermes::{Config, Home};
use crate::process::Environment;

pub const NAME: &str = "hermes-shim";
pub const VERSION: u32 = 1;
/// Long enough for a person to read an answer and reply.
pub const IDLE_SECONDS: u32 = 600;

/// The marker comes first, so that an interrupted install is still ours to finish.
const FILES: [(&str, &str); 3] = [
    MARKER,
    ("__init__.py", include_str!("../../../python/shim_plugin/__init__.py")),
    ("plugin.yaml", include_str!("../../../python/shim_plugin/plugin.yaml")),
];
const SETTINGS: &str = "settings.json";
pub(super) const CACHE: &str = "cache.sqlite";
const LOG: &str = "shim.log";

/// The plugin's `settings.json`, which the user may edit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub version: u32,
    /// Node and the script of `fusion-hermes`.
    pub launcher: [PathBuf; 2],
    pub idle_seconds: u32,
    /// Those of the variables in Hermes's `.env` that the user's shell had too.
    pub shared_variables: Vec<String>,
    /// The options of `startShim`.
    pub options: Map<String, Value>,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self, String> {
        let read = || {
            let text = config::read_text(path).map_err(|error| error.to_string())?;
            let settings: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|error| error.to_string())?;
            (settings.version == VERSION)
                .then_some(settings)
                .ok_or(format!("its version is not {VERSION}"))
        };
        read().map_err(|cause| {
            format!("{} cannot be used ({cause}); correct it or delete it", path.display())
        })
    }

    /// What the CLI would have had in the user's shell, given Hermes's environment and the path of
    /// these settings. Hermes exports its `.env`, where an API key would displace a subscription.
    pub fn environment(&self, path: &Path, mut env: Environment) -> Environment {
        let folder = path.ancestors().nth(3).unwrap_or(path).to_owned();
        let config = Config::read(&Home { profile: String::new(), folder });
        let is_kept = |name: &str| {
            name.starts_with("HERMES_SHIM_")
                || self.shared_variables.iter().any(|kept| kept == name)
        };
        config.variables().filter(|name| !is_kept(name)).for_each(|name| env.remove(name));
        // A CLI from npm needs Node, which the PATH of a service may lack.
        let folders = std::env::split_paths(env.get("PATH").unwrap_or_default());
        if let Ok(path) =
            std::env::join_paths(folders.chain(self.launcher[0].parent().map(Path::to_owned)))
        {
            env.set("PATH", path.to_string_lossy());
        }
        env
    }
}

pub(super) fn folder(home: &Home) -> PathBuf {
    home.folder.join("plugins").join(NAME)
}

pub(super) fn settings_path(home: &Home) -> PathBuf {
    folder(home).join(SETTINGS)
}

pub(super) fn is_current(home: &Home) -> bool {
    let has = |(name, text): (&str, &str)| {
        fs::read(folder(home).join(name)).is_ok_and(|has| has == text.as_bytes())
    };
    FILES.into_iter().all(has)
}

pub(super) fn install(home: &Home, settings: &Settings) -> io::Result<()> {
    let (folder, settings) = (folder(home), serde_json::to_string_pretty(settings)? + "\n");
    fs::create_dir_all(&folder)?;
    let mut all = FILES.into_iter().chain([(SETTINGS, settings.as_str())]);
    all.try_for_each(|(name, text)| files::write(&folder.join(name), text.as_bytes(), None))
}

/// Removes our files, and the folder unless the user has put something in it. A shim that is
/// running sees its settings go, and exits.
pub(super) fn remove(home: &Home) -> io::Result<()> {
    let folder = folder(home);
    let _ = fs::remove_dir_all(folder.join("__pycache__"));
    for name in
        [SETTINGS, CACHE, LOG].into_iter().chain(FILES.map(|(name, _)| name).into_iter().rev())
    {
        match fs::remove_file(folder.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    let _ = fs::remove_dir(folder);
    Ok(())
}
