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

/// An argument that is text. A blank one counts as absent. An error is what the model is told.
pub fn text<'a>(args: &'a Value, key: &str) -> Result<Option<&'a str>, String> {
    match &args[key] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.trim().is_empty())),
        _ => Err(format!("Blocked: `{key}` must be a string.")),
    }
}

/// The text of a call that a shell may run.
pub fn shell_line(subject: Subject, args: &Value) -> Result<Option<&str>, String> {
    match subject {
        Subject::CommandLine => text(args, "command"),
        Subject::Keystrokes => text(args, "data"),
        _ => Ok(None),
    }
}

/// The files and folders that a call works on.
pub fn paths(subject: Subject, args: &Value) -> Result<Vec<&str>, String> {
    let path = match subject {
        Subject::File | Subject::Patch => text(args, "path")?,
        Subject::Folder => text(args, "path")?.or(Some(".")),
        Subject::CommandLine => text(args, "workdir")?,
        Subject::Destination(key) => text(args, key)?,
        Subject::Worker => text(args, "work_dir")?.or(Some(".")),
        _ => None,
    };
    let edits = if subject == Subject::Patch { text(args, "patch")? } else { None };
    Ok(path.into_iter().chain(edits.into_iter().flat_map(patched_files)).collect())
}

/// The arguments of any tool that may name a local file, such as `local_path` or a `file:` URL.
pub fn other_paths(args: &Value) -> impl Iterator<Item = &str> {
    args.as_object().into_iter().flatten().filter_map(|(key, value)| {
        let value = value.as_str().filter(|_| key.ends_with("path") || key.ends_with("url"))?;
        value.strip_prefix("file://").or((!value.contains("://")).then_some(value))
    })
}

/// The files that a patch names.
fn patched_files(patch: &str) -> impl Iterator<Item = &str> {
    let names = PATCH_HEADER.captures_iter(patch).flat_map(|header| {
        let (_, [verb, names]) = header.extract();
        names.splitn(if verb == "Move" { 2 } else { 1 }, "->")
    });
    names.map(|name| name.trim_matches(|sign: char| sign.is_whitespace() || sign.is_control()))
}

/// The arguments with the path or the command first. Fusion logs a call by its first string, and
/// would take several calls with the same first string for a loop.
pub fn subject_first(tool: &str, args: Value) -> Value {
    let Value::Object(mut args) = args else { return args };
    let subject = Tool::named(tool).subject;
    let key = match subject {
        Subject::File | Subject::Patch => "path",
        Subject::Folder => "pattern",
        Subject::CommandLine => "command",
        Subject::Code => "code",
        _ => return args.into(),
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
