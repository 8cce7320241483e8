//! `claude -p`.

use serde_json::{Value, json};

use super::transcript::{Verdict, count, items, text};
use super::{Names, Policy, Task, Transcript, Usage};
use crate::process::Launch;

pub const NAMES: Names = Names {
    product: "Claude Code",
    command: "claude",
    variable: "CLAUDE_BIN",
    package: "@anthropic-ai/claude-code",
    login: "claude auth login",
};

/// A project's settings could allow more than the policy does, and its hooks run even in a folder
/// that is not trusted. The user's settings stay, because a login may depend on them.
const FLAGS: [&str; 8] = [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--permission-mode=dontAsk",
    "--setting-sources=user",
    "--strict-mcp-config",
    "--disable-slash-commands",
];

/// A resumed session remembers no restriction, so every run states them all.
pub fn launch(task: &Task) -> Launch {
    let (tools, settings) = match task.policy {
        Policy::Review => ("Read,Grep,Glob", json!({ "disableAllHooks": true })),
        Policy::Code => {
            // Commands that only read, such as `git diff`, need no rule.
            let commands = task.command_patterns().map(|pattern| format!("Bash({pattern})"));
            let allow: Vec<_> = commands.chain(["Edit(./**)".into()]).collect();
            ("Read,Grep,Glob,Edit,Write,Bash", json!({ "permissions": { "allow": allow } }))
        }
    };
    task.bare_launch()
        .args(FLAGS)
        .args([format!("--tools={tools}"), format!("--settings={settings}")])
        .args([format!("--max-turns={}", task.max_turns)])
        .args(task.model_flag())
        .args(task.resume.iter().map(|id| format!("--resume={id}")))
        // Brings back the project's CLAUDE.md, which goes with its settings.
        .args(["--add-dir=."])
        .env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1")
}

/// Unless it is `client_composed`, `@path` attaches a file and a leading `/` is a command.
pub fn user_message(prompt: &str) -> String {
    let message = json!({ "role": "user", "content": prompt });
    format!("{}\n", json!({ "type": "user", "message": message, "client_composed": true }))
}

pub fn read(transcript: &mut Transcript, event: &Value) {
    match text(&event["type"]) {
        "system" if event["subtype"] == "init" => transcript.began(&event["session_id"]),
        "assistant" if event["error"] == "authentication_failed" => {
            let cause = text(&event["message"]["content"][0]["text"]);
            transcript.verdict = Some(Verdict::LoggedOut(cause.into()));
        }
        "assistant" if event["error"].is_null() => {
            for block in items(&event["message"]["content"]) {
                match text(&block["type"]) {
                    "text" => transcript.said(text(&block["text"])),
                    "tool_use" => transcript.used(text(&block["name"]), &block["input"]),
                    _ => {}
                }
            }
        }
        "user" => transcript.wrote(&event["tool_use_result"]["filePath"]),
        "result" => read_result(transcript, event),
        _ => {}
    }
}

fn read_result(transcript: &mut Transcript, result: &Value) {
    transcript.began(&result["session_id"]);
    transcript.turns = count([&result["num_turns"]]).try_into().unwrap_or(u32::MAX);
    transcript.usage = usage(&result["usage"]);
    transcript.cost_usd = cost(result);
    for denial in items(&result["permission_denials"]) {
        transcript.was_denied(text(&denial["tool_name"]), &denial["tool_input"]);
    }
    let verdict = match (text(&result["subtype"]), transcript.verdict.take()) {
        ("success", _) if result["is_error"] != true => {
            transcript.said(text(&result["result"]));
            Verdict::Done
        }
        ("error_max_turns", _) => {
            // It counts the turn that it refused.
            transcript.turns = transcript.turns.saturating_sub(1);
            Verdict::TurnLimit
        }
        (_, Some(logged_out @ Verdict::LoggedOut(_))) => logged_out,
        (subtype, _) => {
            let cause = result["result"].as_str().or(result["errors"][0].as_str());
            Verdict::Failed(cause.unwrap_or(subtype).into())
        }
    };
    transcript.verdict = Some(verdict);
}

fn usage(usage: &Value) -> Option<Usage> {
    let [fresh, written, cached] =
        ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
            .map(|name| &usage[name]);
    usage.is_object().then(|| Usage {
        input_tokens: count([fresh, written, cached]),
        cached_input_tokens: count([cached]),
        output_tokens: count([&usage["output_tokens"]]),
    })
}

/// Where a release tells the cost of this run, its `total_cost_usd` is that of the whole session.
fn cost(result: &Value) -> Option<f64> {
    match result["model_usage_since_last_result"].as_object() {
        Some(models) => {
            let costs = models.values().filter_map(|model| model["costUSD"].as_f64());
            Some(costs.fold(0.0, |sum, cost| sum + cost))
        }
        None => result["total_cost_usd"].as_f64(),
    }
}
