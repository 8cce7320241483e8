//! Finds the end of the system prompt in each kind of request body.
//!
//! The body stays a `Value`, since all the rest of it is passed on as it came.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Context;

/// The API that a request body is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
#[ts(rename = "ContextDialect")]
pub enum Dialect {
    ChatCompletions,
    Responses,
    Anthropic,
}

/// A message that belongs to the system prompt.
#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Instruction {
    System,
    Developer,
}

impl Context {
    /// Puts the context after the client's own system text, unless it is there already. A body
    /// of the wrong shape is left alone, for the model's server to refuse.
    pub fn add_to(&self, body: &mut Value, dialect: Dialect) {
        let model = body.get("model").and_then(Value::as_str).unwrap_or_default();
        let Some(text) = self.render(model) else { return };
        let Some(body) = body.as_object_mut() else { return };
        match dialect {
            Dialect::ChatCompletions => {
                if let Some(content) = last_opening_instruction(body, "messages") {
                    append(content, text, "text");
                } else if let Some(Value::Array(messages)) = body.get_mut("messages") {
                    messages.insert(0, json!({ "role": "system", "content": text }));
                }
            }
            Dialect::Responses => match last_opening_instruction(body, "input") {
                Some(content) => append(content, text, "input_text"),
                None => {
                    append(body.entry("instructions").or_insert(Value::Null), text, "input_text");
                }
            },
            Dialect::Anthropic => append(body.entry("system").or_insert(Value::Null), text, "text"),
        }
    }
}

/// The content of the last of the system messages that a conversation opens with.
fn last_opening_instruction<'a>(
    body: &'a mut Map<String, Value>,
    conversation: &str,
) -> Option<&'a mut Value> {
    let messages = body.get_mut(conversation)?.as_array_mut()?.iter_mut();
    let last =
        messages.take_while(|message| Instruction::deserialize(&**message).is_ok()).last()?;
    Some(last.as_object_mut()?.entry("content").or_insert(Value::Null))
}

fn append(content: &mut Value, text: String, part_type: &str) {
    match content {
        Value::Null => *content = text.into(),
        Value::String(prompt) if !prompt.ends_with(&text) => {
            if !prompt.is_empty() {
                prompt.push_str("\n\n");
            }
            prompt.push_str(&text);
        }
        Value::Array(parts)
            if parts
                .last()
                .is_none_or(|part| part.get("text").and_then(Value::as_str) != Some(&text)) =>
        {
            parts.push(json!({ "type": part_type, "text": text }));
        }
        _ => {}
    }
}
