//! The body of `POST /v1/responses`.

use std::num::NonZeroU64;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::coder::model::{Assistant, Block, Call, Message, Part, Prompt, text_of};
use crate::shim::error::ApiError;
use crate::shim::wire::content::TextOrList;
use crate::shim::wire::json::required;
use crate::shim::wire::openai::{self, AnswerFormat, Content, Reasoning, Tool, ToolChoice, parts};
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
    Answered(Block),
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
    name: Option<String>,
    arguments: String,
    output: Option<Content>,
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

    pub fn into_request(self, stored: &StoredItems) -> Result<Request, ApiError> {
        let unsupported = [
            ("previous_response_id", self.previous_response_id),
            ("conversation", self.conversation),
        ];
        if let Some((field, _)) = unsupported.iter().find(|(_, value)| value.is_some()) {
            let problem = "is not supported; send the whole conversation as `input`";
            return Err(ApiError::invalid(field, problem));
        }
        let mut prompt = Prompt {
            system: self.instructions.unwrap_or_default(),
            tools: openai::tools(self.tools),
            tool_choice: self.tool_choice.map(Into::into).unwrap_or_default(),
            single_call: self.parallel_tool_calls == Some(false),
            effort: self.reasoning.and_then(|reasoning| reasoning.effort),
            max_tokens: self.max_output_tokens.map(NonZeroU64::get),
            ..Prompt::default()
        };
        for (index, item) in self.input.0.into_iter().enumerate() {
            match item {
                Item::System(parts) => add_system(&mut prompt, &parts),
                Item::Sent(message) => prompt.messages.push(message),
                Item::Answered(block) => extend_answer(&mut prompt, block),
                Item::Reference(id) => {
                    let problem = "names an item that is not stored, or no longer; set `store` to false and send whole items";
                    let unknown = || ApiError::invalid(format!("input[{index}].id"), problem);
                    extend_answer(&mut prompt, stored.get(&id).ok_or_else(unknown)?);
                }
                Item::Foreign => {}
            }
        }
        let format = self.text.and_then(|text| text.format?.json());
        Request::new(self.model, self.stream, prompt, "input")?.with_format(format, "text.format")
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
                    Role::Assistant => Self::Answered(Block::Text(text_of(&content))),
                }
            }
            ItemType::FunctionCall => Self::Answered(Block::Call(Call {
                id: required(item.call_id, "call_id")?,
                name: required(item.name, "name")?,
                arguments: item.arguments,
            })),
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

/// The assistant's items in a row make one message.
fn extend_answer(prompt: &mut Prompt, block: Block) {
    match prompt.messages.last_mut() {
        Some(Message::Assistant(answer)) => answer.push(block),
        _ => prompt.messages.push(Message::Assistant(Assistant::from_iter([block]))),
    }
}
