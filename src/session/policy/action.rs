//! What a call of one of Hermes's tools amounts to, in the terms of Fusion's permission policy.

use serde::Serialize;
use serde_json::Value;

use super::git;
use crate::digest;

/// They only read the user's files. Beside each stands Fusion's own names for the same.
const READERS: &[(&str, &[&str])] = &[
    ("read_file", &["read"]),
    ("search_files", &["grep", "find", "ls"]),
    ("skills_list", &["read"]),
    ("skill_view", &["read"]),
    ("session_search", &[]),
    ("read_terminal", &[]),
    ("project_list", &[]),
];
/// They touch nothing but the model's own view of the turn.
const BOOKKEEPING: &[&str] = &["todo", "tool_search", "tool_describe"];
/// How the names of the tools begin that reach out over the network.
const NETWORK: &[&str] = &[
    "web_",
    "browser_",
    "vision_",
    "video_",
    "image_",
    "text_to_speech",
    "discord",
    "ha_",
    "feishu_",
    "yb_",
    "spotify_",
    "x_search",
    "xai_",
    "send_message",
    "mixture_of_agents",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Category {
    GitWrite,
    FileWriteDelete,
    CommandExecution,
    NetworkApi,
}

impl Category {
    pub const ALL: [Self; 4] =
        [Self::GitWrite, Self::FileWriteDelete, Self::CommandExecution, Self::NetworkApi];
}

impl From<Category> for &'static str {
    fn from(category: Category) -> Self {
        match category {
            Category::GitWrite => "git_write",
            Category::FileWriteDelete => "file_write_delete",
            Category::CommandExecution => "command_execution",
            Category::NetworkApi => "network_api",
        }
    }
}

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

pub enum Kind {
    Bookkeeping,
    Reading {
        aliases: &'static [&'static str],
    },
    /// Never empty. A call that can be read in several ways gets the strictest of their rules.
    Acting(Vec<Action>),
}

pub fn classify(tool: &str, args: &Value) -> Kind {
    if BOOKKEEPING.contains(&tool) {
        return Kind::Bookkeeping;
    }
    if let Some((_, aliases)) = READERS.iter().find(|(name, _)| *name == tool) {
        return Kind::Reading { aliases };
    }
    let text = |key: &str| args[key].as_str().map(str::trim);
    let fingerprint = |text: &str| Some(format!("cmd:{}", digest::stable(text)));
    let action = |name: &str, category, resource_type, resource_id| Action {
        tool_name: name.into(),
        category,
        operation: name.into(),
        resource_type,
        resource_id,
    };
    let edit = |name, path: Option<&str>| {
        // A patch of several files has no one path.
        let resource = path.map(Into::into).or_else(|| fingerprint(&args.to_string()));
        vec![action(name, Category::FileWriteDelete, "file", resource)]
    };
    Kind::Acting(match tool {
        "terminal" => {
            let line = text("command").unwrap_or_default();
            shell(line, &action("bash", Category::CommandExecution, "command", fingerprint(line)))
        }
        "write_file" => edit("write", text("path")),
        "patch" => edit("edit", text("path").filter(|_| text("mode") != Some("patch"))),
        "skill_manage" | "memory" => edit(tool, None),
        // Its Python runs commands and writes files where no hook sees it.
        "execute_code" => {
            let code = fingerprint(text("code").unwrap_or_default());
            let as_one = |name, category| Action {
                operation: tool.into(),
                ..action(name, category, "command", code.clone())
            };
            vec![
                as_one("bash", Category::CommandExecution),
                as_one("write", Category::FileWriteDelete),
            ]
        }
        // It can type into a running shell.
        "process" => {
            let call = fingerprint(&args.to_string());
            vec![Action {
                operation: tool.into(),
                ..action("bash", Category::CommandExecution, "command", call)
            }]
        }
        "web_extract" => vec![action("fn_web_fetch", Category::NetworkApi, "research", None)],
        _ if tool.starts_with("mcp_") => vec![action(tool, Category::NetworkApi, "mcp", None)],
        _ if NETWORK.iter().any(|start| tool.starts_with(start)) => {
            vec![action(tool, Category::NetworkApi, "research", None)]
        }
        _ => vec![action(tool, Category::CommandExecution, "other", None)],
    })
}

/// Whether Hermes is known to have a tool of this name that writes or runs something.
pub fn is_built_in(tool: &str) -> bool {
    matches!(
        tool,
        "terminal" | "write_file" | "patch" | "execute_code" | "process" | "delegate_task"
    )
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
