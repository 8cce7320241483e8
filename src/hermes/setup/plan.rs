//! What setup is asked for, and the changes that come of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::companion;
use super::config_edit::File;
use super::shim_plugin;
use super::skill::{self, Skill};
use crate::hermes::Home;
use crate::process::Environment;

#[expect(clippy::struct_excessive_bools, reason = "each is a part to set up")]
pub struct SetupRequest<'a> {
    /// The folder that this package is installed in.
    pub package: &'a Path,
    pub env: &'a Environment,
    /// Whether the parts below are to be removed, and not added.
    pub undo: bool,
    pub skill: bool,
    /// A copy of the companion, which most installs of Hermes do not need.
    pub companion: bool,
    pub workers: bool,
    pub shim: Option<&'a ShimChoice>,
}

/// The CLI that is to answer.
#[derive(Default)]
pub struct ShimChoice {
    pub command: PathBuf,
    /// `None` leaves it as it is.
    pub profile: Option<&'static str>,
    pub fallback_command: Option<PathBuf>,
    /// The model that the user named.
    pub model: Option<String>,
    pub default_model: String,
    pub has_vision: bool,
    /// The environment that the shim is to run with. `None` leaves it as it is.
    pub variables: Option<BTreeMap<String, String>>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub changes: Vec<Change<'a>>,
    /// What is left alone, and does no harm.
    pub notes: Vec<String>,
    /// What the user has to do first. A plan with an obstacle has no changes.
    pub obstacles: Vec<String>,
}

pub enum Change<'a> {
    InstallSkill {
        home: &'a Home,
        source: PathBuf,
    },
    RemoveSkill {
        home: &'a Home,
        source: PathBuf,
    },
    InstallCompanion(&'a Home),
    RemoveCompanion(&'a Home),
    InstallShim {
        home: &'a Home,
        settings: shim_plugin::Settings,
        variables: Option<shim_plugin::Variables>,
    },
    RemoveShim(&'a Home),
    Edit {
        file: File,
        text: String,
        what: String,
    },
}

impl SetupRequest<'_> {
    /// Node and the script of `fusion-hermes`. Hermes may have another PATH, so both are absolute.
    /// The Node of an earlier setup stays for as long as it is there.
    pub(super) fn launcher(&self, earlier_node: &Path) -> [PathBuf; 2] {
        let kept =
            (earlier_node.is_absolute() && earlier_node.is_file()).then(|| earlier_node.to_owned());
        let node = kept.or_else(|| self.env.which("node")).unwrap_or_else(|| "node".into());
        [node, self.package.join("bin").join("fusion-hermes.js")]
    }
}

impl Plan<'_> {
    /// Makes the changes, and returns the backup of `config.yaml` if it made one.
    ///
    /// The edit comes first, since it is the likeliest to be refused. It is taken back if an install
    /// then fails, or it might name a shim that is not there. The next setup finishes all else.
    pub fn apply(&self) -> Result<Option<PathBuf>, String> {
        let (edit, others): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|it| matches!(it, Change::Edit { .. }));
        let is_undoing = others.iter().any(|change| matches!(change, Change::RemoveShim(_)));
        let apply = |change: &&Change| {
            change.apply().map_err(|error| format!("could not {change}\nbecause {error}"))
        };
        let backup = edit.first().map(apply).transpose()?.flatten();
        let outcome = others.iter().try_for_each(|change| apply(change).map(drop));
        if let (Err(_), [Change::Edit { file, .. }], false) = (&outcome, &edit[..], is_undoing) {
            let _ = file.restore(backup.as_deref());
        }
        outcome.map(|()| backup)
    }
}

impl Change<'_> {
    /// Returns the backup that it made, if any.
    fn apply(&self) -> io::Result<Option<PathBuf>> {
        match self {
            Self::InstallSkill { home, source } => {
                match (Skill { name: skill::FUSION, source, home }).install() {
                    (_, Some(reason)) => Err(io::Error::other(reason)),
                    (_, None) => Ok(()),
                }
            }
            Self::RemoveSkill { home, source } => {
                Skill { name: skill::FUSION, source, home }.remove()
            }
            Self::InstallCompanion(home) => companion::install(home),
            Self::RemoveCompanion(home) => companion::remove(home),
            Self::InstallShim { home, settings, variables } => {
                shim_plugin::install(home, settings, variables.as_ref())
            }
            Self::RemoveShim(home) => shim_plugin::remove(home),
            Self::Edit { file, text, .. } => return file.replace(text),
        }
        .map(|()| None)
    }
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::InstallSkill { .. } => "install the skill as skills/fusion",
            Self::RemoveSkill { .. } => "remove the skill from skills/fusion",
            Self::InstallCompanion(_) => "install the companion as plugins/fusion",
            Self::RemoveCompanion(_) => "remove the companion from plugins/fusion",
            Self::InstallShim { settings, .. } => {
                let command = settings.text("command").unwrap_or_default();
                return write!(
                    formatter,
                    "install plugins/hermes-shim, which starts the shim over {command}"
                );
            }
            Self::RemoveShim(_) => "remove plugins/hermes-shim",
            Self::Edit { what, .. } => what,
        })
    }
}
