//! Decides whether Hermes may make an edit that it asks about.

use std::path::{Component, Path, PathBuf};

use super::{Setup, Tools};

pub fn may_edit(setup: &Setup, paths: &str) -> bool {
    let target = &setup.target;
    setup.tools == Tools::All && (setup.may_edit_anywhere || are_inside(paths, &target.folder()))
}

/// A patch of several files names them in one string.
fn are_inside(paths: &str, folder: &Path) -> bool {
    let root = resolve(&std::path::absolute(folder).unwrap_or_default());
    let inside =
        |path: &str| !path.starts_with('~') && resolve(&root.join(path)).starts_with(&root);
    !paths.is_empty() && inside(paths) && paths.split(", ").all(inside)
}

/// Where a path leads, through links and `..`, although its end need not exist.
fn resolve(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, component| {
        if component == Component::ParentDir {
            so_far.pop();
        } else {
            so_far.push(component);
        }
        so_far.canonicalize().unwrap_or(so_far)
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn without_yolo_only_edits_inside_the_folder_are_allowed() {
        let cwd = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/", cwd.path().join("out")).unwrap();
        let allows = |path: &str| are_inside(path, cwd.path());
        for path in ["a", "new/../b", "a, b/c", cwd.path().join("d").to_str().unwrap()] {
            assert!(allows(path), "{path}");
        }
        for path in ["../a", "new/../../a", "/a", "out/a", "~/a", "a, /b"] {
            assert!(!allows(path), "{path}");
        }
    }
}
