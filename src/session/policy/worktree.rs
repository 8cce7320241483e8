//! Whether a folder is one of Fusion's worktrees, and whether Git still knows it as one.

use std::fs;
use std::path::{Path, PathBuf};

use crate::hermes::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Worktree {
    pub folder: PathBuf,
    /// The project's main checkout.
    pub project: PathBuf,
}

impl Worktree {
    /// The worktree that an absolute `cwd` is in. A broken worktree is an error, because Git would
    /// ignore it and commit to the checkout around it.
    pub fn around(cwd: &Path) -> Result<Option<Self>, Error> {
        let checkout = cwd.ancestors().find(|folder| folder.join(".git").exists());
        let by_name = worktrees_folder(cwd);
        let by_link = || checkout.and_then(linked_project);
        let Some(project) = by_name.map(|(_, project)| project.to_owned()).or_else(by_link) else {
            return Ok(None);
        };
        // Fusion recognises this message, which must end with the path, and makes a new worktree.
        let broken = |kind| {
            let path = cwd.display();
            Error::InvalidInput(format!(
                "Refusing to start coding agent in {kind} worktree: {path}"
            ))
        };
        if !cwd.is_dir() {
            return Err(broken("missing"));
        }
        let is_own = |folder: &&Path| by_name.is_none_or(|(all, _)| folder.starts_with(all));
        let folder = checkout.filter(is_own).ok_or_else(|| broken("incomplete"))?;
        let state = git_folder(folder).filter(|state| state.join("HEAD").exists());
        if !is_registered(folder, &state.ok_or_else(|| broken("incomplete"))?, &project) {
            return Err(broken("unregistered git"));
        }
        Ok(Some(Self { folder: folder.to_owned(), project }))
    }

    /// The folder inside the main checkout's `.git` that holds this worktree's index and locks.
    pub(super) fn git_state(&self) -> Option<PathBuf> {
        git_folder(&self.folder)
    }

    /// The worktrees of Fusion's tasks: those in the same folder as this one, and those on a
    /// `fusion/` branch. A worktree that the model has made elsewhere is not among them.
    pub(super) fn of_all_tasks(&self) -> Vec<PathBuf> {
        let entries = self.git_state().and_then(|own| own.parent()?.read_dir().ok());
        let folders = entries.into_iter().flatten().flatten().filter_map(|entry| {
            let read = |name| fs::read_to_string(entry.path().join(name)).ok();
            let folder = entry.path().join(read("gitdir")?.trim()).parent()?.canonicalize().ok()?;
            let is_beside = folder.parent() == self.folder.canonicalize().ok()?.parent();
            (is_beside || read("HEAD")?.starts_with("ref: refs/heads/fusion/")).then_some(folder)
        });
        folders.collect()
    }
}

/// The outermost folder above `cwd` in which Fusion keeps worktrees, and its project.
fn worktrees_folder(cwd: &Path) -> Option<(&Path, &Path)> {
    let folders = cwd.ancestors().skip(1).filter_map(|folder| {
        let name = [".worktrees", ".fusion/worktrees"].into_iter().find(|n| folder.ends_with(n))?;
        Some((folder, folder.ancestors().nth(name.split('/').count())?))
    });
    folders.last()
}

/// The main checkout of a linked worktree, if that is a project of Fusion's.
fn linked_project(checkout: &Path) -> Option<PathBuf> {
    let state = git_folder(checkout)?;
    let shared = shared_folder(&state)?;
    let project = if shared.ends_with(".git") { shared.parent()? } else { shared };
    project.join(".fusion").exists().then(|| project.to_owned())
}

/// Whether the project's repository has an entry for this worktree, which leads back to it.
fn is_registered(folder: &Path, state: &Path, project: &Path) -> bool {
    let is_same = |one: &Path, other: &Path| {
        one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
    };
    let mut checkouts = project.ancestors();
    let of_project = checkouts.find_map(git_folder).unwrap_or_else(|| project.to_owned());
    let repository = shared_folder(&of_project).unwrap_or(&of_project);
    let link_back = fs::read_to_string(state.join("gitdir")).unwrap_or_default();
    shared_folder(state)
        .is_some_and(|shared| is_same(shared, repository) || is_same(shared, project))
        && is_same(&state.join(link_back.trim()), &folder.join(".git"))
}

/// Where Git keeps a checkout's state: in its `.git`, or where that file points.
fn git_folder(checkout: &Path) -> Option<PathBuf> {
    let entry = checkout.join(".git");
    if entry.is_dir() {
        return Some(entry);
    }
    let link = fs::read_to_string(entry).ok()?;
    Some(checkout.join(link.strip_prefix("gitdir:")?.trim()))
}

/// The repository's own folder, if `state` is that of a linked worktree.
fn shared_folder(state: &Path) -> Option<&Path> {
    state.parent().filter(|all| all.ends_with("worktrees"))?.parent()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Lays out a project and a linked worktree of it, as Git does. The branch has the folder's
    /// name, with a slash for each `+`.
    pub fn link(project: &Path, folder: &Path) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let state = project.join(".git/worktrees").join(name);
        for made in [&state, folder, &project.join(".fusion")] {
            fs::create_dir_all(made).unwrap();
        }
        fs::write(state.join("HEAD"), format!("ref: refs/heads/{}\n", name.replace('+', "/")))
            .unwrap();
        fs::write(state.join("gitdir"), format!("{}\n", folder.join(".git").display())).unwrap();
        fs::write(folder.join(".git"), format!("gitdir: {}\r\n", state.display())).unwrap();
    }

    #[test]
    fn a_worktree_is_known_by_its_place_or_its_link() {
        for place in ["app/.worktrees/a", "app/.fusion/worktrees/a", "app/.worktrees/m/a", "away"] {
            let scratch = tempfile::tempdir().unwrap();
            let (project, folder) = (scratch.path().join("app"), scratch.path().join(place));
            link(&project, &folder);
            fs::create_dir(folder.join("src")).unwrap();
            assert_eq!(Worktree::around(&project).unwrap(), None);
            let expected = Some(Worktree { folder: folder.clone(), project: project.clone() });
            assert_eq!(Worktree::around(&folder).unwrap(), expected, "{place}");
            assert_eq!(Worktree::around(&folder.join("src")).unwrap(), expected, "{place}");
            if place == "away" {
                fs::remove_dir(project.join(".fusion")).unwrap();
                assert_eq!(Worktree::around(&folder).unwrap(), None);
            }
        }
    }

    #[test]
    fn a_broken_worktree_is_refused_in_the_words_that_fusion_recovers_from() {
        type Damage = fn(&Path) -> std::io::Result<()>;
        let cases: [(&str, Damage); 5] = [
            ("missing", |project| fs::remove_dir_all(project.join(".worktrees"))),
            ("incomplete", |project| fs::remove_file(project.join(".worktrees/a/.git"))),
            ("incomplete", |project| fs::remove_dir_all(project.join(".git/worktrees"))),
            ("unregistered git", |project| fs::write(project.join(".git/worktrees/a/gitdir"), "b")),
            ("unregistered git", |project| {
                link(&project.join("other"), &project.join(".worktrees/a"));
                Ok(())
            }),
        ];
        for (kind, damage) in cases {
            let project = tempfile::tempdir().unwrap();
            let folder = project.path().join(".worktrees/a");
            link(project.path(), &folder);
            damage(project.path()).unwrap();
            assert_eq!(
                Worktree::around(&folder).unwrap_err().to_string(),
                format!("Refusing to start coding agent in {kind} worktree: {}", folder.display())
            );
        }
    }
}
