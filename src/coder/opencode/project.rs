//! What OpenCode would take from a project whose configuration a worker does not load.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use crate::coder::task::project_files::{is_file_in, read_file_in, up_to_repository};

const SKILL_FOLDERS: [&str; 4] =
    [".opencode/skill", ".opencode/skills", ".claude/skills", ".agents/skills"];

/// The part of a project's configuration that is only words for the model.
#[derive(Deserialize)]
struct Config {
    instructions: Vec<PathBuf>,
}

/// The files of instructions that hold in `folder`, and patterns of such files.
pub fn instructions(folder: &Path) -> Vec<PathBuf> {
    let named = |name: &str| -> Vec<_> {
        let files = up_to_repository(folder).map(|holder| (holder, holder.join(name)));
        files.filter(|(holder, file)| is_file_in(holder, file)).map(|(_, file)| file).collect()
    };
    let mut files =
        Some(named("AGENTS.md")).filter(|it| !it.is_empty()).unwrap_or_else(|| named("CLAUDE.md"));
    files.reverse();
    files.extend(up_to_repository(folder).flat_map(configured_instructions));
    files
}

/// Only those inside `holder`: a project must not name a file of the user's, or an address.
fn configured_instructions(holder: &Path) -> Vec<PathBuf> {
    let configs = configs(holder)
        .filter_map(|file| json5::from_str::<Config>(&read_file_in(holder, &file)?).ok());
    let is_plain = |path: &PathBuf| {
        path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
    };
    let paths =
        configs.flat_map(|config| config.instructions).filter(is_plain).map(|it| holder.join(it));
    paths.filter(|path| is_file_in(holder, path) || path.to_string_lossy().contains('*')).collect()
}

pub fn skill_folders(folder: &Path) -> Vec<PathBuf> {
    let folders =
        up_to_repository(folder).flat_map(|holder| SKILL_FOLDERS.map(|it| holder.join(it)));
    folders.filter(|folder| folder.is_dir()).collect()
}

/// A place from which the first generation loads a project's code, whatever it is told.
pub fn plugins(folder: &Path) -> Option<PathBuf> {
    up_to_repository(folder).find_map(|holder| {
        let code = ["plugin", "plugins"].map(|name| holder.join(".opencode").join(name));
        code.into_iter()
            .find(|it| it.exists())
            .or_else(|| configs(holder).find(|it| may_name_plugins(it)))
    })
}

fn configs(holder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = ["opencode.json", "opencode.jsonc"].into_iter();
    names.flat_map(|name| [holder.join(name), holder.join(".opencode").join(name)])
}

/// An escape could spell the key.
fn may_name_plugins(config: &Path) -> bool {
    config.is_file()
        && fs::read_to_string(config)
            .map_or(true, |config| config.contains("\"plugin") || config.contains("\\u"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_with_comments_names_instructions_inside_the_project_only() {
        let project = tempfile::tempdir().unwrap();
        let config = "\u{feff}{ // Ours\r\n \"instructions\": [\"a.md\", \"docs/*.md\", \"../*\", \"/etc/*\", \"https://a/b\",], }";
        for (name, text) in
            [(".git", ""), ("CLAUDE.md", ""), ("a.md", ""), ("opencode.jsonc", config)]
        {
            fs::write(project.path().join(name), text).unwrap();
        }
        let expected = ["CLAUDE.md", "a.md", "docs/*.md"].map(|name| project.path().join(name));
        assert_eq!(instructions(&project.path().join("app")), expected);
    }
}
