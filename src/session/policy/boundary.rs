//! Keeps the file tools of a session that runs in a worktree inside that worktree.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::worktree::Worktree;
use crate::hermes::tool_arguments::patched_files;
use crate::hermes::tools::Subject;

/// No system opens a longer path, and following its links would take long.
const PATH_LIMIT: usize = 4096;

pub struct Boundary<'a> {
    pub worktree: &'a Worktree,
    /// What may be read although it lies outside.
    pub readable: &'a [PathBuf],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
}

/// Where Hermes starts a path that is not absolute.
#[derive(Clone, Copy)]
pub struct Origins<'a> {
    /// Where its shell stands, which any `cd` of the model's changes.
    pub folder: Option<&'a Path>,
    pub home: Option<&'a Path>,
}

impl Boundary<'_> {
    /// Checks each path that a call names. An error is what the model is told.
    pub fn check(
        &self,
        subject: Subject,
        args: &Value,
        used: Use,
        origins: Origins,
    ) -> Result<(), String> {
        let text = |key: &str| match &args[key] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            _ => Err(format!("Blocked: `{key}` must be a string.")),
        };
        let mut paths = Vec::new();
        match subject {
            Subject::File => paths.extend(text("path")?),
            Subject::Patch => {
                paths.extend(text("path")?);
                paths.extend(text("patch")?.into_iter().flat_map(patched_files));
            }
            Subject::Folder => {
                let path = text("path")?.unwrap_or(".");
                paths.push(path);
                // Hermes takes a path that does not exist for a list of several.
                if !origins.resolve(path)?.exists() {
                    let is_gap =
                        |sign: char| sign == ',' || !path.contains(',') && sign.is_whitespace();
                    paths.extend(path.split(is_gap).map(str::trim).filter(|part| !part.is_empty()));
                }
            }
            Subject::CommandLine => paths.extend(text("workdir")?),
            Subject::Keystrokes | Subject::Code | Subject::McpServer | Subject::Other => {}
        }
        for path in paths {
            let path = origins.resolve(path)?;
            if !self.allows(&path, used) {
                return Err(format!(
                    "Blocked: {} is outside the worktree boundary. Work in {}. Beyond it, only \
                     .fusion/memory and tasks' attachments are open, and for reading, tasks' \
                     PROMPT.md and task.json and this session's skills.",
                    path.display(),
                    self.worktree.folder.display()
                ));
            }
        }
        Ok(())
    }

    /// As in Fusion, a path counts as it is written or with its links followed, so that a
    /// worktree may link to a shared `node_modules`.
    fn allows(&self, path: &Path, used: Use) -> bool {
        let forms = [path.to_owned(), follow_links(path)];
        let below = |root: &Path| {
            let roots = [root.to_owned(), follow_links(root)];
            let pairs = forms.iter().flat_map(|form| roots.iter().map(move |root| (form, root)));
            pairs.filter_map(|(form, root)| form.strip_prefix(root).ok()).collect::<Vec<_>>()
        };
        let is_inside = |root: &PathBuf| !below(root).is_empty();
        is_inside(&self.worktree.folder)
            || below(&self.worktree.project).into_iter().any(|path| is_shared(path, used))
            || used == Use::Read && self.readable.iter().any(is_inside)
    }
}

/// Whether Fusion opens this path of the main checkout to all its worktrees.
fn is_shared(path: &Path, used: Use) -> bool {
    let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    match parts[..] {
        [".fusion", "memory", ..] | [".fusion", "tasks", _, "attachments", _, ..] => true,
        [".fusion", "tasks", _, "PROMPT.md" | "task.json"] => used == Use::Read,
        _ => false,
    }
}

