//! What a call of one of Hermes's tools amounts to, in the terms of Fusion's permission policy.

use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use super::shell::{self, Command};
use crate::blocking::unblock;
use crate::digest;
use crate::hermes::tools::{Category, Effect, Subject};

/// The operation of a line whose commands cannot all be told. The model reads it in a refusal.
const UNREADABLE: &str = "shell command that cannot be read in full";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Action {
    /// The name of Fusion's tool for the same job, so that the user's rules for it apply.
    pub tool_name: String,
    #[ts(type = "string")]
    pub category: Category,
    pub operation: String,
    pub resource_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_id: Option<String>,
}

impl Action {
    /// A call that changes nothing. Fusion has no category for that, and a request needs one.
    pub fn reading(tool: &str, args: &Value) -> Self {
        Self {
            tool_name: tool.into(),
            category: Category::CommandExecution,
            operation: tool.into(),
            resource_type: "other",
            resource_id: Some(fingerprint(&args.to_string())),
        }
    }

    fn of_command(&self, command: Command) -> Vec<Self> {
        let git = |category, operation| Self {
            category,
            operation,
            resource_type: "git",
            ..self.clone()
        };
        let other = |operation: &str| Self { operation: operation.into(), ..self.clone() };
        match command {
            Command::GitWrite(operation) => vec![git(Category::GitWrite, operation)],
            Command::GitRead(operation) => vec![git(Category::CommandExecution, operation)],
            Command::Other => vec![other("shell command")],
            Command::Unknown => vec![other(UNREADABLE), git(Category::GitWrite, UNREADABLE.into())],
        }
    }
}

/// Each way to read a call, with the most telling first. It gets the strictest of their rules.
pub async fn actions(
    tool: &str,
    subject: Subject,
    effects: &[Effect],
    args: &Value,
) -> Vec<Action> {
    let resource_id = resource_id(subject, args);
    let action = |&Effect { category, fusion_name }| {
        let tool_name = fusion_name.unwrap_or(tool);
        let is_same_job = effects.len() == 1 && subject != Subject::Keystrokes;
        Action {
            tool_name: tool_name.into(),
            category,
            operation: if is_same_job { tool_name } else { tool }.into(),
            resource_type: resource_type(subject, category),
            resource_id: resource_id.clone(),
        }
    };
    let mut actions: Vec<_> = effects.iter().map(action).collect();
    let line = match subject {
        Subject::CommandLine => &args["command"],
        Subject::Keystrokes if !args["data"].is_null() => &args["data"],
        _ => return actions,
    };
    let commands = match line.as_str().map(str::to_owned) {
        Some(line) => unblock(move || shell::commands(&line)).await,
        None => vec![Command::Unknown],
    };
    let of_line: Vec<_> =
        commands.into_iter().flat_map(|command| actions[0].of_command(command)).collect();
    // Typing is a command of its own, whatever is typed. A line is nothing but its commands.
    actions.retain(|_| subject == Subject::Keystrokes);
    actions.extend(of_line);
    actions
}

/// What one approval is good for, beside the tool.
fn resource_id(subject: Subject, args: &Value) -> Option<String> {
    let text = |key: &str| args[key].as_str().map(str::trim);
    let named = match subject {
        Subject::CommandLine => text("command").map(fingerprint),
        Subject::Code => text("code").map(fingerprint),
        Subject::File => text("path").map(Into::into),
        Subject::Patch => text("path").filter(|_| args["patch"].is_null()).map(Into::into),
        Subject::Keystrokes => None,
        Subject::Folder | Subject::McpServer | Subject::Other => return None,
    };
    Some(named.unwrap_or_else(|| fingerprint(&args.to_string())))
}

fn resource_type(subject: Subject, category: Category) -> &'static str {
    match (subject, category) {
        (Subject::CommandLine | Subject::Keystrokes | Subject::Code, _) => "command",
        (Subject::McpServer, _) => "mcp",
        (_, Category::FileWriteDelete) => "file",
        (_, Category::NetworkApi) => "research",
        (_, Category::CommandExecution | Category::GitWrite) => "other",
    }
}

fn fingerprint(text: &str) -> String {
    format!("cmd:{}", digest::stable(text))
}
