//! The body of `POST /v1/chat/completions`.

use std::num::NonZeroU64;

use serde::Deserialize;

use crate::coder::model::{Block, Call, Effort, Message, Part, Prompt, text_of};
use crate::shim::error::ApiError;
use crate::shim::wire::content::TextOrList;
use crate::shim::wire::json::required;
use crate::shim::wire::openai::{self, AnswerFormat, Content, Reasoning, Tool, ToolChoice, parts};
use crate::shim::wire::request::{Request, add_system};

#[derive(Deserialize)]
pub struct Body {
    model: Option<String>,
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    tools: Option<Vec<Tool>>,
    tool_choice: Option<ToolChoice>,
    parallel_tool_calls: Option<bool>,
    reasoning_effort: Option<Effort>,
    /// Some providers' spelling of `reasoning_effort`, which Hermes also uses.
    reasoning: Option<Reasoning>,
    max_tokens: Option<NonZeroU64>,
    max_completion_tokens: Option<NonZeroU64>,
    stop: Option<TextOrList<String>>,
    n: Option<u64>,
    response_format: Option<AnswerFormat>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(try_from = "MessageFields")]
enum ChatMessage {
    System(Vec<Part>),
    Other(Message),
}

#[derive(Deserialize)]
#[serde(expecting = "a message")]
struct MessageFields {
    role: Role,
    content: Option<Content>,
    tool_calls: Option<Vec<ToolCall>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool call")]
struct ToolCall {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
#[serde(expecting = "a function")]
struct Function {
    name: String,
    #[serde(default)]
    arguments: String,
}

impl Body {
    /// Whether a stream is to end with a chunk that holds only the usage.
    pub fn wants_usage_chunk(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    pub fn into_request(self) -> Result<Request, ApiError> {
        if self.n.is_some_and(|n| n != 1) {
            return Err(ApiError::invalid("n", "must be 1; send a request for each answer"));
        }
        let mut prompt = Prompt {
            tools: openai::tools(self.tools),
            single_call: self.parallel_tool_calls == Some(false),
            effort: self.reasoning_effort.or(self.reasoning.and_then(|reasoning| reasoning.effort)),
            max_tokens: self.max_completion_tokens.or(self.max_tokens).map(NonZeroU64::get),
            stop_sequences: self.stop.map(|stop| stop.0).unwrap_or_default(),
            ..Prompt::default()
        };
        self.tool_choice.map(|choice| choice.apply(&mut prompt)).transpose()?;
        for message in self.messages {
            match message {
                ChatMessage::System(parts) => add_system(&mut prompt, &parts),
                ChatMessage::Other(message) => prompt.messages.push(message),
            }
        }
        let format = self.response_format.and_then(AnswerFormat::json);
        Request::new(self.model, self.stream, prompt, "messages")?
            .with_format(format, "response_format")
    }
}

impl TryFrom<MessageFields> for ChatMessage {
    type Error = String;

    fn try_from(message: MessageFields) -> Result<Self, String> {
        Ok(Self::Other(match message.role {
            Role::System => return Ok(Self::System(parts(message.content))),
            Role::User => Message::User(parts(Some(required(message.content, "content")?))),
            Role::Tool => Message::ToolResult {
                call_id: required(message.tool_call_id, "tool_call_id")?,
                content: parts(message.content),
            },
            Role::Assistant => {
                let calls =
                    message.tool_calls.into_iter().flatten().map(|call| Block::Call(call.into()));
                let text = Block::Text(text_of(&parts(message.content)));
                Message::Assistant(std::iter::once(text).chain(calls).collect())
            }
        }))
    }
}

impl From<ToolCall> for Call {
    fn from(ToolCall { id, function }: ToolCall) -> Self {
        Self { id, name: function.name, arguments: function.arguments }
    }
}
