//! What a call of one of Hermes's tools amounts to, in the terms of Fusion's permission policy.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use super::shell::Command;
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
    /// The action of a call that only reads, for when a rule names its tool. Fusion has no category
    /// for reading and an approval request needs one, so it is filed as a command.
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

/// Each thing that a call does. The call gets the strictest of their rules, and among equals the
/// first one names the refusal. `commands` are those of the call's shell line.
pub fn actions(
    tool: &str,
    subject: Subject,
    effects: &[Effect],
    args: &Value,
    commands: BTreeSet<Command>,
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
    let of_line: Vec<_> =
        commands.into_iter().flat_map(|command| actions[0].of_command(command)).collect();
    // A command line is judged by its commands alone, so that `git add` is only a Git write. Text
    // that is typed into a running program also counts as a command by itself.
    actions.retain(|_| subject != Subject::CommandLine || of_line.is_empty());
    actions.extend(of_line);
    actions
}

/// The actions of the calls that do the least. Any other call has all the actions of one of these.
pub fn simplest_calls(tool: &str, subject: Subject, effects: &[Effect]) -> Vec<Vec<Action>> {
    let call = |commands| actions(tool, subject, effects, &Value::Null, commands);
    let git_write =
        (subject == Subject::CommandLine).then(|| call([Command::GitWrite(String::new())].into()));
    [call(BTreeSet::new())].into_iter().chain(git_write).collect()
}

/// The file or command that an approval is limited to. With `None`, it covers any call of the tool.
fn resource_id(subject: Subject, args: &Value) -> Option<String> {
    let text = |key: &str| args[key].as_str().map(str::trim);
    let named = match subject {
        Subject::CommandLine => text("command").map(fingerprint),
        Subject::Code => text("code").map(fingerprint),
        Subject::File => text("path").map(Into::into),
        Subject::Patch => text("path").filter(|_| args["patch"].is_null()).map(Into::into),
        Subject::Keystrokes => None,
        _ => return None,
    };
    Some(named.unwrap_or_else(|| fingerprint(&args.to_string())))
}

fn resource_type(subject: Subject, category: Category) -> &'static str {
    match (subject, category) {
        (Subject::CommandLine | Subject::Keystrokes | Subject::Code, _) => "command",
        (Subject::McpServer | Subject::Worker | Subject::WorkerSession, _) => "mcp",
        (_, Category::FileWriteDelete) => "file",
        (_, Category::NetworkApi) => "research",
        (_, Category::CommandExecution | Category::GitWrite) => "other",
    }
}

fn fingerprint(text: &str) -> String {
    format!("cmd:{}", digest::stable(text))
}
