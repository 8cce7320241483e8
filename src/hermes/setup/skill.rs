//! Mirrors a skill into a profile, without ever taking the place of the user's own.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use ts_rs::TS;

use super::files::{self, MARKER};
use crate::hermes::Home;
use crate::links::{Mirror, is_copy_of, mirror_folder};
use crate::process::Environment;

pub const FUSION: &str = "fusion";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Installed,
    AlreadyInstalled,
    Replaced,
    /// Something of the user's has the name.
    Skipped,
    Warning,
}

/// What became of a skill that was to be installed.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "HermesSkillInstallResult")]
pub struct InstallResult {
    #[ts(inline)]
    outcome: Outcome,
    source_dir: Option<String>,
    target_dir: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    reason: Option<String>,
}

/// Installs the skill in `source_dir` into a profile, by default the active one.
pub fn install(
    name: &str,
    source_dir: Option<String>,
    profile: Option<&str>,
    env: &Environment,
) -> InstallResult {
    let (target_dir, (outcome, reason)) = match Home::active(profile, env) {
        Ok(home) => {
            let source = Path::new(source_dir.as_deref().unwrap_or_default());
            let skill = Skill { name, source, home: &home };
            let result = if source_dir.is_some() {
                skill.install()
            } else {
                (Outcome::Warning, Some(format!("the skill \"{name}\" is not bundled here")))
            };
            (skill.target().to_string_lossy().into(), result)
        }
        Err(error) => (String::new(), (Outcome::Warning, Some(error.to_string()))),
    };
    InstallResult { outcome, source_dir, target_dir, reason }
}

/// What stands where the skill belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupant {
    Nothing,
    Current,
    /// Put there by Fusion, or by another copy of this package.
    Earlier,
    Users,
}

pub struct Skill<'a> {
    pub name: &'a str,
    pub source: &'a Path,
    pub home: &'a Home,
}

impl Skill<'_> {
    pub fn target(&self) -> PathBuf {
        self.home.folder.join("skills").join(self.name)
    }

    pub fn occupant(&self) -> Occupant {
        let target = self.target();
        let Ok(metadata) = target.symlink_metadata() else { return Occupant::Nothing };
        let real = fs::canonicalize(&target).ok();
        let is_link = metadata.is_symlink();
        if real.is_some() && real == fs::canonicalize(self.source).ok()
            || !is_link && is_copy_of(self.source, &target)
        {
            Occupant::Current
        } else if files::is_ours(&target)
            || is_bundled_with_fusion(self.name, &target)
            || is_link && self.was_linked_by_fusion(&target)
        {
            Occupant::Earlier
        } else {
            Occupant::Users
        }
    }

    /// The outcome, and the reason for one that did not install.
    pub fn install(&self) -> (Outcome, Option<String>) {
        let target = self.target();
        let failed = |outcome, reason| (outcome, Some(reason));
        if !self.source.join("SKILL.md").is_file() {
            return failed(Outcome::Warning, format!("{} has no SKILL.md", self.source.display()));
        }
        if !self.home.is_usable() {
            let name = &self.home.profile;
            return failed(
                Outcome::Warning,
                format!("there is no profile \"{name}\"; run `hermes profile create {name}`"),
            );
        }
        let outcome = match self.occupant() {
            Occupant::Current => return (Outcome::AlreadyInstalled, None),
            Occupant::Users => {
                let reason = format!(
                    "{} is not Fusion's; rename it to get Fusion's skill",
                    target.display()
                );
                return failed(Outcome::Skipped, reason);
            }
            Occupant::Nothing => Outcome::Installed,
            Occupant::Earlier => Outcome::Replaced,
        };
        match self.place(&target) {
            Ok(()) => (outcome, None),
            // Another load was quicker.
            Err(_) if self.occupant() == Occupant::Current => (Outcome::AlreadyInstalled, None),
            Err(error) => {
                failed(Outcome::Warning, format!("{} was not written: {error}", target.display()))
            }
        }
    }

    /// Whether it is a link of ours or an unchanged copy, with which nothing would be lost.
    pub fn is_removable(&self) -> bool {
        let target = self.target();
        match self.occupant() {
            Occupant::Current => target.is_symlink() || files::is_ours(&target),
            Occupant::Earlier => target.is_symlink(),
            Occupant::Nothing | Occupant::Users => false,
        }
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_dir_all(self.target())
    }

    /// Prepares the skill outside `skills`, where Hermes does not look, and renames it into place.
    fn place(&self, target: &Path) -> io::Result<()> {
        fs::create_dir_all(files::parent_of(target)?)?;
        let stage = tempfile::Builder::new().prefix(".fusion-").tempdir_in(&self.home.folder)?;
        let staged = stage.path().join(self.name);
        let source = std::path::absolute(self.source)?;
        if mirror_folder(&source, &staged)? == Mirror::Copy {
            fs::write(staged.join(MARKER.0), MARKER.1)?;
        }
        match target.symlink_metadata() {
            // The user may have edited a copy.
            Ok(metadata) if metadata.is_dir() => {
                let backups = self.home.folder.join("backups");
                fs::create_dir_all(&backups)?;
                fs::rename(target, files::vacant(&backups.join(format!("skill-{}", self.name))))?;
            }
            // Only a link can be renamed over a link, and not on Windows.
            Ok(_) if cfg!(windows) || !staged.is_symlink() => fs::remove_dir_all(target)?,
            _ => {}
        }
        fs::rename(staged, target)
    }

    /// Fusion links to `…/skill/NAME` within its own install, which an upgrade may have removed.
    fn was_linked_by_fusion(&self, link: &Path) -> bool {
        fs::read_link(link).is_ok_and(|points_to| {
            points_to.ends_with(Path::new("skill").join(self.name))
                || points_to.ends_with(self.name) && !link.exists()
        })
    }
}

/// Fusion leaves no marker in its copies. Their name alone would match a user's skill too.
fn is_bundled_with_fusion(name: &str, folder: &Path) -> bool {
    let page = fs::read_to_string(folder.join("SKILL.md")).unwrap_or_default();
    let signs: &[&str] =
        if name == FUSION { &["fn_task_", "fn_mission_"] } else { &["fn computer"] };
    signs.iter().all(|sign| page.contains(sign))
}
