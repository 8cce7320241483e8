//! Answers Hermes's requests for permission, at once.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::protocol::{PermissionRequest, ToolUpdate};
use crate::hermes::transport::{Setup, Tools};

/// The result for `session/request_permission`. Hermes reads an id it did not offer as a denial.
pub fn answer(setup: &Setup, params: Value) -> Value {
    let PermissionRequest { tool_call, options } = <_>::deserialize(params).unwrap_or_default();
    let kind = if allows(setup, &tool_call) { "allow_once" } else { "reject_once" };
    match options.into_iter().find(|option| option.kind == kind) {
        Some(option) => {
            json!({ "outcome": { "outcome": "selected", "optionId": option.option_id } })
        }
        None => json!({ "outcome": { "outcome": "cancelled" } }),
    }
}

/// Hermes asks about edits and about dangerous commands.
fn allows(setup: &Setup, call: &ToolUpdate) -> bool {
    let cwd = setup.target.cwd.as_deref().unwrap_or(Path::new("."));
    match call.content.iter().find_map(|content| content.path.as_deref()) {
        _ if setup.tools != Tools::All => false,
        Some(paths) => setup.may_edit_anywhere || are_inside(paths, cwd),
        None => setup.target.settings.yolo,
    }
}

/// A patch of several files names them in one string.
pub fn are_inside(paths: &str, folder: &Path) -> bool {
    let root = resolve(&std::path::absolute(folder).unwrap_or_default());
    let inside =
        |path: &str| !path.starts_with('~') && resolve(&root.join(path)).starts_with(&root);
    inside(paths) && paths.split(", ").all(inside)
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
