//! The Python plugin that starts the shim when Hermes needs it: its files, its settings, and the
//! variables that the shim runs with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::files::{self, MARKER};
use crate::hermes::Home;

pub const NAME: &str = "hermes-shim";
pub const VERSION: u32 = 1;
/// Long enough for a person to read an answer and reply.
pub const IDLE_SECONDS: u32 = 600;

const CODE: [(&str, &str); 3] = [
    ("windows.py", include_str!("../../../python/shim_plugin/windows.py")),
    ("__init__.py", include_str!("../../../python/shim_plugin/__init__.py")),
    ("plugin.yaml", include_str!("../../../python/shim_plugin/plugin.yaml")),
];
const SETTINGS: &str = "settings.json";
pub const CACHE: &str = "cache.sqlite";
const LOG: &str = "shim.log";
const PORTS: &str = "ports.json";
/// Within the profile. The variables may hold a key, and `hermes profile export` leaves out a file
/// only if it has this name and lies outside `plugins`.
const VARIABLES: &str = "hermes-shim/auth.json";

/// The plugin's `settings.json`, which the user may edit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub version: u32,
    /// Node and the script of `fusion-hermes`.
    pub launcher: [PathBuf; 2],
    pub idle_seconds: u32,
    /// Variables that setup keeps for the CLI, beside those that it is known to need.
    pub shared_variables: Vec<String>,
    /// The options of `startShim`.
    pub options: Map<String, Value>,
}

/// The part of the user's environment that setup has kept for the shim.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Variables {
    pub version: u32,
    pub variables: BTreeMap<String, String>,
}

/// Every port that the profile's `model` has named. The plugin leads connections from these ports to
/// the shim. Old ones stay, because stored sessions name them.
#[derive(Serialize, Deserialize)]
struct Ports {
    version: u32,
    ports: BTreeSet<u16>,
}

/// What a profile's shim is started from.
#[derive(Clone)]
pub struct Stored {
    pub settings: Settings,
    /// `None` after an import of the profile, or a setup by a release that kept none.
    pub variables: Option<Variables>,
    /// The digest of both files and of the profile's `.env`.
    digest: Sha256,
}

impl Stored {
    /// `None` if the profile has no settings for a shim.
    pub fn of(home: &Home) -> Result<Option<Self>, String> {
        let path = settings_path(home);
        path.exists().then(|| Self::read(&path)).transpose()
    }

    pub fn read(settings_path: &Path) -> Result<Self, String> {
        let mut digest = Sha256::new();
        let mut settings: Settings = read_versioned(settings_path, &mut digest)?;
        let profile = home_of(settings_path).folder;
        let path = profile.join(VARIABLES);
        let variables = path.exists().then(|| read_versioned(&path, &mut digest)).transpose()?;
        digest.update(fs::read(profile.join(".env")).unwrap_or_default());
        // The first release wrote out the default, which stayed behind when a profile was moved.
        let default_cache = Path::new("plugins").join(NAME).join(CACHE);
        if settings.text("cachePath").is_some_and(|path| Path::new(path).ends_with(default_cache)) {
            settings.options.shift_remove("cachePath");
        }
        Ok(Self { settings, variables, digest })
    }

    /// The answer to `challenge` of a shim on `port` that was started from these very files. The
    /// plugin works out the same answer.
    pub fn proof(&self, port: u16, challenge: &str) -> String {
        format!("{:x}", self.digest.clone().chain_update(format!("{port}/{challenge}")).finalize())
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.digest.clone().finalize() == other.digest.clone().finalize()
    }
}

impl Settings {
    pub fn text(&self, option: &str) -> Option<&str> {
        self.options.get(option)?.as_str()
    }

    pub fn port(&self) -> Option<u16> {
        self.options.get("port")?.as_u64()?.try_into().ok()
    }

