//! An entry of a request's `messages`, and its content blocks.

use serde::Deserialize;
use serde_json::Value;

use crate::coder::model::{Block, Call, Message, Part, Signed};
use crate::shim::wire::content::{TextOrList, image_at, inline_image};
use crate::shim::wire::json::required;
use crate::shim::wire::signed;

#[derive(Deserialize)]
#[serde(try_from = "TurnFields")]
pub enum Turn {
    System(Vec<Part>),
    /// A user's turn holds the tools' results too, each of which is a message of its own.
    Other(Vec<Message>),
}

#[derive(Deserialize)]
#[serde(expecting = "a message")]
struct TurnFields {
    role: Role,
    content: TextOrList<Content>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(try_from = "ContentFields")]
enum Content {
    Part(Part),
    Result(Message),
    Call(Call),
    /// `None` for another server's.
    Thinking(Option<Signed>),
}

#[derive(Deserialize)]
#[serde(expecting = "a content block")]
struct ContentFields {
    r#type: String,
    text: Option<String>,
    source: Option<ImageSource>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Value>,
    tool_use_id: Option<String>,
    content: Option<Parts>,
    is_error: Option<bool>,
    #[serde(alias = "data")]
    signature: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum ImageSource {
    Base64 { media_type: String, data: String },
    Url { url: String },
}

/// Content that may hold only text and images.
#[derive(Default, Deserialize)]
#[serde(try_from = "TextOrList<Content>")]
pub struct Parts(pub Vec<Part>);

impl TryFrom<TurnFields> for Turn {
    type Error = &'static str;

    fn try_from(TurnFields { role, content }: TurnFields) -> Result<Self, Self::Error> {
        match role {
            Role::System => Ok(Self::System(Parts::try_from(content)?.0)),
            Role::User => user_messages(content.0).map(Self::Other),
            Role::Assistant => {
                let blocks = content.0.into_iter().filter_map(|content| match content {
                    Content::Part(Part::Text(text)) => Some(Ok(Block::Text(text))),
                    Content::Call(call) => Some(Ok(Block::Call(call))),
                    Content::Thinking(signed) => signed.map(Block::Signed).map(Ok),
                    _ => Some(Err("the assistant's message cannot hold an image or a result")),
                });
                Ok(Self::Other(vec![Message::Assistant(blocks.collect::<Result<_, _>>()?)]))
            }
        }
    }
}

fn user_messages(content: Vec<Content>) -> Result<Vec<Message>, &'static str> {
    let (mut messages, mut parts) = (Vec::new(), Vec::new());
    for content in content {
        match content {
            Content::Part(part) => parts.push(part),
            Content::Result(result) => messages.push(result),
            _ => return Err("the user's message cannot hold a call or thinking"),
        }
    }
    if messages.is_empty() || !parts.is_empty() {
        messages.push(Message::User(parts));
    }
    Ok(messages)
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Part(Part::Text(text))
    }
}

impl TryFrom<ContentFields> for Content {
    type Error = String;

    fn try_from(block: ContentFields) -> Result<Self, String> {
        Ok(match block.r#type.as_str() {
            "text" => required(block.text, "text")?.into(),
            "image" => Self::Part(Part::Image(match required(block.source, "source")? {
                ImageSource::Base64 { media_type, data } => inline_image(&media_type, &data)?,
                ImageSource::Url { url } => image_at(&url)?,
            })),
            "tool_use" => Self::Call(Call {
                id: required(block.id, "id")?,
                name: required(block.name, "name")?,
                arguments: required(block.input, "input")?.to_string(),
            }),
            "tool_result" => {
                let Parts(mut content) = block.content.unwrap_or_default();
                if block.is_error == Some(true) {
                    content.insert(0, Part::Text("The call failed.".into()));
                }
                let call_id = required(block.tool_use_id, "tool_use_id")?;
                Self::Result(Message::ToolResult { call_id, content })
            }
            "thinking" | "redacted_thinking" => {
                Self::Thinking(block.signature.as_deref().and_then(signed::decode))
            }
            other => {
                return Err(format!(
                    "a block of type `{other}` is not supported; send text or an image"
                ));
            }
        })
    }
}

impl TryFrom<TextOrList<Content>> for Parts {
    type Error = &'static str;

    fn try_from(content: TextOrList<Content>) -> Result<Self, Self::Error> {
        let parts = content.0.into_iter().map(|content| match content {
            Content::Part(part) => Ok(part),
            _ => Err("only text and images can stand here"),
        });
        parts.collect::<Result<_, _>>().map(Self)
    }
}
