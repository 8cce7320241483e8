//! What a call of one of Hermes's tools amounts to, in the terms of Fusion's permission policy.

use serde::Serialize;
use serde_json::Value;

use super::git;
use crate::digest;
use crate::hermes::tools::{Category, Effect, Subject};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    /// The name of Fusion's tool for the same job, so that the user's rules for it apply.
    pub tool_name: String,
    pub category: Category,
    pub operation: String,
    pub resource_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_id: Option<String>,
}

/// Each way to read a call. It gets the strictest of their rules.
pub fn actions(tool: &str, subject: Subject, effects: &[Effect], args: &Value) -> Vec<Action> {
    let text = |key: &str| args[key].as_str().map(str::trim);
    let fingerprint = |text: &str| format!("cmd:{}", digest::stable(text));
    let line = text("command").unwrap_or_default();
    let resource_id = match subject {
        Subject::CommandLine => Some(fingerprint(line)),
        Subject::Code => Some(fingerprint(text("code").unwrap_or_default())),
        Subject::File | Subject::Patch if text("mode") != Some("patch") => {
            text("path").map(Into::into)
        }
        Subject::File | Subject::Patch | Subject::Keystrokes => {
            Some(fingerprint(&args.to_string()))
        }
        Subject::Folder | Subject::McpServer | Subject::Other => None,
    };
    let actions = effects.iter().map(|&Effect { category, fusion_name }| {
        let tool_name = fusion_name.unwrap_or(tool);
        let resource_type = match (subject, category) {
            (Subject::CommandLine | Subject::Keystrokes | Subject::Code, _) => "command",
            (Subject::McpServer, _) => "mcp",
            (_, Category::FileWriteDelete) => "file",
            (_, Category::NetworkApi) => "research",
            (_, Category::CommandExecution | Category::GitWrite) => "other",
        };
        let is_same_job = effects.len() == 1 && subject != Subject::Keystrokes;
        Action {
            tool_name: tool_name.into(),
            category,
            operation: if is_same_job { tool_name } else { tool }.into(),
            resource_type,
            resource_id: resource_id.clone(),
        }
    });
    match subject {
        Subject::CommandLine => actions.flat_map(|action| shell(line, &action)).collect(),
        _ => actions.collect(),
    }
}

/// Fusion goes by the first `git` in a line. A write further on counts here as well.
fn shell(line: &str, plain: &Action) -> Vec<Action> {
    let counted =
        git::commands(line).enumerate().filter(|(index, command)| *index == 0 || command.writes);
    let mut actions: Vec<_> = counted
        .map(|(_, git::Command { operation, writes })| Action {
            category: if writes { Category::GitWrite } else { Category::CommandExecution },
            operation,
            resource_type: "git",
            ..plain.clone()
        })
        .collect();
    if actions.is_empty() {
        actions.push(Action { operation: "shell command".into(), ..plain.clone() });
    }
    actions
}
