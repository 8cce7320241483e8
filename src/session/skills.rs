//! Finds the pages of a session's skills. Fusion gives a plugin only their names, and Hermes cannot
//! be pointed at more skill folders for one process, so the model is told where each page is.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::Deserialize;
use ts_rs::TS;
use walkdir::WalkDir;

const PAGE: &str = "SKILL.md";
/// How many files and folders are looked at below each place.
const ENTRY_LIMIT: usize = 100_000;
/// The most bytes of a page.
const PAGE_LIMIT: u64 = 1 << 20;

/// What the host says of the session's skills.
#[derive(Default, Deserialize, TS)]
#[serde(default, rename_all = "camelCase")]
#[ts(rename = "SkillSelection", optional_fields)]
pub struct Selection {
    /// `None` selects all that are in `folders`.
    pub names: Option<Vec<String>>,
    project_root_dir: Option<PathBuf>,
    #[serde(rename = "additionalSkillPaths")]
    pub folders: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Page {
    pub name: String,
    description: String,
    path: PathBuf,
    /// The skill's folder, or the page itself if the skill has none.
    pub readable: PathBuf,
}

#[derive(Default, Deserialize)]
struct FrontMatter {
    name: Option<String>,
    #[serde(default)]
    description: String,
}

impl Selection {
    /// The pages in the places where Fusion looks. The first of a name counts.
    pub fn find(&self, home: Option<&Path>, project: Option<&PathBuf>) -> Vec<Page> {
        let mut places = Vec::new();
        if self.names.as_ref().is_some_and(|names| !names.is_empty()) {
            // Fusion names the worktree where it does not know the project.
            let projects = [self.project_root_dir.as_ref(), project];
            for name in [".fusion", ".pi"] {
                places.extend(home.map(|home| home.join(name).join("agent/skills")));
                places.extend(projects.iter().flatten().map(|root| root.join(name).join("skills")));
            }
        }
        places.extend(self.folders.iter().cloned());
        let mut pages: Vec<Page> = Vec::new();
        for page in places.iter().flat_map(|place| pages_in(place)) {
            let is_selected = self.names.as_ref().is_none_or(|names| names.contains(&page.name));
            if is_selected && pages.iter().all(|earlier| earlier.name != page.name) {
                pages.push(page);
            }
        }
        pages
    }
}

/// Each folder with a `SKILL.md`, at any depth, and each Markdown file at the top.
fn pages_in(place: &Path) -> Vec<Page> {
    let mut pages = Vec::new();
    let mut entries = WalkDir::new(place).follow_links(true).sort_by_file_name().into_iter();
    for _ in 0..ENTRY_LIMIT {
        let Some(entry) = entries.next() else { break };
        let Ok(entry) = entry else { continue };
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        let is_hidden = entry.depth() > 0 && (name.starts_with('.') || name == "node_modules");
        if entry.file_type().is_dir() {
            let page = path.join(PAGE);
            let is_skill = !is_hidden && page.is_file();
            pages.extend(is_skill.then(|| Page::read(&page, path)).flatten());
            if is_hidden || is_skill {
                entries.skip_current_dir();
            }
        } else if !is_hidden && entry.depth() <= 1 && path.extension() == Some("md".as_ref()) {
            pages.extend(Page::read(path, path).filter(|page| !page.description.is_empty()));
        }
    }
    pages
}

impl Page {
    fn read(path: &Path, readable: &Path) -> Option<Self> {
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= PAGE_LIMIT)?;
        let FrontMatter { name, description } = front_matter(&fs::read_to_string(path).ok()?);
        let folder = || Some(path.parent()?.file_name()?.to_string_lossy().into_owned());
        Some(Self {
            name: name.or_else(folder)?,
            description: description.split_whitespace().collect::<Vec<_>>().join(" "),
            path: path.to_owned(),
            readable: readable.to_owned(),
        })
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.name, self.path.display(), self.description)
    }
}

fn front_matter(page: &str) -> FrontMatter {
    let mut lines = page.trim_start_matches('\u{feff}').lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    if !lines.next().is_some_and(is_fence) {
        return FrontMatter::default();
    }
    let yaml: Vec<_> = lines.take_while(|line| !is_fence(line)).collect();
    serde_saphyr::from_str(&yaml.join("\n")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_skill_is_found_where_fusion_finds_it() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("home/.fusion/agent/skills/first/SKILL.md", "description: personal"),
            ("app/.fusion/skills/first/SKILL.md", "description: hidden by the personal one"),
            ("app/.fusion/skills/off/SKILL.md", "description: not selected"),
            ("more/code/lint/SKILL.md", "description: |\n  deep\n  down"),
            ("more/code/lint/inner/SKILL.md", "description: part of another skill"),
            ("more/node_modules/packed/SKILL.md", "description: of a package"),
            ("more/loose.md", "name: top\ndescription: a file"),
        ];
        for (path, yaml) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("---\n{yaml}\n---\nSteps.")).unwrap();
        }
        let found = |names: Option<&str>| {
            let selection = Selection {
                names: names.map(|names| names.split(' ').map(Into::into).collect()),
                project_root_dir: None,
                folders: vec![root.path().join("more")],
            };
            let pages =
                selection.find(Some(&root.path().join("home")), Some(&root.path().join("app")));
            pages.into_iter().map(|page| page.description).collect::<Vec<_>>()
        };
        assert_eq!(found(Some("first lint inner packed top")), ["personal", "deep down", "a file"]);
        assert_eq!(found(None), ["deep down", "a file"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn front_matter_reads_alike_however_it_was_saved(
            start in "\u{feff}?", end in " ?\r?\n", comment in "(# [ -~]{0,9})?", body in "\\PC{0,40}",
        ) {
            let page = ["---", &comment, "name: lint", "---", &body].join(&end);
            prop_assert_eq!(front_matter(&(start + &page)).name, Some("lint".into()));
        }
    }
}
