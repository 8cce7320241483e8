//! Puts files into a Hermes home so that a reader, or a crash, never meets half of one.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Marks a folder as put there by this package, and so as ours to replace.
pub const MARKER: (&str, &str) =
    (".fusion-hermes.json", include_str!("../../../skills/fusion/.fusion-hermes.json"));

pub fn is_ours(folder: &Path) -> bool {
    folder.join(MARKER.0).is_file()
}

/// Replaces a file in one step. `like` lends it its mode and, where allowed, its owner.
pub fn write(path: &Path, contents: &[u8], like: Option<&fs::Metadata>) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(parent_of(path)?)?;
    file.write_all(contents)?;
    if let Some(original) = like {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and only root can meet another user's.
            let _ = fchown(file.as_file(), Some(original.uid()), Some(original.gid()));
        }
        file.as_file().set_permissions(original.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

pub fn parent_of(path: &Path) -> io::Result<&Path> {
    path.parent().ok_or_else(|| io::Error::other("it has no parent folder"))
}

/// `path`, or the first of `path.1`, `path.2` and so on where nothing is yet.
pub fn vacant(path: &Path) -> PathBuf {
    let numbered = (1..u32::MAX).map(|number| format!("{}.{number}", path.display()).into());
    std::iter::once(path.to_owned())
        .chain(numbered)
        .find(|path: &PathBuf| path.symlink_metadata().is_err())
        .unwrap_or_else(|| path.into())
}
