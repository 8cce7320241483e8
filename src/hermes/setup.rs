//! Works out what setting up a profile, or undoing that, would change. Nothing is written until a
//! change is applied.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde_json::json;

use super::companion::{self, Files};
use super::config_edit::{Entry, File, Member, Refusal};
use super::skill::{self, Occupant, Skill};
use super::{Config, Home};
use crate::process::Environment;

pub const WORKERS: &str = "workers";
/// Just above the hour that a delegated job may take. Hermes would give up after minutes.
const WORKER_TIMEOUT_SECONDS: u32 = 3660;
const PLUGIN: Entry =
    Entry { path: &["plugins", "enabled"], member: Member::Item(companion::NAME) };

pub struct Wish<'a> {
    /// The folder that this package is installed in.
    pub package: &'a Path,
    pub env: &'a Environment,
    pub workers: bool,
    pub undo: bool,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub changes: Vec<Change<'a>>,
    /// What is left alone, and does no harm.
    pub notes: Vec<String>,
    /// What the user has to do.
    pub obstacles: Vec<String>,
}

pub enum Change<'a> {
    InstallSkill { home: &'a Home, source: PathBuf },
    RemoveSkill { home: &'a Home, source: PathBuf },
    InstallCompanion(&'a Home),
    RemoveCompanion(&'a Home),
    Edit { file: File, text: String, what: String },
}

impl<'a> Plan<'a> {
    pub fn new(home: &'a Home, wish: &Wish) -> Self {
        let mut plan = Self::default();
        if !home.is_usable() {
            plan.obstacles.push(format!(
                "There is no such profile. Run `hermes profile create {}`.",
                home.profile
            ));
            return plan;
        }
        let mut entries = Vec::new();
        if !(wish.undo && wish.workers) {
            plan.skill(home, wish);
            entries.extend(plan.companion(home, wish).then_some(PLUGIN));
        }
        entries.extend((wish.undo || wish.workers).then(|| workers(wish)));
        plan.edit(home, &entries, wish.undo);
        plan
    }

    fn skill(&mut self, home: &'a Home, wish: &Wish) {
        let source = wish.package.join("skills").join(skill::FUSION);
        let skill = Skill { name: skill::FUSION, source: &source, home };
        match (skill.occupant(), wish.undo) {
            (Occupant::Nothing | Occupant::Earlier, false) => {
                self.changes.push(Change::InstallSkill { home, source });
            }
            (Occupant::Users, false) => {
                self.notes.push(format!("{} is your own, and stays.", skill.target().display()));
            }
            (_, true) if skill.is_removable() => {
                self.changes.push(Change::RemoveSkill { home, source });
            }
            _ => {}
        }
    }

    /// Returns whether the plugin's name in `config.yaml` is ours to edit.
    fn companion(&mut self, home: &'a Home, wish: &Wish) -> bool {
        match (companion::files(home), wish.undo) {
            (Files::Users, undo) => {
                let folder = companion::folder(home);
                self.obstacles.extend(
                    (!undo).then(|| format!("{} is another plugin. Rename it.", folder.display())),
                );
                return false;
            }
            (Files::Absent | Files::Outdated, false) => {
                self.changes.push(Change::InstallCompanion(home));
            }
            (Files::Current | Files::Outdated, true) => {
                self.changes.push(Change::RemoveCompanion(home));
            }
            (Files::Current, false) | (Files::Absent, true) => {}
        }
        if !wish.undo && Config::read(home).lists("plugins.disabled", companion::NAME) {
            self.obstacles.push(format!(
                "`plugins.disabled` in config.yaml lists {}. Take it out.",
                companion::NAME
            ));
        }
        true
    }

    fn edit(&mut self, home: &Home, entries: &[Entry], undo: bool) {
        let path = home.config_path();
        let edit = if undo { Entry::remove_from } else { Entry::add_to };
        let (verb, by_hand) = if undo { ("remove from", "Remove") } else { ("add to", "Add") };
        let mut give_up = |entry: &Entry, refusal: &Refusal| {
            let lines = entry.as_yaml();
            self.obstacles.push(format!(
                "{} is left alone, because {refusal}. {by_hand} this yourself:\n{lines}",
                path.display()
            ));
        };
        let file = match File::read(&path) {
            Ok(file) => file,
            Err(refusal) => return entries.iter().for_each(|entry| give_up(entry, &refusal)),
        };
        let (mut text, mut lines) = (file.text.clone(), String::new());
        for entry in entries {
            match edit(entry, &text) {
                Ok(edited) if edited == text => {}
                Ok(edited) => (text, lines) = (edited, lines + &entry.as_yaml()),
                Err(refusal) => give_up(entry, &refusal),
            }
        }
        if undo
            && let Some(original) =
                file.backups().find(|backup| leads_to(backup, entries, &file.text))
        {
            // It also knows whether the keys above the entries were there before.
            text = original;
        }
        if text != file.text {
            let what = format!(
                "{verb} {}:\n      {}",
                path.display(),
                lines.trim_end().replace('\n', "\n      ")
            );
            self.changes.push(Change::Edit { file, text, what });
        }
    }
}

/// Whether `now` is `backup` with some of the entries added, and `backup` has none of them.
fn leads_to(backup: &str, entries: &[Entry], now: &str) -> bool {
    let has = |entry: &&Entry, text: &str| entry.add_to(text).is_ok_and(|added| added == text);
    let mut added = entries.iter().filter(|entry| has(entry, now));
    !entries.iter().any(|entry| has(&entry, backup))
        && added
            .try_fold(backup.to_owned(), |text, entry| entry.add_to(&text))
            .is_ok_and(|text| text == now)
}

/// Hermes gives an MCP server few variables, so the paths are absolute.
fn workers(wish: &Wish) -> Entry {
    let node = wish.env.which("node").unwrap_or_else(|| "node".into());
    let script = wish.package.join("bin").join("fusion-hermes.js");
    let server = json!({
        "command": node.to_string_lossy(),
        "args": [script.to_string_lossy(), "mcp"],
        "timeout": WORKER_TIMEOUT_SECONDS,
    });
    Entry { path: &["mcp_servers"], member: Member::Pair(WORKERS, server) }
}

impl Change<'_> {
    /// Returns the backup that it made, if any.
    pub fn apply(&self) -> io::Result<Option<PathBuf>> {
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
            Self::Edit { what, .. } => what,
        })
    }
}
