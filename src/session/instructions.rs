//! What the model is told besides the user's prompt.

use super::Options;

const TOOL_NAMES: &str = "Fusion's instructions may call your own tools read, write, edit, bash, \
    grep, find and ls. Yours are read_file, write_file, patch, terminal and search_files.";
const READ_ONLY: &str = "This session is read-only. Do not write files or run commands.";

pub fn compose(options: &Options) -> String {
    let (named, pages) = (&options.skills.names, &options.skill_pages);
    let has_page = |name: &&String| pages.iter().any(|page| page.name == **name);
    let others: Vec<_> = named.iter().flatten().filter(|name| !has_page(name)).cloned().collect();
    let others = (!others.is_empty()).then(|| {
        format!("Skills for this session, which skill_view opens: {}.", others.join(", "))
    });
    let pages = (!pages.is_empty()).then(|| {
        let lines: Vec<_> = pages.iter().map(|page| format!("- {page}")).collect();
        format!("Skills to open with read_file when they apply:\n{}", lines.join("\n"))
    });
    let parts = [
        Some(options.system_prompt.trim()).filter(|prompt| !prompt.is_empty()),
        options.policy.read_only.then_some(READ_ONLY),
        (!options.tools.is_empty()).then_some(TOOL_NAMES),
        others.as_deref(),
        pages.as_deref(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
