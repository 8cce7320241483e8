//! The Python plugin that runs inside Hermes: its files, and how a process is told of the bridge.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use super::setup::files::{self, MARKER};
use super::{Config, Home, Target};
use crate::bridge::{self, Bridge, Progress};
use crate::process::Deadline;

/// The name of the plugin, and of the toolset that holds the host's tools.
pub const NAME: &str = "fusion";
/// Tells the companion the bridge's address. It takes the variable out of the environment.
pub(super) const VARIABLE: &str = "FUSION_HERMES_BRIDGE";
/// Exists only where the companion has loaded and reached the bridge.
pub(super) const PROOF_SKILL: &str = "fusion:rules";

/// The marker comes first, so that an interrupted install is still ours to finish.
const FILES: &[(&str, &str)] = &[
    MARKER,
    ("rules.md", include_str!("../../python/companion/rules.md")),
    ("acp.py", include_str!("../../python/companion/acp.py")),
    ("bridge.py", include_str!("../../python/companion/bridge.py")),
    ("gateway.py", include_str!("../../python/companion/gateway.py")),
    ("hooks.py", include_str!("../../python/companion/hooks.py")),
    ("host_tools.py", include_str!("../../python/companion/host_tools.py")),
    ("review.py", include_str!("../../python/companion/review.py")),
    ("__init__.py", include_str!("../../python/companion/__init__.py")),
    ("plugin.yaml", include_str!("../../python/companion/plugin.yaml")),
];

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
    let is_current = |(name, text): &(&str, &str)| {
        fs::read(folder.join(name)).is_ok_and(|has| has == text.as_bytes())
    };
    if files::is_ours(&folder) {
        if FILES.iter().all(is_current) { Files::Current } else { Files::Outdated }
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

/// Whether Hermes should load it. Only its messages prove that it has.
pub fn is_enabled(target: &Target) -> bool {
    is_switched_on(&target.config) && files::is_ours(&folder(&target.home))
}

/// Whether Hermes does load it, shown by a command that loads plugins and calls no model.
pub async fn loads(target: &Target, deadline: &Deadline) -> bool {
    let options = bridge::Options { tools: [].into(), patience: Duration::ZERO, unasked: &[] };
    let Ok(bridge) = Bridge::open(options).await else { return false };
    let launch = target.launch(false).env(VARIABLE, bridge.invite(None));
    if let Ok(running) = launch.args(["tools", "list"]).spawn() {
        running.output("", 0, deadline).await;
    }
    bridge.progress() >= Progress::Loaded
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
