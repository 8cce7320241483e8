//! A prompt as the settings and the history of a `codex` thread.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::coder::model::{Message, Part, Prompt, text_of};

/// The features that give the model tools, or run the user's code.
pub const FEATURES: [&str; 9] = [
    "apps",
    "goals",
    "hooks",
    "image_generation",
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
/// `codex` has no way to pass `tool_choice` on.
const MUST_CALL: &str = "Answer with a tool call now.";

/// The user's configuration, as the app-server has read it.
#[derive(Deserialize)]
pub struct UserConfig {
    pub model: Option<String>,
    pub model_context_window: Option<u64>,
    mcp_servers: Option<Table>,
    model_providers: Option<Table>,
}

/// Only the names of its entries matter.
type Table = Map<String, Value>;

/// The parameters of `thread/start`.
pub fn settings(users: &UserConfig, cwd: &Path, model: Option<&str>, prompt: &Prompt) -> Value {
    let tools = prompt.callable_tools().map(|tool| {
        let (name, description, schema) = (&tool.name, &tool.description, &tool.parameters);
        json!({ "type": "function", "name": name, "description": description, "inputSchema": schema })
    });
    json!({
        "ephemeral": true,
        "model": model,
        "cwd": cwd.to_string_lossy(),
        "approvalPolicy": "never",
        "sandbox": "read-only",
        "environments": [],
        "baseInstructions": if prompt.system.is_empty() { DEFAULT_INSTRUCTIONS } else { &prompt.system },
        "developerInstructions": "",
        "dynamicTools": tools.collect::<Vec<_>>(),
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
    let mut set_on_each = |table: &str, entries: &Option<Table>, setting: Value| {
        let names = entries.iter().flat_map(Table::keys);
        config.insert(table.into(), names.map(|name| (name.clone(), setting.clone())).collect());
    };
    set_on_each("mcp_servers", &users.mcp_servers, json!({ "enabled": false }));
    set_on_each(
        "model_providers",
        &users.model_providers,
        json!({ "request_max_retries": 0, "stream_max_retries": 0 }),
    );
    config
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
            Message::Assistant(assistant) => {
                let reasoning = assistant.signed().filter(|signed| signed.model == model);
                items.extend(reasoning.map(|signed| signed.block.clone()));
                if !assistant.text().is_empty() {
                    items.push(said(
                        "assistant",
                        vec![json!({ "type": "output_text", "text": assistant.text() })],
                    ));
                }
                items.extend(assistant.calls().map(|call| {
                    let (id, name, arguments) = (&call.id, &call.name, &call.arguments);
                    json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
                }));
            }
        }
    }
    if prompt.must_call() {
        items.push(said("developer", vec![part(&Part::Text(MUST_CALL.into()))]));
    }
    items
}

fn part(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({ "type": "input_text", "text": text }),
        Part::Image(image) => json!({ "type": "input_image", "image_url": image.url() }),
    }
}
