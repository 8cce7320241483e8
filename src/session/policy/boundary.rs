//! Keeps a session that runs in a worktree inside that worktree.

use std::path::{Path, PathBuf};

use super::paths::{below, follow_links, is_below};
use super::shell::Change;
use super::worktree::Worktree;

/// The folders of its home in which Hermes saves a long result, and tells the model to read it.
/// The names without `cache/` are those of older homes.
const SAVED_RESULTS: &str = "cache/computer_use cache/delegation cache/documents cache/exec \
    cache/spillover cache/terminal-output cache/web delegation_cache document_cache web_cache";
/// How the names of the temporary folders begin that Hermes uses for the same.
const TEMPORARY_RESULTS: [&str; 2] = ["hermes-results", "hermes_kernel_"];

pub struct Boundary<'a> {
    pub worktree: &'a Worktree,
    /// What may be read although it lies outside.
    pub readable: &'a [PathBuf],
    pub hermes_home: &'a Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
}

/// As in Fusion, a path is open if it is so as written or with its links followed, so that a
/// worktree may link to a shared `node_modules`. An error is what the model is told.
impl Boundary<'_> {
    /// A tool may use only what is open to the session.
    pub fn check_path(&self, path: &Path, used: Use) -> Result<(), String> {
        let is_readable =
            || self.readable.iter().any(|root| is_below(path, root)) || self.is_saved_result(path);
        if self.is_open(path, used) || used == Use::Read && is_readable() {
            return Ok(());
        }
        Err(format!(
            "Blocked: {} is outside the worktree boundary. Work in {}. Beyond it, only \
             .fusion/memory and tasks' attachments are open, and for reading, tasks' PROMPT.md \
             and task.json and this session's skills.",
            path.display(),
            self.worktree.folder.display()
        ))
    }

    /// A command may change anything but the main checkout and the worktrees of other tasks.
    pub fn check_change(&self, path: &Path, change: Change) -> Result<(), String> {
        let Worktree { folder, project } = self.worktree;
        // `cp a attachments` writes inside that folder, which is open although the folder is not.
        let target = if change == Change::Write { path.join("file") } else { path.into() };
        let is_hit = |checkout: &PathBuf| {
            is_below(path, checkout) || change == Change::Removal && is_below(checkout, path)
        };
        if self.is_open(&target, Use::Write)
            || self.worktree.git_state().is_some_and(|state| is_below(path, &state))
            || !is_hit(project) && !self.worktree.of_all_tasks().iter().any(is_hit)
        {
            return Ok(());
        }
        Err(format!(
            "Blocked: this command would change {}, which is outside the worktree boundary. The \
             main checkout and other tasks' worktrees may only be read. Make changes in {}, and \
             go back there first if a `cd` has left it.",
            path.display(),
            folder.display()
        ))
    }

    fn is_open(&self, path: &Path, used: Use) -> bool {
        is_below(path, &self.worktree.folder)
            || below(path, &self.worktree.project).is_some_and(|path| is_shared(&path, used))
    }

    fn is_saved_result(&self, path: &Path) -> bool {
        let real = follow_links(path);
        let names = real.iter().rev().take(2).filter_map(|name| name.to_str());
        let mut temporary = names.filter(|_| !is_below(path, &self.worktree.project));
        temporary.any(|name| TEMPORARY_RESULTS.iter().any(|start| name.starts_with(start)))
            || SAVED_RESULTS.split(' ').any(|folder| is_below(path, &self.hermes_home.join(folder)))
    }
}

/// Whether Fusion opens this path of the main checkout to all its worktrees.
fn is_shared(path: &Path, used: Use) -> bool {
    let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    match parts[..] {
        [".fusion", "memory", ..] | [".fusion", "tasks", _, "attachments", _, ..] => true,
        [".fusion", "tasks", _, "PROMPT.md" | "task.json"] => used == Use::Read,
        _ => false,
    }
}
