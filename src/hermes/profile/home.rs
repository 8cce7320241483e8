//! The folder of a Hermes profile.

use std::fs;
use std::path::{Path, PathBuf};

use crate::hermes::Error;
use crate::hermes::install::sticky_profile;
use crate::process::Environment;

const DEFAULT: &str = "default";

/// A profile and its folder, which need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Home {
    pub profile: String,
    pub folder: PathBuf,
}

impl Home {
    /// The profile that Hermes would run: the one asked for, else the one that `HERMES_HOME`
    /// points into, else the sticky one.
    pub fn active(profile: Option<&str>, env: &Environment) -> Result<Self, Error> {
        let (root, pointed) = root(env);
        let name = profile.filter(|name| !name.trim().is_empty()).map(str::to_owned);
        let name = name.or(pointed).or_else(|| sticky_profile(&root));
        Self::within(&root, name.as_deref().unwrap_or(DEFAULT))
    }

    /// The profile that is asked for, or else the folder that `HERMES_HOME` names.
    pub fn named(profile: Option<&str>, env: &Environment) -> Result<Self, Error> {
        let (root, pointed) = root(env);
        let name = profile.filter(|name| !name.trim().is_empty()).or(pointed.as_deref());
        Self::within(&root, name.unwrap_or(DEFAULT))
    }

    /// The default profile, and then every other by name.
    pub fn all(env: &Environment) -> Vec<Self> {
        let (root, _) = root(env);
        let entries = fs::read_dir(root.join("profiles")).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| name != DEFAULT);
        names.sort();
        let others = names.iter().filter_map(|name| Self::within(&root, name).ok());
        let default = Self { profile: DEFAULT.into(), folder: root.clone() };
        std::iter::once(default).chain(others.filter(|home| home.folder.is_dir())).collect()
    }

    /// Whether files may be put here. Only `hermes profile create` makes a profile's folder.
    pub fn is_usable(&self) -> bool {
        self.profile == DEFAULT || self.folder.is_dir()
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder.join("config.yaml")
    }

    /// A command of Hermes for this profile, as the user would type it.
    pub fn command(&self, words: &str) -> String {
        format!("hermes -p {} {words}", self.profile)
    }

    /// Where we keep the index of our sessions, and the terminal client's history.
    pub fn own_folder(&self) -> PathBuf {
        self.folder.join("fusion-hermes")
    }

    fn within(root: &Path, name: &str) -> Result<Self, Error> {
        let profile = name.trim().to_ascii_lowercase();
        if !is_profile_name(&profile) {
            return Err(Error::BadProfile { name: name.into() });
        }
        let folder =
            if profile == DEFAULT { root.into() } else { root.join("profiles").join(&profile) };
        Ok(Self { profile, folder })
    }
}

pub(crate) fn is_profile_name(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= 64
        && name.bytes().next().is_some_and(plain)
        && name.bytes().all(|byte| plain(byte) || matches!(byte, b'-' | b'_'))
}

/// The folder of the default profile, and the profile that `HERMES_HOME` points into, if any.
fn root(env: &Environment) -> (PathBuf, Option<String>) {
    let Some(home) = env.setting("HERMES_HOME").map(|home| env.expand_home(home)) else {
        let windows = env.setting("LOCALAPPDATA").filter(|_| cfg!(windows));
        let below_home = if cfg!(windows) { r"AppData\Local\hermes" } else { ".hermes" };
        let usual = || env.home().unwrap_or_default().join(below_home);
        return (windows.map_or_else(usual, |data| Path::new(data).join("hermes")), None);
    };
    // Hermes starts in another folder than the host's.
    let home = std::path::absolute(&home).unwrap_or(home);
    let profiles = home.parent().filter(|parent| parent.ends_with("profiles"));
    let name = home.file_name().and_then(|name| name.to_str());
    match profiles.and_then(Path::parent).zip(name.filter(|name| is_profile_name(name))) {
        Some((root, name)) => (root.into(), Some(name.into())),
        None => (home, None),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn env_at(home: &Path) -> Environment {
        Environment::from_iter([("HERMES_HOME", home.to_str().unwrap())])
    }

    #[test]
    fn default_means_the_default_even_when_another_profile_is_sticky() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("active_profile"), "\u{feff}Work\r\n").unwrap();
        let folder = |name| Home::active(name, &env_at(root.path())).unwrap().folder;
        assert_eq!(folder(None), root.path().join("profiles/work"));
        assert_eq!(folder(Some("default")), root.path());
    }

    #[test]
    fn a_home_inside_a_profile_selects_it_and_still_finds_its_siblings() {
        let root = std::env::temp_dir().join("hermes");
        let env = env_at(&root.join("profiles/work"));
        assert_eq!(Home::active(None, &env).unwrap().profile, "work");
        assert_eq!(Home::active(Some("play"), &env).unwrap().folder, root.join("profiles/play"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_name_escapes_the_home(name in r"[a-z./\\~: -]{1,8}") {
            let root = std::env::temp_dir().join("hermes");
            if let Ok(home) = Home::named(Some(&name), &env_at(&root)) {
                let profiles = root.join("profiles");
                prop_assert!(home.folder == root || home.folder.parent() == Some(&*profiles));
                prop_assert!(!home.profile.contains('.'));
            }
        }
    }
}
