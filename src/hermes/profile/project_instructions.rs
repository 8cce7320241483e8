//! Tells from a session's system prompt what Hermes made of the project's `AGENTS.md`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

static LEFT_OUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[BLOCKED: (.+) contained potential prompt injection \((.*)\)\. Content not")
        .expect("the pattern is fixed")
});
static CUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[\.\.\.truncated (.+): kept [0-9]+\+[0-9]+ of").expect("the pattern is fixed")
});
/// Hermes reads one of these in place of `AGENTS.md`.
const OWN_FILES: [&str; 2] = [".hermes.md", "HERMES.md"];

/// A warning for each file of instructions that the model did not get whole.
pub fn warnings(system_prompt: &str, cwd: Option<&Path>) -> Vec<String> {
    let left_out = LEFT_OUT.captures_iter(system_prompt).map(|found| {
        let (_, [file, findings]) = found.extract();
        format!(
            "Hermes left {file} out, because its scan for prompt injection found: {findings}. \
             Remove that from the file"
        )
    });
    let cut = CUT.captures_iter(system_prompt).map(|found| {
        format!("Hermes cut the middle out of {}, because it is long. Shorten it", &found[1])
    });
    let has_agents_file = || cwd.is_some_and(|cwd| cwd.join("AGENTS.md").is_file());
    let replaced = OWN_FILES
        .into_iter()
        .find(|file| system_prompt.contains(&format!("\n## {file}\n")) && has_agents_file())
        .map(|file| format!("Hermes read {file} in place of AGENTS.md. Merge the two"));
    left_out.chain(cut).chain(replaced).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_lose_the_instructions_is_told() {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join("AGENTS.md"), "Be brief.").unwrap();
        let blocked = "[BLOCKED: AGENTS.md contained potential prompt injection \
            (invisible_unicode_U+200D). Content not loaded.]";
        let cases = [
            ("\n## AGENTS.md\n\nBe brief.", None),
            (
                blocked,
                Some(
                    "left AGENTS.md out, because its scan for prompt injection found: invisible_unicode_U+200D.",
                ),
            ),
            (
                "[...truncated AGENTS.md: kept 14+4 of 30 chars.",
                Some("the middle out of AGENTS.md"),
            ),
            ("\n## HERMES.md\n\nBe long.", Some("read HERMES.md in place")),
        ];
        for (prompt, words) in cases {
            let told = warnings(prompt, Some(project.path()));
            assert_eq!(told.len(), usize::from(words.is_some()), "{prompt}");
            assert!(told.iter().zip(words).all(|(told, words)| told.contains(words)), "{told:?}");
        }
    }
}
