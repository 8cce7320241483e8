//! Links to folders, and copies where the file system has no links.

use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mirror {
    Link,
    Copy,
}

/// Makes `place` show what `folder` holds, as a copy if the file system has no links, as FAT has
/// none. `folder` must be absolute.
pub fn mirror_folder(folder: &Path, place: &Path) -> io::Result<Mirror> {
    match link_folder(folder, place) {
        Ok(()) => return Ok(Mirror::Link),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
        Err(_) => {}
    }
    for pair in walk(folder, place) {
        match pair? {
            (from, to) if from.is_dir() => fs::create_dir_all(to)?,
            (from, to) => drop(fs::copy(from, to)?),
        }
    }
    Ok(Mirror::Copy)
}

pub fn is_copy_of(folder: &Path, copy: &Path) -> bool {
    walk(folder, copy).all(|pair| {
        pair.is_ok_and(|(from, to)| from.is_dir() || fs::read(from).ok() == fs::read(to).ok())
    })
}

/// Makes `link` lead to `folder`, which must be absolute. On Windows it is a junction, because a
/// symbolic link needs a right that most users lack.
pub fn link_folder(folder: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(folder, link);
    #[cfg(windows)]
    return junction::create(folder, link);
}

/// `folder` and all below it, each with its place in a copy at `copy`.
fn walk(folder: &Path, copy: &Path) -> impl Iterator<Item = io::Result<(PathBuf, PathBuf)>> {
    walkdir::WalkDir::new(folder).into_iter().map(move |entry| {
        let from = entry?.into_path();
        let to = copy.join(from.strip_prefix(folder).map_err(io::Error::other)?);
        Ok((from, to))
    })
}
