//! Claude Code as a worker: `claude -p`.

use async_trait::async_trait;
use serde_json::json;

use super::frames::{Content, Frame, Origin, ToolOutput, TurnResult, user_message};
use super::instructions;
use crate::coder::model;
use crate::coder::task::{
    Failure, Policy, Start, Task, Transcript, Usage, Verdict, WorkerCli, command_patterns,
};
use crate::process::Deadline;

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

pub struct Worker;

#[async_trait]
impl WorkerCli for Worker {
    /// A resumed session remembers no restriction, so every run states them all.
    async fn prepare(&self, task: &Task, _: &Deadline) -> Result<Start, Failure> {
        let (tools, allow) = match task.policy {
            Policy::Review => ("Read,Grep,Glob", Vec::new()),
            Policy::Code => {
                // Commands that only read, such as `git diff`, need no rule.
                let commands =
                    command_patterns(&task.extra_commands).map(|it| format!("Bash({it})"));
                ("Read,Grep,Glob,Edit,Write,Bash", commands.chain(["Edit(./**)".into()]).collect())
            }
        };
        // A hook that rewrites a command would either approve one that the policy does not list,
        // or make a listed one unrecognisable.
        let settings = json!({ "disableAllHooks": true, "permissions": { "allow": allow } });
        let launch = task
            .bare_launch()
            .args(FLAGS)
            .args([format!("--tools={tools}"), format!("--settings={settings}")])
            .args([format!("--max-turns={}", task.max_turns)])
            .args(task.model_flag())
            .args(task.resume.iter().map(|id| format!("--resume={id}")))
            // Brings back the project's CLAUDE.md, which goes with its settings.
            .args(["--add-dir=."])
            .env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
        let knowledge = instructions::gather(task).await;
        let request = json!({ "subtype": "initialize", "appendSystemPrompt": knowledge });
        let greeting =
            json!({ "type": "control_request", "request_id": "hello", "request": request });
        let greeting = if knowledge.is_empty() { String::new() } else { format!("{greeting}\n") };
        Ok(Start { launch, input: format!("{greeting}{}\n", user_message(&task.prompt)) })
    }

    fn read(&self, line: &str, transcript: &mut Transcript) {
        match serde_json::from_str(line) {
            Ok(Frame::System { session_id: Some(id) }) => transcript.began(&id),
            Ok(Frame::Assistant { message, error }) => {
                for content in message.content {
                    read_content(content, error.as_deref(), transcript);
                }
            }
            Ok(Frame::User { tool_use_result: Some(ToolOutput::Written { path }) }) => {
                transcript.wrote(Some(&path));
            }
            Ok(Frame::Result(result)) if result.origin != Some(Origin::TaskNotification) => {
                read_result(&result, transcript);
            }
            _ => {}
        }
    }

    fn limits_turns(&self) -> bool {
        true
    }
}

/// With an `error`, the words are the CLI's and not the model's.
fn read_content(content: Content, error: Option<&str>, transcript: &mut Transcript) {
    match (content, error) {
        (Content::Text { text }, None) => transcript.said(&text),
        (Content::ToolUse { name, input }, None) => transcript.used(&name, &input),
        (Content::Text { text }, Some("authentication_failed")) => {
            transcript.verdict = Some(Verdict::LoggedOut(text));
        }
        _ => {}
    }
}

fn read_result(result: &TurnResult, transcript: &mut Transcript) {
    transcript.began(&result.session_id);
    transcript.turns = result.num_turns.0;
    transcript.usage = result.usage.map(model::Usage::from).map(Usage::from);
    transcript.cost_usd = cost(result);
    for denial in &result.permission_denials {
        transcript.was_denied(&denial.tool_name, &denial.tool_input);
    }
    let verdict = match (result.subtype.as_str(), transcript.verdict.take()) {
        ("success", _) if !result.is_error => {
            // It is only the last piece of an answer that was cut at the output limit.
            let last = result.result.as_deref().unwrap_or_default();
            if !transcript.answer.trim_end().ends_with(last.trim()) {
                transcript.answer_is_open = false;
                transcript.said(last);
            }
            Verdict::Done
        }
        ("error_max_turns", _) => {
            // It counts the turn that it refused.
            transcript.turns = transcript.turns.saturating_sub(1);
            Verdict::TurnLimit
        }
        (_, Some(logged_out @ Verdict::LoggedOut(_))) => logged_out,
        (subtype, _) => Verdict::Failed(result.complaint().unwrap_or(subtype).into()),
    };
    transcript.verdict = Some(verdict);
    transcript.has_ended = true;
}

/// Where a release tells the cost of this run, its `total_cost_usd` is that of the whole session.
fn cost(result: &TurnResult) -> Option<f64> {
    let Some(models) = &result.model_usage_since_last_result else { return result.total_cost_usd };
    Some(models.values().filter_map(|model| model.cost_usd).fold(0.0, |sum, cost| sum + cost))
}
