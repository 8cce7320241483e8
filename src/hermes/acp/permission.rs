//! Answers Hermes's requests for permission, at once.

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

/// What a session lets Hermes do of the things that it asks about: dangerous commands, and edits.
pub struct Permissions<'a> {
    pub read_only: bool,
    pub yolo: bool,
    pub cwd: &'a Path,
    /// Whether a person has approved this very command.
    pub is_approved: &'a (dyn Fn(&str) -> bool + Sync),
}

impl Permissions<'_> {
    /// The result for `session/request_permission`. Hermes reads an id it did not offer as a denial.
    pub(super) fn answer(&self, params: &Value) -> Value {
        let kind = if self.allow(&params["toolCall"]) { "allow_once" } else { "reject_once" };
        let mut options = params["options"].as_array().into_iter().flatten();
        match options.find(|option| option["kind"] == kind) {
            Some(option) => {
                json!({ "outcome": { "outcome": "selected", "optionId": option["optionId"] } })
            }
            None => json!({ "outcome": { "outcome": "cancelled" } }),
        }
    }

    fn allow(&self, call: &Value) -> bool {
        if self.read_only || self.yolo {
            return !self.read_only;
        }
        if let Some(command) = call["rawInput"]["command"].as_str() {
            return (self.is_approved)(command);
        }
        let root = resolve(self.cwd);
        let inside =
            |path: &str| !path.starts_with('~') && resolve(&self.cwd.join(path)).starts_with(&root);
        // A patch of several files names them in one string.
        let edited = call["content"][0]["path"].as_str();
        edited.is_some_and(|paths| inside(paths) && paths.split(", ").all(inside))
    }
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
        let permissions =
            Permissions { read_only: false, yolo: false, cwd: cwd.path(), is_approved: &|_| false };
        let allows = |path: &str| permissions.allow(&json!({ "content": [{ "path": path }] }));
        for path in ["a", "new/../b", "a, b/c", cwd.path().join("d").to_str().unwrap()] {
            assert!(allows(path), "{path}");
        }
        for path in ["../a", "new/../../a", "/a", "out/a", "~/a", "a, /b"] {
            assert!(!allows(path), "{path}");
        }
    }
}
