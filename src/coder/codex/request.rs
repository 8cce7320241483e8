//! A prompt as the settings and the history of a `codex` thread.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::tools;
use crate::coder::model::{Block, Call, Message, Part, Phase, Prompt, text_of};

/// The features that give the model tools, or run the user's code. With `incremental_tools`, a
/// request without tools has its instructions twice.
pub const FEATURES: [&str; 10] = [
    "apps",
    "goals",
    "hooks",
    "image_generation",
    "incremental_tools",
    "memories",
    "plugins",
    "shell_tool",
    "sleep_tool",
    "view_image",
];

/// More tools, and the text that `codex` adds to a prompt.
const SWITCHES: [&str; 5] = [
    "agents.enabled",
    "include_environment_context",
    "include_permissions_instructions",
    "skills.include_instructions",
    "tools.experimental_request_user_input.enabled",
];

/// Without any instructions `codex` would use its own.
const DEFAULT_INSTRUCTIONS: &str = "You are a helpful assistant.";

/// The user's configuration, as the app-server has read it.
#[derive(Deserialize)]
pub struct UserConfig {
    pub model: Option<String>,
    model_provider: Option<String>,
    pub model_context_window: Option<u64>,
    mcp_servers: Option<Table>,
    model_providers: Option<Table>,
}

type Table = Map<String, Value>;

impl UserConfig {
    /// The variable from which a provider of the user's own takes its key.
    pub fn key_variable(&self) -> Option<&str> {
        self.model_providers.as_ref()?.get(self.model_provider.as_ref()?)?.get("env_key")?.as_str()
    }
}

/// The parameters of `thread/start`.
pub fn settings(users: &UserConfig, cwd: &Path, model: Option<&str>, prompt: &Prompt) -> Value {
    json!({
        "ephemeral": true,
        "model": model,
        "cwd": cwd.to_string_lossy(),
        "approvalPolicy": "never",
        "sandbox": "read-only",
        "environments": [],
        "baseInstructions": if prompt.system.is_empty() { DEFAULT_INSTRUCTIONS } else { &prompt.system },
        "developerInstructions": "",
        "dynamicTools": prompt.callable_tools().map(tools::describe).collect::<Vec<_>>(),
        "experimentalRawEvents": true,
        "config": config(users),
    })
}

fn config(users: &UserConfig) -> Map<String, Value> {
    let mut config: Map<_, _> = SWITCHES.iter().map(|&name| (name.into(), false.into())).collect();
    config.insert("web_search".into(), "disabled".into());
    config.insert("notify".into(), json!([]));
    config.insert("project_doc_max_bytes".into(), 0.into());
    // Otherwise a long tool result loses its middle, and a long history is compacted.
    for limit in
        ["tool_output_token_limit", "model_context_window", "model_auto_compact_token_limit"]
    {
        config.insert(limit.into(), 100_000_000.into());
    }
    let off = json!({ "enabled": false });
    set_on_each(&mut config, "mcp_servers", users.mcp_servers.as_ref(), &off);
    let once = json!({ "request_max_retries": 0, "stream_max_retries": 0 });
    set_on_each(&mut config, "model_providers", users.model_providers.as_ref(), &once);
    config
}

/// A whole table would displace what the user's `-c` flags put in it, so each setting goes by its
/// dotted path. A name with a dot in it has no such path, and leaves no choice.
fn set_on_each(config: &mut Table, table: &str, entries: Option<&Table>, settings: &Value) {
    let names: Vec<_> = entries.into_iter().flat_map(Table::keys).collect();
    if names.iter().any(|name| name.contains('.')) {
        config
            .insert(table.into(), names.into_iter().map(|name| (name, settings.clone())).collect());
        return;
    }
    for name in names {
        for (key, value) in settings.as_object().into_iter().flatten() {
            config.insert(format!("{table}.{name}.{key}"), value.clone());
        }
    }
}

/// The conversation as items of the Responses API.
pub fn items(prompt: &Prompt, model: &str) -> Vec<Value> {
    let said =
        |role, content: Vec<Value>| json!({ "type": "message", "role": role, "content": content });
    let mut items = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(parts) => items.push(said("user", parts.iter().map(part).collect())),
            Message::ToolResult { call_id, content } => {
                let is_text = content.iter().all(|part| matches!(part, Part::Text(_)));
                let output: Value = if is_text {
                    text_of(content).into()
                } else {
                    content.iter().map(part).collect()
                };
                items.push(
                    json!({ "type": "function_call_output", "call_id": call_id, "output": output }),
                );
            }
            Message::Assistant(answer) => {
                let end =
                    answer.blocks.iter().rposition(|block| !matches!(block, Block::Signed(_)));
                // The provider refuses reasoning that nothing follows.
                let blocks = answer.blocks.iter().take(end.map_or(0, |last| last + 1));
                let mut phase = Phase::Unmarked;
                items.extend(blocks.filter_map(|block| match block {
                    Block::Signed(signed) => (signed.model == model).then(|| signed.block.clone()),
                    Block::Phase(next) => {
                        phase = *next;
                        None
                    }
                    Block::Text(text) => {
                        let content = vec![json!({ "type": "output_text", "text": text })];
                        let mut item = said("assistant", content);
                        if !phase.is_unmarked() {
                            item["phase"] = json!(phase);
                        }
                        Some(item)
                    }
                    Block::Call(Call { id, name, arguments }) => Some(
                        json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments }),
                    ),
                }));
            }
        }
    }
    // `codex` has no way to pass `tool_choice` on.
    if let Some(demand) = prompt.demand_for_a_call() {
        items.push(said("developer", vec![part(&Part::Text(demand))]));
    }
    items
}

fn part(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({ "type": "input_text", "text": text }),
        Part::Image(image) => json!({ "type": "input_image", "image_url": image.url() }),
    }
}