    /// The program that an option names. Once that has moved, only its name is of use.
    pub fn program(&self, option: &str) -> Option<&str> {
        let path = Path::new(self.text(option)?);
        if path.exists() { path.to_str() } else { path.file_name()?.to_str() }
    }
}

fn read_versioned<T: DeserializeOwned>(path: &Path, digest: &mut Sha256) -> Result<T, String> {
    let mut read = || -> Result<T, Box<dyn std::error::Error>> {
        let text = fs::read_to_string(path)?;
        digest.update(&text);
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        if json["version"] != VERSION {
            return Err(format!("its version is not {VERSION}").into());
        }
        Ok(T::deserialize(json)?)
    };
    read().map_err(|cause| {
        format!("{} cannot be used ({cause}); correct it or delete it", path.display())
    })
}

/// The profile that holds these settings.
pub fn home_of(settings_path: &Path) -> Home {
    let folder = settings_path.ancestors().nth(3).unwrap_or(settings_path).to_owned();
    Home { profile: String::new(), folder }
}

pub(super) fn folder(home: &Home) -> PathBuf {
    home.folder.join("plugins").join(NAME)
}

pub(super) fn settings_path(home: &Home) -> PathBuf {
    folder(home).join(SETTINGS)
}

/// Whether a plugin that is not ours has the name.
pub(super) fn is_taken(home: &Home) -> bool {
    let folder = folder(home);
    !files::is_ours(&folder) && CODE.iter().any(|(name, _)| folder.join(name).exists())
}

/// Whether the plugin is this release's, and watches the port of `settings`.
pub fn is_current(home: &Home, settings: &Settings) -> bool {
    let has = |(name, text): (&str, &str)| {
        fs::read(folder(home).join(name)).is_ok_and(|has| has == text.as_bytes())
    };
    CODE.into_iter().all(has) && settings.port().is_some_and(|port| ports(home).contains(&port))
}

fn ports(home: &Home) -> BTreeSet<u16> {
    let stored = read_versioned::<Ports>(&folder(home).join(PORTS), &mut Sha256::new());
    stored.map(|stored| stored.ports).unwrap_or_default()
}

/// The marker is written first, so that an install which is cut short is still ours to finish. The
/// settings are written last, since they choose the CLI.
pub(super) fn install(
    home: &Home,
    settings: &Settings,
    variables: Option<&Variables>,
) -> io::Result<()> {
    let write = |path: PathBuf, text: &str| {
        fs::create_dir_all(files::parent_of(&path)?)?;
        files::write(&path, text.as_bytes(), None)
    };
    let mut ports = ports(home);
    let earlier = Stored::of(home).ok().flatten().and_then(|stored| stored.settings.port());
    ports.extend(earlier.into_iter().chain(settings.port()));
    let ports = serde_json::to_string(&Ports { version: VERSION, ports })? + "\n";
    for (name, text) in [MARKER, (PORTS, &ports)].into_iter().chain(CODE) {
        write(folder(home).join(name), text)?;
    }
    if let Some(variables) = variables {
        write(home.folder.join(VARIABLES), &(serde_json::to_string_pretty(variables)? + "\n"))?;
    }
    write(settings_path(home), &(serde_json::to_string_pretty(settings)? + "\n"))
}

/// Removes our files, and the folders unless the user has put something in them. A shim that is
/// running sees its settings go, and exits.
pub(super) fn remove(home: &Home) -> io::Result<()> {
    let (folder, variables) = (folder(home), home.folder.join(VARIABLES));
    let _ = fs::remove_dir_all(folder.join("__pycache__"));
    let names = [SETTINGS, PORTS, CACHE, LOG].into_iter().chain(CODE.map(|(name, _)| name));
    for path in
        names.map(|name| folder.join(name)).chain([variables.clone(), folder.join(MARKER.0)])
    {
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    let _ = fs::remove_dir(files::parent_of(&variables)?);
    let _ = fs::remove_dir(folder);
    Ok(())
}
