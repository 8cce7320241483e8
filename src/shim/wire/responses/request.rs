//! The body of `POST /v1/responses`.

use std::num::NonZeroU64;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::seal::unseal;
use crate::coder::model::{Assistant, Call, Message, Prompt, text_of};
use crate::shim::error::ApiError;
use crate::shim::wire::Request;
use crate::shim::wire::content::{Content, TextOrList, parts};
use crate::shim::wire::fields::{
    self, CheckedChoice, CheckedTool, Reasoning, Role, Shared, add_system, required,
};

#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    instructions: Option<String>,
    input: Option<TextOrList<Item>>,
    stream: Option<bool>,
    tools: Option<Vec<CheckedTool>>,
    tool_choice: Option<CheckedChoice>,
    parallel_tool_calls: Option<bool>,
    reasoning: Option<Reasoning>,
    max_output_tokens: Option<NonZeroU64>,
    #[serde(default)]
    text: Value,
    previous_response_id: Option<IgnoredAny>,
    conversation: Option<IgnoredAny>,
}

/// The fields of every kind of item. A tagged enum would lose the path of an error.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an input item")]
struct Item {
    r#type: ItemType,
    role: Option<Role>,
    content: Content,
    call_id: Option<String>,
    name: Option<String>,
    arguments: String,
    output: Content,
    encrypted_content: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ItemType {
    #[default]
    Message,
    FunctionCall,
    FunctionCallOutput,
    Reasoning,
}

impl From<String> for Item {
    fn from(text: String) -> Self {
        Self {
            role: Some(Role::User),
            content: Some(TextOrList(vec![text.into()])),
            ..Self::default()
        }
    }
}

pub fn parse(body: &[u8]) -> Result<Request, ApiError> {
    let body: Body = fields::parse(body)?;
    let stored =
        [("previous_response_id", body.previous_response_id), ("conversation", body.conversation)];
    if let Some((field, _)) = stored.iter().find(|(_, value)| value.is_some()) {
        return Err(ApiError::invalid(
            field,
            "is not supported; send the whole conversation as `input`",
        ));
    }
    let mut prompt = Prompt {
        system: body.instructions.unwrap_or_default(),
        effort: body.reasoning.and_then(|reasoning| reasoning.effort),
        max_tokens: body.max_output_tokens.map(NonZeroU64::get),
        ..Prompt::default()
    };
    for (index, item) in required(body.input, || "input".into())?.0.into_iter().enumerate() {
        add(&mut prompt, item, index)?;
    }
    let Body { model, stream, tools, tool_choice, parallel_tool_calls, text, .. } = body;
    let format = text["format"].clone();
    Shared { model, stream, tools, tool_choice, parallel_tool_calls, format }
        .complete(prompt, "input")
}

fn add(prompt: &mut Prompt, item: Item, index: usize) -> Result<(), ApiError> {
    let field = |name| move || format!("input[{index}].{name}");
    match item.r#type {
        ItemType::Message => {
            let role = required(item.role, field("role"))?;
            let content = parts(Some(required(item.content, field("content"))?));
            match role {
                Role::System => add_system(prompt, &content),
                Role::User => prompt.messages.push(Message::User(content)),
                Role::Assistant => {
                    extend_answer(prompt, |answer| answer.text += &text_of(&content));
                }
                Role::Tool => {
                    let problem = "cannot be `tool`; send a `function_call_output` item";
                    return Err(ApiError::invalid(field("role")(), problem));
                }
            }
        }
        ItemType::FunctionCall => {
            let (id, name) =
                (required(item.call_id, field("call_id"))?, required(item.name, field("name"))?);
            extend_answer(prompt, |answer| {
                answer.calls.push(Call { id, name, arguments: item.arguments });
            });
        }
        ItemType::FunctionCallOutput => {
            let call_id = required(item.call_id, field("call_id"))?;
            prompt.messages.push(Message::ToolResult { call_id, content: parts(item.output) });
        }
        ItemType::Reasoning => {
            if let Some(signed) = item.encrypted_content.as_deref().and_then(unseal) {
                extend_answer(prompt, |answer| answer.signed.push(signed));
            }
        }
    }
    Ok(())
}

/// The assistant's items in a row make one message.
fn extend_answer(prompt: &mut Prompt, extend: impl FnOnce(&mut Assistant)) {
    if let Some(Message::Assistant(answer)) = prompt.messages.last_mut() {
        extend(answer);
    } else {
        let mut answer = Assistant::default();
        extend(&mut answer);
        prompt.messages.push(Message::Assistant(answer));
    }
}
