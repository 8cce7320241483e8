//! The copy of the companion in a profile, for a Hermes that cannot be handed it as it starts.

use std::path::PathBuf;
use std::{fs, io};

use super::files::{self, MARKER};
use crate::blocking::unblock;
use crate::hermes::companion::FILES;
pub use crate::hermes::companion::NAME;
use crate::hermes::{Config, Home, Target};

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

/// Whether Hermes should load the copy. Only the companion's messages prove that it has.
pub fn is_enabled(home: &Home, config: &Config) -> bool {
    config.lists("plugins.enabled", NAME) && files::is_ours(&folder(home))
}

/// Sees to it that `target` can load the companion, or else says why it cannot, after a "because".
pub async fn prepare(target: &Target) -> Result<(), String> {
    let Target { home, config, .. } = target;
    let is_on = |value: &str| matches!(&*value.trim().to_lowercase(), "1" | "true" | "yes" | "on");
    if target.variable("HERMES_SAFE_MODE").is_some_and(is_on) {
        return Err("HERMES_SAFE_MODE keeps Fusion's companion out of Hermes. Unset it".into());
    }
    if config.lists("plugins.disabled", NAME) {
        let path = home.config_path();
        return Err(format!(
            "`plugins.disabled` in {} lists Fusion's companion, `{NAME}`. Take it out",
            path.display()
        ));
    }
    let is_isolated =
        config.text("plugins.isolation").is_some_and(|mode| mode.eq_ignore_ascii_case("host"));
    if is_isolated && target.bundled_plugins().is_none() {
        return Err(format!(
            "`plugins.isolation: host` keeps Fusion's companion out of the process that runs the tools. Run `{}`",
            home.command("config set plugins.isolation in_process")
        ));
    }
    if is_enabled(home, config) {
        // A copy from another release would not speak this one's protocol.
        let copy = home.clone();
        let refreshed = unblock(move || refresh(&copy)).await;
        if target.bundled_plugins().is_none() {
            let folder = folder(home);
            return refreshed.map_err(|error| format!("{} is outdated: {error}", folder.display()));
        }
    }
    target.bundled_plugins().map(drop).ok_or_else(|| {
        format!(
            "this Hermes loads Fusion's companion only from a profile. \
             Run `fusion-hermes setup --profile {}`",
            home.profile
        )
    })
}

pub fn install(home: &Home) -> io::Result<()> {
    let folder = folder(home);
    fs::create_dir_all(&folder)?;
    // The marker comes first, so that an interrupted install is still ours to finish.
    let mut all = [&MARKER].into_iter().chain(FILES);
    all.try_for_each(|(name, text)| files::write(&folder.join(name), text.as_bytes(), None))
}

/// Brings the files up to date where they were set up before.
pub fn refresh(home: &Home) -> io::Result<()> {
    if files(home) == Files::Outdated { install(home) } else { Ok(()) }
}

/// Removes the copy, with the modules that earlier releases had. Any other file is the user's.
pub fn remove(home: &Home) -> io::Result<()> {
    let folder = folder(home);
    let _ = fs::remove_dir_all(folder.join("__pycache__"));
    let names = FILES.iter().rev().map(|(name, _)| *name);
    for name in names.chain(["acp.py", "review.py", MARKER.0]) {
        match fs::remove_file(folder.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    let _ = fs::remove_dir(folder);
    Ok(())
}
