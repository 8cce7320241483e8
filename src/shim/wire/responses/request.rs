//! The body of `POST /v1/responses`.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::tools::{self, Tool, Toolbox};
use crate::coder::model::{self, Assistant, Block, Call, Message, Part, Phase, Prompt, text_of};
use crate::shim::error::ApiError;
use crate::shim::wire::content::TextOrList;
use crate::shim::wire::json::required;
use crate::shim::wire::openai::{
    AnswerFormat, Content, Reasoning, ToolChoice, parts, qualified_name,
};
use crate::shim::wire::request::{Request, add_system};
use crate::shim::wire::signed;
use crate::shim::wire::stored_items::StoredItems;

#[derive(Deserialize)]
pub struct Body {
    model: Option<String>,
    instructions: Option<String>,
    input: TextOrList<Item>,
    stream: Option<bool>,
    tools: Option<Vec<Tool>>,
    tool_choice: Option<ToolChoice>,
    parallel_tool_calls: Option<bool>,
    reasoning: Option<Reasoning>,
    max_output_tokens: Option<NonZeroU64>,
    text: Option<TextOptions>,
    store: Option<bool>,
    previous_response_id: Option<IgnoredAny>,
    conversation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct TextOptions {
    format: Option<AnswerFormat>,
}

#[derive(Deserialize)]
#[serde(try_from = "ItemFields")]
enum Item {
    System(Vec<Part>),
    /// The user's message, or a tool's result.
    Sent(Message),
    /// The assistant's message.
    Said(Phase, String),
    /// The assistant's call or reasoning.
    Answered(Block),
    /// More tools, and the id of the call of the client's search if that has found them.
    Tools(Vec<Tool>, Option<String>),
    /// The id of an item of an earlier response.
    Reference(String),
    /// Another server's reasoning.
    Foreign,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an input item")]
struct ItemFields {
    r#type: ItemType,
    id: Option<String>,
    role: Option<Role>,
    content: Option<Content>,
    call_id: Option<String>,
    phase: Option<Phase>,
    namespace: Option<String>,
    name: Option<String>,
    /// JSON in a string, or an object in a call of the client's search.
    arguments: Option<Value>,
    input: String,
    tools: Vec<Tool>,
    output: Option<Content>,
    encrypted_content: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ItemType {
    #[default]
    Message,
    FunctionCall,
    CustomToolCall,
    ToolSearchCall,
    #[serde(alias = "custom_tool_call_output")]
    FunctionCallOutput,
    ToolSearchOutput,
    AdditionalTools,
    Reasoning,
    ItemReference,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

impl Body {
    /// Whether a later request may refer to the items of this response.
    pub fn wants_storing(&self) -> bool {
        self.store != Some(false)
    }

    pub fn format(&self) -> AnswerFormat {
        self.text.as_ref().and_then(|text| text.format.clone()).unwrap_or_default()
    }

    pub fn into_request(self, stored: &StoredItems) -> Result<(Request, Toolbox), ApiError> {
        let unsupported = [
            ("previous_response_id", self.previous_response_id),
            ("conversation", self.conversation),
        ];
        if let Some((field, _)) = unsupported.iter().find(|(_, value)| value.is_some()) {
            let problem = "is not supported; send the whole conversation as `input`";
            return Err(ApiError::invalid(field, problem));
        }
        let mut toolbox = Toolbox::default();
        let mut prompt = Prompt {
            system: self.instructions.unwrap_or_default(),
            tools: toolbox.declare(self.tools.unwrap_or_default()),
            single_call: self.parallel_tool_calls == Some(false),
            effort: self.reasoning.and_then(|reasoning| reasoning.effort),
            max_tokens: self.max_output_tokens.map(NonZeroU64::get),
            ..Prompt::default()
        };
        let mut follows_message = false;
        for (index, item) in self.input.0.into_iter().enumerate() {
            let is_message = matches!(item, Item::Said(..));
            match item {
                Item::System(parts) => add_system(&mut prompt, &parts),
                Item::Sent(message) => prompt.messages.push(message),
                Item::Said(phase, text) if follows_message && !text.is_empty() => {
                    extend_answer(&mut prompt, [Block::Phase(phase), Block::Text(text)]);
                }
                Item::Said(phase, text) => extend_answer(&mut prompt, message_blocks(phase, text)),
                Item::Answered(block) => extend_answer(&mut prompt, [block]),
                Item::Tools(tools, search) => {
                    add_tools(&mut prompt, toolbox.declare(tools), search);
                }
                Item::Reference(id) => {
                    let problem = "names an item that is not stored, or no longer; set `store` to false and send whole items";
                    let unknown = || ApiError::invalid(format!("input[{index}].id"), problem);
                    extend_answer(&mut prompt, stored.get(&id).ok_or_else(unknown)?);
                }
                Item::Foreign => {}
            }
            follows_message = is_message;
        }
        self.tool_choice.map(|choice| choice.apply(&mut prompt)).transpose()?;
        let format = self.text.and_then(|text| text.format?.json());
        let request = Request::new(self.model, self.stream, prompt, "input")?;
        Ok((request.with_format(format, "text.format")?, toolbox))
    }
}

impl From<String> for Item {
    fn from(text: String) -> Self {
        Self::Sent(Message::user(text))
    }
}

impl TryFrom<ItemFields> for Item {
    type Error = String;

    fn try_from(item: ItemFields) -> Result<Self, String> {
        Ok(match item.r#type {
            ItemType::Message => {
                let role = required(item.role, "role")?;
                let content = parts(Some(required(item.content, "content")?));
                match role {
                    Role::System => Self::System(content),
                    Role::User => Self::Sent(Message::User(content)),
                    Role::Assistant => {
                        Self::Said(item.phase.unwrap_or_default(), text_of(&content))
                    }
                }
            }
            kind @ (ItemType::FunctionCall
            | ItemType::CustomToolCall
            | ItemType::ToolSearchCall) => {
                let id = required(item.call_id, "call_id")?;
                let name = match kind {
                    ItemType::ToolSearchCall => tools::SEARCH.into(),
                    _ => qualified_name(item.namespace.as_deref(), &required(item.name, "name")?),
                };
                let arguments = match (kind, item.arguments) {
                    (ItemType::CustomToolCall, _) => tools::custom_arguments(&item.input),
                    (_, Some(Value::String(json))) => json,
                    (_, other) => other.map(|json| json.to_string()).unwrap_or_default(),
                };
                Self::Answered(Block::Call(Call { id, name, arguments }))
            }
            ItemType::AdditionalTools | ItemType::ToolSearchOutput => {
                Self::Tools(item.tools, item.call_id)
            }
            ItemType::FunctionCallOutput => Self::Sent(Message::ToolResult {
                call_id: required(item.call_id, "call_id")?,
                content: parts(item.output),
            }),
            ItemType::ItemReference => Self::Reference(required(item.id, "id")?),
            ItemType::Reasoning => {
                let signed = item.encrypted_content.as_deref().and_then(signed::decode);
                signed.map_or(Self::Foreign, |signed| Self::Answered(Block::Signed(signed)))
            }
        })
    }
}

/// An assistant's message as the blocks of an answer.
pub fn message_blocks(phase: Phase, text: String) -> Vec<Block> {
    let start = (!phase.is_unmarked() && !text.is_empty()).then_some(Block::Phase(phase));
    start.into_iter().chain([Block::Text(text)]).collect()
}

/// The assistant's items in a row make one message.
fn extend_answer(prompt: &mut Prompt, blocks: impl IntoIterator<Item = Block>) {
    match prompt.messages.last_mut() {
        Some(Message::Assistant(answer)) => blocks.into_iter().for_each(|block| answer.push(block)),
        _ => prompt.messages.push(Message::Assistant(Assistant::from_iter(blocks))),
    }
}

/// A tool that is declared again replaces the earlier one. A search gets the names as its result.
fn add_tools(prompt: &mut Prompt, tools: Vec<model::Tool>, search: Option<String>) {
    let names: BTreeSet<_> = tools.iter().map(|tool| &tool.name).collect();
    if let Some(call_id) = search {
        let content = vec![Part::Text(format!("These tools can now be called: {}", json!(names)))];
        prompt.messages.push(Message::ToolResult { call_id, content });
    }
    prompt.tools.retain(|tool| !names.contains(&tool.name));
    prompt.tools.extend(tools);
}
