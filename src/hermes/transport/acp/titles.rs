//! ACP has no field for a tool's name. This reads it back from the title that Hermes made of it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::protocol::ToolUpdate;
use crate::hermes::{ToolCall, tools};

/// How a title begins, the tool, and the argument that the rest of the title shows.
const TITLES: &[(&str, &str, &str)] = &[
    ("terminal: ", "terminal", "command"),
    ("read: ", "read_file", "path"),
    ("write: ", "write_file", "path"),
    ("patch (", "patch", "path"),
    ("search: ", "search_files", "pattern"),
    ("web search: ", "web_search", "query"),
    ("extract: ", "web_extract", "url"),
    ("web extract", "web_extract", "url"),
    ("process ", "process", "action"),
    ("delegate", "delegate_task", "goal"),
    ("session search: ", "session_search", "query"),
    ("recent sessions", "session_search", "query"),
    ("memory ", "memory", "action"),
    ("python", "execute_code", "code"),
    ("todo", "todo", "items"),
    ("skill view (", "skill_view", "name"),
    ("skills list", "skills_list", "category"),
    ("skill ", "skill_manage", "name"),
    ("navigate: ", "browser_navigate", "url"),
    ("analyze image: ", "vision_analyze", "question"),
    ("generate image", "image_generate", "prompt"),
];

/// The arguments of `tool_call`, through which a tool behind `tool_search` is called.
#[derive(Deserialize)]
#[serde(untagged)]
enum HiddenCall {
    One { name: String, arguments: Option<Value> },
    Listed { calls: Vec<Self> },
}

impl HiddenCall {
    fn first(self) -> Option<ToolCall> {
        match self {
            Self::One { name, arguments } => Some(ToolCall { name, args: arguments.into() }),
            Self::Listed { calls } => calls.into_iter().next()?.first(),
        }
    }
}

pub fn tool_call(update: &ToolUpdate) -> ToolCall {
    let (title, input) = (update.title.as_deref().unwrap_or("tool"), &update.raw_input);
    // Newer releases put the tool's own name before the colon.
    let (head, preview) = title.split_once(": ").unwrap_or((title, ""));
    if head == "tool_call"
        && let Some(call) = HiddenCall::deserialize(input).ok().and_then(HiddenCall::first)
    {
        return call;
    }
    let is_name = !head.contains(' ') && (head.contains('_') || tools::is_built_in(head));
    let known = TITLES.iter().find_map(|&(opening, name, key)| {
        let rest =
            if is_name { (head == name).then_some(preview) } else { title.strip_prefix(opening) };
        Some((rest?, name, key))
    });
    let Some((rest, name, key)) = known else {
        let args = if input.is_object() { input.clone() } else { json!({}) };
        return ToolCall {
            name: if is_name { head.into() } else { title.replace(' ', "_") },
            args,
        };
    };
    // Titles are cut short, while the content has the whole command.
    let text = text_of(update);
    let shown = match name {
        "terminal" => text.strip_prefix("$ ").unwrap_or(rest),
        "patch" => rest.split_once("): ").map_or(rest, |(_, path)| path),
        _ => rest.trim_start_matches([':', ' ']).trim_end_matches(')'),
    };
    ToolCall {
        name: name.into(),
        args: if input.is_object() { input.clone() } else { json!({ key: shown }) },
    }
}

/// The text in a tool call's `content`, or else its raw output.
pub fn text_of(update: &ToolUpdate) -> String {
    let texts = update.content.iter().filter_map(|block| Some(&*block.content.as_ref()?.text));
    match &update.raw_output {
        Value::String(raw) => raw.clone(),
        _ => texts.collect::<Vec<_>>().join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_gives_the_tool_and_its_main_argument() {
        let cases = [
            (json!({ "title": "patch (replace): a b.rs" }), "patch", json!({ "path": "a b.rs" })),
            (json!({ "title": "skill view (fusion)" }), "skill_view", json!({ "name": "fusion" })),
            (json!({ "title": "write_file: a.rs" }), "write_file", json!({ "path": "a.rs" })),
            (json!({ "title": "patch: a.rs" }), "patch", json!({ "path": "a.rs" })),
            (json!({ "title": "todo_list: planning 2 tasks" }), "todo_list", json!({})),
            (json!({ "title": "browser snapshot" }), "browser_snapshot", json!({})),
            (
                json!({ "title": "todo_sync", "rawInput": { "a": 1 } }),
                "todo_sync",
                json!({ "a": 1 }),
            ),
            (
                json!({ "title": "terminal: ec...", "content": [{ "content": { "text": "$ echo" } }] }),
                "terminal",
                json!({ "command": "echo" }),
            ),
        ];
        for (update, name, args) in cases {
            let update = ToolUpdate::deserialize(update).unwrap();
            assert_eq!(tool_call(&update), ToolCall { name: name.into(), args });
        }
    }
}
