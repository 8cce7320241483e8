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
