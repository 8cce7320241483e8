//! Links to folders.

use std::io;
use std::path::Path;

/// Makes `link` lead to `folder`, which must be absolute. On Windows it is a junction, because a
/// symbolic link needs a right that most users lack.
pub fn link_folder(folder: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(folder, link);
    #[cfg(windows)]
    return junction::create(folder, link);
}
