//! Tells a task's log what Hermes has learnt: each skill and memory, and what the review has cost.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;
use walkdir::WalkDir;

use crate::bridge::{Learning, Tokens};
use crate::hermes::Usage;

/// The most characters of a memory that are quoted.
const QUOTE_LIMIT: usize = 120;
/// How deep a skill's page may lie below `skills`, with the folders of its category.
const SKILL_DEPTH: usize = 5;

/// Takes entries for a task's log. It is also called after the session is closed.
pub type TaskLog = Arc<dyn Fn(LogEntry) + Send + Sync>;

#[derive(Debug, PartialEq, Eq, Serialize, TS)]
pub struct LogEntry {
    pub action: String,
    pub outcome: String,
}

/// Follows one Hermes process. Dropping it during a review logs that the review was cut off.
pub struct Journal {
    log: TaskLog,
    home: PathBuf,
    /// What the running review has used so far.
    review: Mutex<Option<Usage>>,
}

impl Journal {
    pub fn new(log: TaskLog, home: PathBuf) -> Self {
        Self { log, home, review: Mutex::new(None) }
    }

    /// It reads the disk.
    pub fn note(&self, learning: Learning) {
        match learning {
            Learning::Result { tool_name, args, result } => {
                let result = serde_json::from_str(&result).unwrap_or_default();
                lessons(&tool_name, &args, &result, &self.home).into_iter().for_each(&*self.log);
            }
            Learning::ReviewBegan => drop(self.review.lock().get_or_insert_default()),
            Learning::ReviewCall { usage: Tokens { input, output, cache_read, cache_write } } => {
                let mut review = self.review.lock();
                let used = review.get_or_insert_default();
                *used = *used + Usage { input, output, cache_read, cache_write };
            }
            Learning::ReviewEnded => self.end_review("took", ""),
        }
    }

    fn end_review(&self, verb: &str, advice: &str) {
        let Some(Usage { input, output, cache_read, cache_write }) = self.review.lock().take()
        else {
            return;
        };
        let read = input + cache_read + cache_write;
        (self.log)(LogEntry {
            action: format!("Hermes's background review {verb} {} tokens", read + output),
            outcome: format!("{read} in ({cache_read} from the cache), {output} out{advice}"),
        });
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.end_review("was cut off after", ". `reviewWaitMs` says how long it may take");
    }
}

/// An entry for each change that a call of `memory` or `skill_manage` has made.
fn lessons(tool: &str, args: &Value, result: &Value, home: &Path) -> Vec<LogEntry> {
    let entry = |operation: &Value| {
        let text = |key| operation[key].as_str().or(args[key].as_str());
        let (what, place) = if tool == "memory" {
            let file = if text("target") == Some("user") { "USER.md" } else { "MEMORY.md" };
            let words = text("content").or(text("new_text")).or(text("old_text"))?;
            (format!("the memory \"{}\"", quote(words)), home.join("memories").join(file))
        } else {
            let (name, skills) = (text("name")?, home.join("skills"));
            (format!("the skill \"{}\"", quote(name)), find_skill(&skills, name).unwrap_or(skills))
        };
        let verb = match text("action")? {
            // The profile wants a person to approve each write.
            _ if result["staged"] == true => "awaits approval to change",
            "add" | "create" => "saved",
            "remove" | "delete" => "removed",
            _ => "changed",
        };
        let outcome = place.display().to_string();
        Some(LogEntry { action: format!("Hermes {verb} {what}"), outcome })
    };
    let batch = args["operations"].as_array().filter(|batch| !batch.is_empty());
    let operations = batch.map_or(std::slice::from_ref(args), Vec::as_slice);
    operations.iter().filter(|_| result["success"] == true).filter_map(entry).collect()
}

fn find_skill(skills: &Path, name: &str) -> Option<PathBuf> {
    let page = Path::new(name).join("SKILL.md");
    let entries = WalkDir::new(skills).follow_links(true).max_depth(SKILL_DEPTH).into_iter();
    entries.flatten().map(walkdir::DirEntry::into_path).find(|path| path.ends_with(&page))
}

/// The beginning of a text, on one line.
fn quote(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(QUOTE_LIMIT) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_change_is_named_with_its_file() {
        let home = tempfile::tempdir().unwrap();
        let page = home.path().join("skills/git/tag/SKILL.md");
        std::fs::create_dir_all(page.parent().unwrap()).unwrap();
        std::fs::write(&page, "").unwrap();
        let told = |tool, args, result| {
            let entries = lessons(tool, &args, &result, home.path()).into_iter();
            let lines = entries.map(|LogEntry { action, outcome }| {
                let place = Path::new(&outcome).strip_prefix(home.path()).unwrap();
                format!("{action}: {}", place.display()).replace('\\', "/")
            });
            lines.collect::<Vec<_>>()
        };
        let done = || json!({ "success": true });
        let batch = json!({ "target": "user", "operations": [
            { "action": "add", "content": "Likes\ntea" }, { "action": "remove", "old_text": "coffee" },
        ] });
        assert_eq!(
            told("memory", batch, done()),
            [
                r#"Hermes saved the memory "Likes tea": memories/USER.md"#,
                r#"Hermes removed the memory "coffee": memories/USER.md"#
            ]
        );
        let patch = || json!({ "action": "patch", "name": "tag" });
        assert_eq!(
            told("skill_manage", patch(), done()),
            [r#"Hermes changed the skill "tag": skills/git/tag/SKILL.md"#]
        );
        assert_eq!(
            told("skill_manage", patch(), json!({ "success": true, "staged": true })),
            [r#"Hermes awaits approval to change the skill "tag": skills/git/tag/SKILL.md"#]
        );
        assert_eq!(told("skill_manage", patch(), json!({ "success": false })), [""; 0]);
    }
}
