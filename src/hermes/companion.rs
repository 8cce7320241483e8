//! The Python plugin that runs inside Hermes: its files, and how a process is told of the bridge.

use std::path::PathBuf;
use std::{fs, io};

use super::files::{self, MARKER};
use super::{Config, Home, Target};
use crate::process::{Deadline, Launch};

/// The name of the plugin, and of its toolset on `chat`.
pub const NAME: &str = "fusion";
/// ACP offers a plugin's tools only if they join its own toolset.
pub const ACP_TOOLSET: &str = "hermes-acp";
/// Exists only where the companion has loaded and reached the bridge.
pub(super) const PROOF_SKILL: &str = "fusion:rules";

/// The marker comes first, so that an interrupted install is still ours to finish.
const FILES: [(&str, &str); 4] = [
    MARKER,
    ("rules.md", include_str!("../../companion/rules.md")),
    ("__init__.py", include_str!("../../companion/__init__.py")),
    ("plugin.yaml", include_str!("../../companion/plugin.yaml")),
];

/// What a process needs to reach the bridge.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub address: &'a str,
    /// The turn must not begin without the companion.
    pub must_load: bool,
}

impl Link<'_> {
    pub(super) fn connect(self, launch: Launch) -> Launch {
        launch.env("FUSION_HERMES_BRIDGE", self.address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    Absent,
    Current,
    Outdated,
    /// A plugin of the user's has the name.
    Users,
}

pub fn folder(home: &Home) -> PathBuf {
    home.folder.join("plugins").join(NAME)
}

pub fn files(home: &Home) -> Files {
    let folder = folder(home);
    let is_current = |(name, text): (&str, &str)| {
        fs::read(folder.join(name)).is_ok_and(|has| has == text.as_bytes())
    };
    if files::is_ours(&folder) {
        if FILES.into_iter().all(is_current) { Files::Current } else { Files::Outdated }
    } else if folder.symlink_metadata().is_err()
        || fs::read_dir(&folder).is_ok_and(|mut all| all.next().is_none())
    {
        Files::Absent
    } else {
        Files::Users
    }
}

pub fn is_switched_on(config: &Config) -> bool {
    config.lists("plugins.enabled", NAME) && !config.lists("plugins.disabled", NAME)
}

/// Whether Hermes should load it. Only its greeting proves that it has.
pub fn is_enabled(target: &Target) -> bool {
    is_switched_on(&target.config) && files::is_ours(&folder(&target.home))
}

/// Runs a command for which Hermes loads its plugins, and which calls no model.
pub async fn load_once(target: &Target, address: &str, deadline: &Deadline) {
    let launch = Link { address, must_load: false }.connect(target.launch(false));
    if let Ok(running) = launch.args(["tools", "list"]).spawn() {
        running.output("", 0, deadline).await;
    }
}

pub fn install(home: &Home) -> io::Result<()> {
    let folder = folder(home);
    fs::create_dir_all(&folder)?;
    FILES
        .iter()
        .try_for_each(|(name, text)| files::write(&folder.join(name), text.as_bytes(), None))
}

/// Brings the files up to date where they were set up before.
pub fn refresh(home: &Home) -> io::Result<()> {
    if files(home) == Files::Outdated { install(home) } else { Ok(()) }
}

/// Removes our files, and the folder unless the user has put something in it.
pub fn remove(home: &Home) -> io::Result<()> {
    let folder = folder(home);
    let _ = fs::remove_dir_all(folder.join("__pycache__"));
    for (name, _) in FILES.iter().rev() {
        match fs::remove_file(folder.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    let _ = fs::remove_dir(folder);
    Ok(())
}
