//! Which files a job changed, whether by an editing tool or by a command.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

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
pub struct Survey(HashMap<PathBuf, (u64, Option<SystemTime>)>);

impl Survey {
    /// `None` if there are too many files.
    pub async fn take(folder: &Path, env: &Environment) -> Option<Self> {
        let listed = ask_git(folder, env).await;
        let folder = folder.to_owned();
        unblock(move || {
            let files = listed.or_else(|| walk(&folder)).filter(|it| it.len() <= FILE_LIMIT)?;
            let stamps = files.into_iter().filter_map(|file| {
                let found = folder.join(&file).symlink_metadata().ok().filter(|it| !it.is_dir())?;
                Some((file, (found.len(), found.modified().ok())))
            });
            Some(Self(stamps.collect()))
        })
        .await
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
async fn ask_git(folder: &Path, env: &Environment) -> Option<Vec<PathBuf>> {
    let git = Git::new(folder, env, Deadline::after(GIT_WAIT))?;
    let args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let listing = git.head(&args, LISTING_LIMIT).await?;
    // A folder that is itself ignored gives an empty list.
    let is_useful = !listing.is_cut && !listing.text.is_empty();
    is_useful.then(|| listing.text.split_terminator('\0').map(PathBuf::from).collect())
}

fn walk(root: &Path) -> Option<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    let mut budget = WALK_LIMIT;
    while let Some(folder) = folders.pop() {
        for entry in root.join(&folder).read_dir().into_iter().flatten().flatten() {
            budget = budget.checked_sub(1)?;
            let name = entry.file_name();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(folder.join(name));
            } else if name != "node_modules" && !name.as_encoded_bytes().starts_with(b".") {
                folders.push(folder.join(name));
            }
        }
    }
    Some(files)
}
