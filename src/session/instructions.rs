//! What the model is told besides the user's prompt.

use std::fs;

use super::Options;

const TOOL_NAMES: &str = "Fusion's instructions may call your own tools read, write, edit, bash, \
    grep, find and ls. Yours are read_file, write_file, patch, terminal and search_files.";
const MCP_NAMES: &str = "Fusion's tools come from the MCP server \"fusion\". Where the instructions \
    name a tool such as fn_task_done, call mcp__fusion__fn_task_done or mcp_fusion_fn_task_done, \
    whichever you have. If neither is listed, find it with tool_search and run it with tool_call.";
const READ_ONLY: &str = "This session is read-only. Do not write files or run commands.";

pub fn compose(options: &Options, has_companion: bool) -> String {
    let skills = (!options.skills.is_empty()).then(|| {
        format!("Skills for this session, which skill_view opens: {}.", options.skills.join(", "))
    });
    let pages = skill_pages(options);
    let pages = (!pages.is_empty())
        .then(|| format!("More skills, to read when they apply:\n{}", pages.join("\n")));
    let has_tools = !options.tools.is_empty();
    let parts = [
        Some(options.system_prompt.trim()).filter(|prompt| !prompt.is_empty()),
        options.policy.read_only.then_some(READ_ONLY),
        has_tools.then_some(TOOL_NAMES),
        (has_tools && !has_companion).then_some(MCP_NAMES),
        skills.as_deref(),
        pages.as_deref(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// Hermes cannot be pointed at more skill folders for one process, so their pages are named.
fn skill_pages(options: &Options) -> Vec<String> {
    let folders = options.skill_folders.iter().flat_map(|folder| {
        let inside = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        inside.chain([folder.clone()])
    });
    let pages = folders.map(|folder| folder.join("SKILL.md")).filter(|page| page.is_file());
    let mut lines: Vec<_> = pages.map(|page| format!("- {}", page.display())).collect();
    lines.sort();
    lines
}
