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
    /// The JSON Schema that the answer's text must fit.
    pub schema: Option<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(Vec<Part>),
    Assistant(Assistant),
    ToolResult { call_id: String, content: Vec<Part> },
}

/// One answer of a model, in the order in which it was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assistant {
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Block {
    Signed(Signed),
    /// Begins a message within the answer, whose text follows.
    Phase(Phase),
    Text(String),
    Call(Call),
}

/// What a message of an answer is for. OpenAI's models mark this, and want it back with the history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Commentary,
    FinalAnswer,
    #[default]
    #[serde(other)]
    Unmarked,
}

/// Stands between the messages of an answer where they are shown as one text.
pub const MESSAGE_SEPARATOR: &str = "\n\n";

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// What came before it. The shim sets this, and judges by it where the block is still valid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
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

    /// `tool_choice` in words, for a CLI or a model that cannot be forced to call.
    pub(in crate::coder) fn demand_for_a_call(&self) -> Option<String> {
        match &self.tool_choice {
            ToolChoice::Auto | ToolChoice::None => None,
            ToolChoice::Required => Some("Answer with a tool call now.".into()),
            ToolChoice::Named(name) => {
                Some(format!("Answer with a call of the tool `{name}` now."))
            }
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.messages.iter().flat_map(Message::parts).filter_map(|part| match part {
            Part::Image(image) => Some(image),
            Part::Text(_) => None,
        })
    }
}

impl Phase {
    pub fn is_unmarked(&self) -> bool {
        *self == Self::Unmarked
    }
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Part::Text(text.into())])
    }

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(Assistant::from_iter([Block::Text(text.into())]))
    }

    /// What the user or a tool sent. The assistant's messages have no parts.
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::User(parts) | Self::ToolResult { content: parts, .. } => parts,
            Self::Assistant(_) => &[],
        }
    }
}

impl Assistant {
    /// Joins a text to the text before it, and leaves out an empty one.
    pub fn push(&mut self, block: Block) {
        match (self.blocks.last_mut(), block) {
            (_, Block::Text(text)) if text.is_empty() => {}
            (Some(Block::Text(text)), Block::Text(more)) => text.push_str(&more),
            (_, block) => self.blocks.push(block),
        }
    }

    pub fn text(&self) -> String {
        let mut whole = String::new();
        for block in &self.blocks {
            match block {
                Block::Text(text) => whole.push_str(text),
                Block::Phase(_) if !whole.is_empty() => whole.push_str(MESSAGE_SEPARATOR),
                _ => {}
            }
        }
        whole
    }

    pub fn has_phases(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Phase(_)))
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn signed(&self) -> impl Iterator<Item = &Signed> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Signed(signed) => Some(signed),
            _ => None,
        })
    }
}

impl FromIterator<Block> for Assistant {
    fn from_iter<I: IntoIterator<Item = Block>>(blocks: I) -> Self {
        let mut answer = Self::default();
        for block in blocks {
            answer.push(block);
        }
        answer
    }
}

impl Signed {
    pub fn new(model: impl Into<String>, block: Value) -> Self {
        Self { model: model.into(), block, origin: None }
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
