//! Which files a job changed, whether by an editing tool or by a command.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::{DirEntry, WalkDir};

use crate::blocking::unblock;
use crate::git::Git;
use crate::process::{Deadline, Environment};

/// In a larger project, only what the CLI says that it edited is listed.
const FILE_LIMIT: usize = 100_000;
const LISTING_LIMIT: usize = 16 << 20;
/// Lower without git, because nothing then says what to ignore.
const WALK_LIMIT: usize = 10_000;
const GIT_WAIT: Duration = Duration::from_secs(10);

/// The size and the time of each file of a folder, by its path within that folder.
pub struct Survey(HashMap<PathBuf, Stamp>);

type Stamp = (u64, Option<SystemTime>);

enum Entry {
    File(Stamp),
    /// A submodule or another nested repository. Git lists its folder, and none of its files.
    Repository,
}

impl Survey {
    /// `None` if there are too many files.
    pub async fn take(folder: &Path, env: &Environment) -> Option<Self> {
        let deadline = Deadline::after(GIT_WAIT);
        let (mut survey, mut repositories) = (Self(HashMap::new()), vec![PathBuf::new()]);
        while let Some(inner) = repositories.pop() {
            let place = folder.join(&inner);
            let listed = ask_git(&place, env, deadline.clone()).await;
            let entries = unblock(move || {
                let paths = listed.or_else(|| walk(&place)).filter(|it| it.len() <= FILE_LIMIT)?;
                let entries =
                    paths.into_iter().filter_map(|path| Some((examine(&place, &path)?, path)));
                Some(entries.collect::<Vec<_>>())
            });
            for (entry, path) in entries.await? {
                match entry {
                    Entry::File(stamp) => drop(survey.0.insert(inner.join(path), stamp)),
                    Entry::Repository => repositories.push(inner.join(path)),
                }
            }
            (survey.0.len() <= FILE_LIMIT).then_some(())?;
        }
        Some(survey)
    }

    /// The files that have been added, changed or removed since.
    pub async fn changes(self, folder: &Path, env: &Environment) -> Vec<PathBuf> {
        let (Self(mut before), Some(Self(mut now))) = (self, Self::take(folder, env).await) else {
            return Vec::new();
        };
        now.retain(|file, stamp| before.remove(file) != Some(*stamp));
        // A file that is only ignored now has not been removed.
        let removed = before.into_keys().filter(|it| folder.join(it).symlink_metadata().is_err());
        now.into_keys().chain(removed).collect()
    }
}

/// Each path once, in order, and relative to `folder` if it is inside.
pub fn list(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    let name = |file: PathBuf| {
        let file = folder.join(file);
        let file: PathBuf = file.strip_prefix(folder).unwrap_or(&file).components().collect();
        file.to_string_lossy().into_owned()
    };
    files.into_iter().map(name).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Unlike `git status`, this reads no file, and still sees a change once it is committed.
async fn ask_git(folder: &Path, env: &Environment, deadline: Deadline) -> Option<Vec<PathBuf>> {
    let git = Git::new(folder, env, deadline)?;
    let args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let listing = git.head(&args, LISTING_LIMIT).await?;
    // A folder that is itself ignored gives an empty list.
    let is_useful = !listing.is_cut && !listing.text.is_empty();
    is_useful.then(|| listing.text.split_terminator('\0').map(PathBuf::from).collect())
}

fn examine(folder: &Path, path: &Path) -> Option<Entry> {
    let place = folder.join(path);
    let found = place.symlink_metadata().ok()?;
    if found.is_dir() {
        // Inside a submodule that is not checked out, git lists the folder itself.
        return (place != folder && place.join(".git").exists()).then_some(Entry::Repository);
    }
    Some(Entry::File((found.len(), found.modified().ok())))
}

fn walk(root: &Path) -> Option<Vec<PathBuf>> {
    let is_skipped = |entry: &DirEntry| {
        let name = entry.file_name();
        entry.file_type().is_dir()
            && (name == "node_modules" || name.as_encoded_bytes().starts_with(b"."))
    };
    let entries = WalkDir::new(root).min_depth(1).into_iter().filter_entry(|it| !is_skipped(it));
    let entries: Vec<_> = entries.flatten().take(WALK_LIMIT + 1).collect();
    let files = entries.iter().filter(|entry| !entry.file_type().is_dir());
    let paths = files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_owned()));
    (entries.len() <= WALK_LIMIT).then(|| paths.collect())
}
