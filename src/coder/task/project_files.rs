//! Finds and reads the files in which a project instructs a CLI.
//!
//! A worker is kept from the project's settings, and a CLI then leaves out most of these files too.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Bytes of one file: several times what a CLI warns about.
const FILE_LIMIT: u64 = 256 << 10;
/// Entries of a folder of rules or skills, with those of its subfolders.
const ENTRY_LIMIT: usize = 2000;

/// `folder` and those above it, up to the top of its repository if it is in one.
pub fn up_to_repository(folder: &Path) -> impl Iterator<Item = &Path> {
    let depth = folder.ancestors().position(|folder| folder.join(".git").exists());
    folder.ancestors().take(depth.map_or(usize::MAX, |depth| depth + 1))
}

/// Whether `path` is a file that no link takes out of `folder`, to a key of the user's, say.
pub fn is_file_in(folder: &Path, path: &Path) -> bool {
    let real = path.canonicalize().ok().filter(|real| real.is_file());
    real.is_some_and(|real| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)))
}

/// The text of a file in `folder`, without a byte order mark and with plain line ends.
pub fn read_file_in(folder: &Path, path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = is_file_in(folder, path).then(|| File::open(path))?.ok()?;
    file.take(FILE_LIMIT).read_to_end(&mut bytes).ok()?;
    let notice = if bytes.len() as u64 == FILE_LIMIT { "\n[The rest is left out.]" } else { "" };
    Some(
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
            + notice,
    )
}

/// The Markdown files below `folder`, in order.
pub fn markdown_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().take(ENTRY_LIMIT);
    let paths = entries.flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))).collect()
}
