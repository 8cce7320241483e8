//! What a bare `claude` would know of a project, and a worker would not.
//!
//! Without the project's settings, `claude` reads only the `CLAUDE.md` and the unconditional rules
//! of its own folder. What it would read at its start is given to it whole, and what it would read
//! on need is listed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::blocking::unblock;
use crate::coder::task::Task;
use crate::coder::task::project_files::{markdown_below, read_file_in};
use crate::git::Git;
use crate::process::Deadline;

const SHARED: [&str; 2] = ["CLAUDE.md", ".claude/CLAUDE.md"];
const PERSONAL: &str = "CLAUDE.local.md";
const RULES: &str = ".claude/rules";
/// Bytes of the list of the subfolders' files, and of the header of a rule or a skill.
const LISTING_LIMIT: usize = 16 << 10;
const HEADER_LIMIT: usize = 2 << 10;
const GIT_WAIT: Duration = Duration::from_secs(5);

/// Paragraphs for the system prompt. Empty if the project has no such files.
pub async fn gather(task: &Task) -> String {
    let (folder, home) = (task.folder.clone(), task.env.home());
    let own = unblock(move || [at_start(&folder, home.as_deref()), on_need(&folder)].concat());
    let (mut paragraphs, below) = tokio::join!(own, in_subfolders(task));
    paragraphs.extend(below);
    paragraphs.join("\n\n")
}

/// The files of the folders above, outermost first, and the personal one of `folder`.
fn at_start(folder: &Path, home: Option<&Path>) -> Vec<String> {
    let mut folders: Vec<_> = folder.ancestors().collect();
    folders.reverse();
    let files = folders.into_iter().flat_map(|holder| {
        let mut files: Vec<PathBuf> = Vec::new();
        if holder != folder {
            files.extend(SHARED.map(|name| holder.join(name)));
            files.extend(markdown_below(&holder.join(RULES)));
        }
        files.push(holder.join(PERSONAL));
        // The user's own come with the user's settings.
        files.retain(|file| home.is_none_or(|home| !file.starts_with(home.join(".claude"))));
        files.into_iter().filter_map(move |file| {
            let text = read_file_in(holder, &file)?;
            Some(format!(
                "Instructions for this project, from {}:\n\n{}",
                file.display(),
                text.trim()
            ))
        })
    });
    files.collect()
}

/// The rules that hold for some paths only, and the skills, each by its header.
fn on_need(folder: &Path) -> Vec<String> {
    let header_of = |file: &Path| Some(header(&read_file_in(folder, file)?)?.to_owned());
    let rules = markdown_below(&folder.join(RULES)).into_iter().filter_map(|file| {
        let header = header_of(&file).filter(|header| header.contains("paths:"))?;
        Some(format!("Read {} before you work on these paths:\n{header}", file.display()))
    });
    let skills = markdown_below(&folder.join(".claude/skills")).into_iter().filter_map(|file| {
        let header = file.ends_with("SKILL.md").then(|| header_of(&file))??;
        Some(format!("Read and follow {} when this skill applies:\n{header}", file.display()))
    });
    rules.chain(skills).collect()
}

/// The front matter of a Markdown file.
fn header(text: &str) -> Option<&str> {
    let (header, _) = text.strip_prefix("---\n")?.split_once("\n---")?;
    (0..=HEADER_LIMIT).rev().find_map(|end| header.get(..end))
}

/// Git knows them without a walk through all that the project has built or installed.
async fn in_subfolders(task: &Task) -> Option<String> {
    let git = Git::new(&task.folder, &task.env, Deadline::after(GIT_WAIT))?;
    let patterns = ["*/CLAUDE.md", "*/.claude/rules/*.md", ":!.claude/CLAUDE.md"];
    let args = [&["ls-files", "--cached", "--others", "--exclude-standard", "--"][..], &patterns];
    let files = git.head(&args.concat(), LISTING_LIMIT).await?.text;
    let (whole_lines, _) = files.rsplit_once('\n')?;
    Some(format!("Before you work in a folder, read its instructions among these:\n{whole_lines}"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_skill_is_listed_by_its_header_however_it_was_saved() {
        let project = tempfile::tempdir().unwrap();
        let file = project.path().join(".claude/skills/a/SKILL.md");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let clean = "---\nname: a\ndescription: b\n---\nBody\n";
        for text in [clean.to_owned(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
            fs::write(&file, text).unwrap();
            let listed = on_need(project.path());
            assert!(
                matches!(&listed[..], [one] if one.ends_with("applies:\nname: a\ndescription: b"))
            );
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_link_out_of_the_project_is_not_followed() {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().join("project");
        fs::create_dir(&project).unwrap();
        fs::write(project.join("notes"), "INSIDE").unwrap();
        fs::write(root.path().join("key"), "OUTSIDE").unwrap();
        std::os::unix::fs::symlink("notes", project.join("CLAUDE.md")).unwrap();
        std::os::unix::fs::symlink("../key", project.join(PERSONAL)).unwrap();
        let text = at_start(&project.join("app"), None).concat();
        assert!(text.contains("INSIDE") && !text.contains("OUTSIDE"));
    }
}
