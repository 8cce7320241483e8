//! A request to a model, in no API's words.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prompt {
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    /// Whether an answer may hold at most one call.
    pub single_call: bool,
    pub effort: Option<Effort>,
    pub max_tokens: Option<u64>,
    pub stop_sequences: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(Vec<Part>),
    Assistant(Assistant),
    ToolResult { call_id: String, content: Vec<Part> },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assistant {
    pub signed: Vec<Signed>,
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Image(Image),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Image {
    Inline {
        media_type: String,
        base64: String,
    },
    /// An address that the provider fetches.
    Remote(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// JSON as the model wrote it, which may be cut short.
    pub arguments: String,
}

/// Reasoning in the provider's own form, which only the model that wrote it takes back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signed {
    pub model: String,
    pub block: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: Value,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    #[serde(alias = "none", alias = "minimal")]
    Low,
    Medium,
    High,
    Xhigh,
    #[serde(alias = "ultra")]
    Max,
}

impl Prompt {
    /// Adds a paragraph to the system prompt.
    pub fn instruct(&mut self, text: &str) {
        if !self.system.is_empty() && !text.is_empty() {
            self.system.push_str("\n\n");
        }
        self.system.push_str(text);
    }

    /// The tools that `tool_choice` leaves to choose from.
    pub fn callable_tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| match &self.tool_choice {
            ToolChoice::Auto | ToolChoice::Required => true,
            ToolChoice::None => false,
            ToolChoice::Named(name) => tool.name == *name,
        })
    }

    pub fn must_call(&self) -> bool {
        matches!(self.tool_choice, ToolChoice::Required | ToolChoice::Named(_))
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.messages.iter().flat_map(Message::parts).filter_map(|part| match part {
            Part::Image(image) => Some(image),
            Part::Text(_) => None,
        })
    }
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Part::Text(text.into())])
    }

    /// What the user or a tool sent. The assistant's messages have no parts.
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::User(parts) | Self::ToolResult { content: parts, .. } => parts,
            Self::Assistant(_) => &[],
        }
    }
}

impl Image {
    pub fn url(&self) -> String {
        match self {
            Self::Inline { media_type, base64 } => format!("data:{media_type};base64,{base64}"),
            Self::Remote(url) => url.clone(),
        }
    }
}

/// The text among `parts`, a line apart.
pub fn text_of(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::Image(_) => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}
