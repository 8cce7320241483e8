//! The private temporary folder in which a CLI runs.
//!
//! A shim may run for weeks, and systems clean their temporary folders meanwhile. So the folder is
//! checked before each use, and replaced if it has gone.

#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::process::Environment;

const PREFIX: &str = "hermes-shim-";

pub struct Scratch {
    parent: PathBuf,
    /// The last one is in use. A process that is still running may write to an earlier one.
    folders: Mutex<Vec<PathBuf>>,
}

impl Scratch {
    pub fn new(env: &Environment) -> io::Result<Self> {
        let parent = env.setting(if cfg!(windows) { "TEMP" } else { "TMPDIR" });
        let parent = parent.map_or_else(std::env::temp_dir, PathBuf::from);
        fs::create_dir_all(&parent)?;
        Ok(Self { folders: Mutex::new(vec![create_in(&parent, PREFIX)?.keep()]), parent })
    }

    /// The folder's path. A replacement gets a new name, since another user may have taken the old one.
    pub fn path(&self) -> PathBuf {
        let mut folders = self.folders.lock();
        if !folders.last().is_some_and(|folder| is_ours(folder)) {
            match fs::create_dir_all(&self.parent).and_then(|()| create_in(&self.parent, PREFIX)) {
                Ok(new) => folders.push(new.keep()),
                Err(error) => tracing::warn!(%error, "the temporary folder cannot be replaced"),
            }
        }
        folders.last().expect("there is always a folder").clone()
    }

    /// A private folder within it, for one process.
    pub fn subfolder(&self) -> io::Result<TempDir> {
        create_in(&self.path(), "")
    }

    /// Whether something that was put in the folder is still there.
    pub fn still_holds(&self, path: &Path) -> bool {
        path.starts_with(self.path()) && path.exists()
    }

    /// Removes the folders now. Their last owner may be an object that JavaScript has yet to collect.
    pub fn remove(&self) {
        for folder in self.folders.lock().iter().filter(|folder| is_ours(folder)) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}

fn create_in(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(fs::Permissions::from_mode(0o700));
    builder.prefix(prefix).tempdir_in(parent)
}

/// Whether `path` is a folder that our user owns.
fn is_ours(path: &Path) -> bool {
    let found = path.symlink_metadata().ok();
    #[cfg(unix)]
    let found = found.filter(|found| found.uid() == nix::unistd::geteuid().as_raw());
    found.is_some_and(|found| found.is_dir())
}
