//! The `x-hermes-*` headers, the JSON in them, and the reporter's options.

#![no_main]

use fusion_hermes::context::{Context, Dialect, Options, parse_json};
use fuzz::{Input, Result, json, json_text};
use serde_json::{Value, json};

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let environment = json!([
        { "agent": "build", "cwd": "/a", "isGitRepo": true, "platform": "linux", "shell": "sh",
          "osVersion": "6", "team": "x" },
    ]);
    let git = json!([
        { "branch": "a", "mainBranch": "b", "user": "c", "status": "M d", "statusTruncated": true,
          "recentCommits": "e" },
    ]);
    let headers = [
        ("x-hermes-context-version", json_text(input, &json!([1]))?),
        ("x-hermes-context-management", json_text(input, &json!([true]))?),
        ("x-hermes-environment", json_text(input, &environment)?),
        ("x-hermes-scratchpad", json_text(input, &json!([{ "path": "/tmp/a" }]))?),
        ("x-hermes-git-status", json_text(input, &git)?),
    ];
    for (_, value) in &headers {
        let lenient = parse_json::<Value>(value).ok();
        assert!(serde_json::from_str(value).ok().is_none_or(|strict| lenient == Some(strict)));
    }
    let (context, _) =
        Context::decode(|name| Some(headers.iter().find(|header| header.0 == name)?.1.as_bytes()));

    let turns = json!([
        { "role": "system", "content": [{ "type": "text", "text": "a" }] },
        { "role": "user", "content": "b" },
    ]);
    let bodies = json!([
        { "model": "claude-x", "messages": turns, "input": turns, "system": "c",
          "instructions": "d" },
    ]);
    let mut body = json(input, &bodies)?;
    let dialect =
        *input.choose(&[Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic])?;
    context.add_to(&mut body, dialect);
    let once = body.clone();
    context.add_to(&mut body, dialect);
    assert_eq!(body, once, "the context is added once");

    let options = json!([
        { "gitStatus": false, "modelFilter": "A", "scratchpadDirName": "a", "gitTimeoutMs": 5,
          "extraEnvironment": { "a": 1 } },
    ]);
    let _ = Options::parse(json(input, &options)?);
    Ok(())
}