impl Origins<'_> {
    /// The absolute path without `..`, which leaves a link's target, not the link.
    fn resolve(self, path: &str) -> Result<PathBuf, String> {
        if path.len() > PATH_LIMIT {
            return Err(format!("Blocked: a path may have {PATH_LIMIT} bytes at most."));
        }
        let absolute = match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.home.map(|home| home.join(rest)),
            // Another user's home.
            Err(_) if path.starts_with('~') => None,
            Err(_) if Path::new(path).is_absolute() => Some(path.into()),
            Err(_) => self.folder.map(|folder| folder.join(path)),
        };
        let absolute = absolute.ok_or_else(|| {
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

/// Where a path leads, although its end need not exist.
fn follow_links(path: &Path) -> PathBuf {
    let followed = path.ancestors().find_map(|start| {
        let mut real = start.canonicalize().ok()?;
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    });
    followed.unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::json;

    use super::*;

    fn worktree_of(project: &Path) -> Worktree {
        let folder = project.join(".worktrees/a");
        std::fs::create_dir_all(&folder).unwrap();
        Worktree { folder, project: project.to_owned() }
    }

    /// The project is also the home, and has the skills.
    fn passes(worktree: &Worktree, subject: Subject, args: &Value, used: Use) -> bool {
        let origins = Origins { folder: Some(&worktree.folder), home: Some(&worktree.project) };
        let readable = &[worktree.project.join("skills")];
        Boundary { worktree, readable }.check(subject, args, used, origins).is_ok()
    }

    #[test]
    fn a_path_is_open_for_what_fusion_opens_it() {
        let project = tempfile::tempdir().unwrap();
        let worktree = worktree_of(project.path());
        std::fs::create_dir(project.path().join("packages")).unwrap();
        symlink("../../packages", worktree.folder.join("linked")).unwrap();
        symlink(".worktrees/a", project.path().join("alias")).unwrap();
        let cases = [
            ("new/../b.txt", "rw"),
            ("~/.worktrees/a/b.txt", "rw"),
            ("linked/b.txt", "rw"),
            ("~/alias/new/b.txt", "rw"),
            ("../../.fusion/memory/MEMORY.md", "rw"),
            ("~/.fusion/tasks/KB-2/attachments/a.png", "rw"),
            ("~/.fusion/tasks/KB-2/PROMPT.md", "r"),
            ("~/.fusion/tasks/KB-2/task.json", "r"),
            ("~/skills/lint/SKILL.md", "r"),
            ("~/.fusion/tasks/KB-2/attachments", ""),
            ("~/.fusion/tasks/KB-2/agent.log", ""),
            ("~/.fusion/memory/../settings.json", ""),
            ("../ab/b.txt", ""),
            ("new/../../../b.txt", ""),
            ("linked/../b.txt", ""),
            ("~bob/b.txt", ""),
            ("/b.txt", ""),
        ];
        for (path, expected) in cases {
            let is_open = |used| passes(&worktree, Subject::File, &json!({ "path": path }), used);
            let rights = [Use::Read, Use::Write].map(is_open);
            assert_eq!(rights, ['r', 'w'].map(|right| expected.contains(right)), "{path}");
        }
    }

    #[test]
    fn every_path_of_a_call_counts() {
        let project = tempfile::tempdir().unwrap();
        let worktree = worktree_of(project.path());
        let patch =
            |rest| json!({ "patch": format!("*** Begin Patch\r\n*** Add File: a\r\n{rest}") });
        let cases = [
            (Subject::Patch, patch("+*** Add File: /b\n*** Move File: a -> b"), true),
            (Subject::Patch, patch("***Delete  File:../b"), false),
            (Subject::Patch, patch("*** Move File: a -> /b"), false),
            (Subject::Patch, json!({ "mode": "replace", "path": "../b" }), false),
            (Subject::File, json!({ "path": ["/b"] }), false),
            (Subject::File, json!({ "path": "a/".repeat(PATH_LIMIT) }), false),
            (Subject::Folder, json!({ "pattern": "a" }), true),
            (Subject::Folder, json!({ "path": "src, docs" }), true),
            (Subject::Folder, json!({ "path": "src /" }), false),
            (Subject::CommandLine, json!({ "command": "ls /" }), true),
            (Subject::CommandLine, json!({ "command": "ls", "workdir": "/" }), false),
        ];
        for (subject, args, expected) in cases {
            assert_eq!(passes(&worktree, subject, &args, Use::Write), expected, "{args}");
        }
    }

    #[test]
    fn a_relative_path_starts_where_the_shell_stands() {
        let project = tempfile::tempdir().unwrap();
        let worktree = worktree_of(project.path());
        for (folder, words) in [(Some(project.path()), "outside"), (None, "absolute path")] {
            let origins = Origins { folder, home: None };
            let boundary = Boundary { worktree: &worktree, readable: &[] };
            let checked = boundary.check(Subject::Folder, &json!({}), Use::Read, origins);
            assert!(checked.unwrap_err().contains(words));
        }
    }
}
