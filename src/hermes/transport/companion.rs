//! Brings the companion into a Hermes as it starts, so that no profile has to be set up for it.
//!
//! Hermes loads the plugins that are bundled with it without being told to, and a variable names
//! their folder. Each process gets a folder of its own, with a link to each of Hermes's plugins and
//! a copy of the companion. The folder is made anew at every start, so it follows an upgrade.

use std::path::Path;
use std::{fs, io};

use tempfile::TempDir;

use super::overlay::Overlay;
use crate::blocking::unblock;
use crate::bridge::{self, AgentFlags, Bridge, Findings, Progress, Role};
use crate::hermes::companion::{FILES, NAME};
use crate::hermes::profile::target::BUNDLED_PLUGINS;
use crate::hermes::{Cause, Error, Features, Settings, Target, exit};
use crate::links::mirror_folder;
use crate::process::{Deadline, Launch, temporary};

/// A skill that only the companion has. `hermes chat` stops at once if a skill to load is missing.
pub(super) const PROOF_SKILL: &str = "fusion:rules";
/// Tells the companion the bridge's port, and a ticket for it.
const ADDRESS: &str = "FUSION_HERMES_BRIDGE";
/// The user's own value of [`BUNDLED_PLUGINS`], which the companion puts back for commands.
const USERS_PLUGINS: &str = "FUSION_HERMES_USERS_PLUGINS";
/// The companion lies in a category of its own. Otherwise a copy in the profile, which may be of
/// another release, would replace it.
const CATEGORY: &str = "fusion-runtime";
const OUTPUT_LIMIT: usize = 64 << 10;

/// The folder of plugins for one process. It must last as long as that process.
#[derive(Default)]
pub(super) struct Plugins {
    _folder: Option<TempDir>,
}

/// Makes `launch` load the companion, which will connect to `bridge` in this role.
pub(super) async fn bring(
    launch: Launch,
    target: &Target,
    overlay: &mut Overlay,
    bridge: &Bridge,
    role: Role,
) -> Result<(Launch, Plugins), Error> {
    let launch = launch.env(ADDRESS, bridge.invite(role));
    // If we cannot tell where Hermes's own plugins are, the profile has a copy of the companion.
    let Some(bundled) = target.bundled_plugins() else { return Ok((launch, Plugins::default())) };
    let folder = unblock(move || make_folder(&bundled)).await.map_err(|error| {
        let reason =
            format!("Fusion's companion could not be written to a temporary folder: {error}");
        Error::without_companion(&reason)
    })?;
    let path = folder.path().to_string_lossy();
    overlay.keep_variable(BUNDLED_PLUGINS, &*path);
    let users = target.variable(BUNDLED_PLUGINS).unwrap_or_default();
    let launch = launch.env(BUNDLED_PLUGINS, path).env(USERS_PLUGINS, users);
    Ok((launch, Plugins { _folder: Some(folder) }))
}

/// The error for a process in which the companion has not come as far as it should have.
pub(super) fn absence(bridge: &Bridge) -> Error {
    match (bridge.breakage(), bridge.progress()) {
        (Some(breakage), _) => Error::without_companion(&format!(
            "Fusion's companion does not work with this Hermes ({breakage}). Update this package"
        )),
        (None, Progress::Absent) => Error::without_companion(&format!(
            "Hermes did not load Fusion's companion. If its launcher sets {BUNDLED_PLUGINS} \
             itself, run `fusion-hermes setup`; otherwise see `fusion-hermes doctor`"
        )),
        (None, Progress::Loaded | Progress::HoldsAgent) => Error::runs_elsewhere(),
    }
}

/// The true cause of a failed turn, if that lies with the companion.
pub(super) fn explain(error: Error, bridge: &Bridge) -> Error {
    let is_companions = bridge.breakage().is_some() || error.cause() == Some(Cause::NoCompanion);
    if is_companions { absence(bridge) } else { error }
}

/// Starts Hermes with the companion, which builds an agent as for a session and calls no model.
pub async fn check(
    target: &Target,
    features: Features,
    deadline: &Deadline,
) -> Result<Findings, Error> {
    let bridge = Bridge::open(bridge::Options::default()).await.map_err(Error::NoPort)?;
    let mut overlay = Overlay::new(target, features);
    let role = Role::Check(agent_flags(&target.settings));
    let (launch, _plugins) =
        bring(target.launch(true), target, &mut overlay, &bridge, role).await?;
    let running = overlay.apply(launch).args(["fusion-check"]).spawn()?;
    let mut output = running.output("", OUTPUT_LIMIT, deadline).await;
    output.child.stop().await;
    let exit = output.end?;
    bridge.take_findings().ok_or_else(|| match bridge.progress() {
        Progress::Absent => absence(&bridge),
        _ => exit::explain(exit, &output.stdout, &output.stderr),
    })
}

pub(super) fn agent_flags(settings: &Settings) -> AgentFlags {
    let Settings { model, provider, max_turns, .. } = settings.clone();
    AgentFlags { model, provider, max_turns }
}

fn make_folder(bundled: &Path) -> io::Result<TempDir> {
    let folder = temporary().tempdir()?;
    // Hermes takes a folder that is missing for an empty one.
    for entry in fs::read_dir(bundled).into_iter().flatten() {
        let entry = entry?;
        if entry.path().is_dir() && entry.file_name() != CATEGORY {
            mirror_folder(&entry.path(), &folder.path().join(entry.file_name()))?;
        }
    }
    let own = folder.path().join(CATEGORY).join(NAME);
    fs::create_dir_all(&own)?;
    FILES.iter().try_for_each(|(name, text)| fs::write(own.join(name), text))?;
    Ok(folder)
}
