//! Reads the arguments of Hermes's tools for what a call is about.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::tools::{Subject, Tool};

/// A line of a patch that names a file, or with `->` two.
static PATCH_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\*\*\*[^\n!-~]*(Add|Delete|Move|Update)[^\n!-~]+File:(.*)")
        .expect("the pattern is fixed")
});

/// The files that a patch names.
pub fn patched_files(patch: &str) -> impl Iterator<Item = &str> {
    let names = PATCH_HEADER.captures_iter(patch).flat_map(|header| {
        let (_, [verb, names]) = header.extract();
        names.splitn(if verb == "Move" { 2 } else { 1 }, "->")
    });
    names.map(|name| name.trim_matches(|sign: char| sign.is_whitespace() || sign.is_control()))
}

/// The arguments with the path or the command first. Fusion logs a call by its first string, and
/// takes calls that it logs alike for a loop.
pub fn subject_first(tool: &str, args: Value) -> Value {
    let Value::Object(mut args) = args else { return args };
    let subject = Tool::named(tool).subject;
    let key = match subject {
        Subject::File | Subject::Patch => "path",
        Subject::Folder => "pattern",
        Subject::CommandLine => "command",
        Subject::Code => "code",
        Subject::Keystrokes | Subject::McpServer | Subject::Other => return args.into(),
    };
    let first = args.shift_remove(key).or_else(|| {
        let patch = args.get("patch")?.as_str().filter(|_| subject == Subject::Patch)?;
        Some(patched_files(patch).collect::<Vec<_>>().join(", ").into())
    });
    first.map(|value| (key.to_owned(), value)).into_iter().chain(args).collect::<Map<_, _>>().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_call_is_about_comes_first() {
        let patch = "*** Update File: a\n*** Add File: b\n";
        let cases = [
            ("patch", json!({ "mode": "replace", "path": "a" }), "a"),
            ("patch", json!({ "mode": "patch", "patch": patch }), "a, b"),
            ("write_file", json!({ "content": "x", "path": "a" }), "a"),
            ("terminal", json!({ "workdir": "a", "command": "ls" }), "ls"),
            ("memory", json!({ "action": "add", "path": "a" }), "add"),
        ];
        for (tool, args, first) in cases {
            let ordered = subject_first(tool, args.clone());
            assert_eq!(ordered.as_object().unwrap().values().next().unwrap(), first);
            assert!(args.as_object().unwrap().iter().all(|(key, value)| ordered[key] == *value));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_text_before_a_header_hides_its_file(before in "(\\*\\*\\* ?|Add |File:|[ -~\r\n]){0,12}") {
            let patch = format!("{before}\n*** Update File: /b \n");
            prop_assert_eq!(patched_files(&patch).last(), Some("/b"));
        }
    }
}
