//! Where the paths that a call names lead.

use std::path::{Component, Path, PathBuf};

/// No system opens a longer path, and following its links would take long.
pub const PATH_LIMIT: usize = 4096;

/// Where a path starts that is not absolute.
#[derive(Clone, Copy)]
pub struct Origins<'a> {
    pub folder: Option<&'a Path>,
    pub home: Option<&'a Path>,
}

impl Origins<'_> {
    /// The absolute path without any `..`. As in the system, a `..` after a link leads to the
    /// parent of the link's target. An error is what the model is told.
    pub fn resolve(self, path: impl AsRef<Path>) -> Result<PathBuf, String> {
        let path = path.as_ref();
        if path.as_os_str().len() > PATH_LIMIT {
            return Err(format!("Blocked: a path may have {PATH_LIMIT} bytes at most."));
        }
        let path = &native(path);
        let absolute = match path.strip_prefix("~") {
            Ok(rest) => self.home.map(|home| home.join(rest)),
            // `~bob` is taken for a home beside the user's own.
            Err(_) if path.to_string_lossy().starts_with('~') => {
                self.home.map(|home| home.with_file_name(&path.to_string_lossy()[1..]))
            }
            Err(_) if path.is_absolute() => Some(path.into()),
            Err(_) => self.folder.map(|folder| folder.join(path)),
        };
        let absolute = absolute.ok_or_else(|| {
            let path = path.display();
            format!("Blocked: where {path} leads is not known. Give it as an absolute path.")
        })?;
        Ok(absolute.components().fold(PathBuf::new(), |mut so_far, component| {
            if component == Component::ParentDir {
                so_far = follow_links(&so_far);
                so_far.pop();
            } else {
                so_far.push(component);
            }
            so_far
        }))
    }
}

/// The path as the system spells it. On Windows, Hermes's shell and its file tools also take Git
/// Bash's names for a drive.
pub fn native(path: &Path) -> PathBuf {
    let translated = path.to_str().filter(|_| cfg!(windows)).and_then(from_git_bash);
    translated.map_or_else(|| path.into(), PathBuf::from)
}

/// `C:/dir` for `/c/dir`, `/cygdrive/c/dir` and `/mnt/c/dir`.
fn from_git_bash(path: &str) -> Option<String> {
    let path = ["/cygdrive/", "/mnt/", "/"].iter().find_map(|start| path.strip_prefix(start))?;
    let (drive, rest) = path.split_once('/').unwrap_or((path, ""));
    matches!(drive.as_bytes(), [letter] if letter.is_ascii_alphabetic())
        .then(|| format!("{}:/{rest}", drive.to_ascii_uppercase()))
}

/// The path with its links followed. Its last parts need not exist.
pub fn follow_links(path: &Path) -> PathBuf {
    let followed = path.ancestors().find_map(|start| {
        let mut real = start.canonicalize().ok()?;
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    });
    followed.unwrap_or_else(|| path.to_owned())
}

/// What is left of `path` below `root`, taking both as they are written or with their links
/// followed.
pub fn below(path: &Path, root: &Path) -> Option<PathBuf> {
    let as_written = path.strip_prefix(root).ok().map(Into::into);
    as_written.or_else(|| follow_links(path).strip_prefix(follow_links(root)).ok().map(Into::into))
}

pub fn is_below(path: &Path, root: &Path) -> bool {
    below(path, root).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_letter_at_the_root_is_a_drive() {
        let cases = [
            ("/c/app/a b.txt", Some("C:/app/a b.txt")),
            ("/D", Some("D:/")),
            ("/cygdrive/c/app", Some("C:/app")),
            ("/mnt/c/app", Some("C:/app")),
            ("/mnt/data", None),
            ("/tmp/c", None),
            (r"/c\app", None),
            ("/1/app", None),
            ("c/app", None),
            ("/", None),
        ];
        for (path, expected) in cases {
            assert_eq!(from_git_bash(path).as_deref(), expected, "{path}");
        }
    }
}
