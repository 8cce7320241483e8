//! Holds the paths and commands of one call to the floor and to the worktree's boundary.

#[cfg(test)]
#[cfg(unix)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::boundary::{Boundary, Use};
use super::paths::{Origins, follow_links};
use super::shell::{self, Command};
use super::{Surroundings, floor};
use crate::hermes::tool_arguments::{self, text};
use crate::hermes::tools::Subject;
use crate::worker;

/// One call of a tool, with the folders against which it is judged.
pub struct Reach {
    pub subject: Subject,
    pub args: Value,
    pub used: Use,
    /// Where the tool starts a relative path. Any `cd` of the model's may have changed that.
    pub folder: Option<PathBuf>,
    pub hermes_home: PathBuf,
    pub surroundings: Surroundings,
}

impl Reach {
    /// Gives the commands of the call's shell line, if it has one. It reads the disk. An error is
    /// what the model is told.
    pub fn check(&self) -> Result<BTreeSet<Command>, String> {
        let Surroundings { home, worktree, readable, .. } = &self.surroundings;
        let folder = match self.subject {
            // The workers' server starts in the session's folder, and no `cd` moves it.
            Subject::Worker => worktree.as_ref().map(|own| own.folder.as_path()),
            _ => self.folder.as_deref(),
        };
        let origins = Origins { folder, home: home.as_deref() };
        let paths = self.paths(origins)?;
        let line = tool_arguments::shell_line(self.subject, &self.args)?;
        let reading = line.map(shell::read).unwrap_or_default();
        self.check_floor(&paths, origins)?;

        let Some(worktree) = worktree else { return Ok(reading.commands) };
        let boundary = Boundary { worktree, readable, hermes_home: &self.hermes_home };
        for path in &paths {
            boundary.check_path(&origins.resolve(path)?, self.used)?;
        }
        if self.subject == Subject::WorkerSession {
            boundary.check_path(&origins.resolve(self.folder_of_worker()?)?, self.used)?;
        }
        // The only path among the arguments of a shell line is its `workdir`.
        let workdir = paths.first().map(|path| origins.resolve(path)).transpose()?;
        let folder = workdir.as_deref().or(origins.folder).or(Some(&worktree.folder));
        for (path, change) in &reading.changes {
            boundary.check_change(&Origins { folder, ..origins }.resolve(path)?, *change)?;
        }
        Ok(reading.commands)
    }

    fn paths(&self, origins: Origins) -> Result<Vec<&str>, String> {
        let mut paths = tool_arguments::paths(self.subject, &self.args)?;
        // If the `path` of a search does not exist, Hermes reads it as a list of several paths.
        if let (Subject::Folder, &[path]) = (self.subject, &paths[..])
            && !origins.resolve(path).is_ok_and(|path| path.exists())
        {
            let is_gap = |sign: char| sign == ',' || !path.contains(',') && sign.is_whitespace();
            paths.extend(path.split(is_gap).map(str::trim).filter(|part| !part.is_empty()));
        }
        Ok(paths)
    }

    fn check_floor(&self, paths: &[&str], origins: Origins) -> Result<(), String> {
        let Surroundings { worktree, readable, .. } = &self.surroundings;
        if matches!(self.subject, Subject::CommandLine | Subject::Keystrokes | Subject::Code) {
            let values = self.args.as_object().into_iter().flat_map(|args| args.values());
            let mut texts = values.filter_map(Value::as_str);
            return texts.try_for_each(|text| floor::check_text(text, origins.home));
        }
        // Fusion may keep the session's worktree and its skills in its own folder.
        let skills = readable.iter().filter(|_| self.used == Use::Read);
        let open: Vec<_> = worktree.iter().map(|own| &own.folder).chain(skills).collect();

        for path in paths.iter().copied().chain(tool_arguments::other_paths(&self.args)) {
            let written = origins.resolve(path).unwrap_or_else(|_| path.into());
            for form in [Path::to_owned, follow_links] {
                let (path, home) = (form(&written), origins.home.map(form));
                if !open.iter().any(|folder| path.starts_with(form(folder))) {
                    floor::check_path(&path, home.as_deref())?;
                }
                if let (Subject::Folder, Some(home)) = (self.subject, home) {
                    floor::check_search(&path, &home, may_match_hidden(&self.args))?;
                }
            }
        }
        Ok(())
    }

    /// A worker's session goes on in the folder in which it began, whatever the call says.
    fn folder_of_worker(&self) -> Result<PathBuf, String> {
        let id = text(&self.args, "session_id")?.unwrap_or_default().trim();
        worker::session_folder(&self.surroundings.worker_state, id).ok_or_else(|| {
            "Blocked: the folder of this worker's session is not known, and may be outside the \
             worktree boundary. Delegate the task anew."
                .into()
        })
    }
}

/// A search passes over hidden folders, unless its `file_glob` matches them. `*.md` does not.
fn may_match_hidden(args: &Value) -> bool {
    args["file_glob"].as_str().is_some_and(|glob| {
        glob.ends_with(['*', '?', ']']) || glob.contains("fusion") || glob.contains("*}")
    })
}
