//! The body of `POST /v1/chat/completions`.

use std::num::NonZeroU64;

use serde::Deserialize;
use serde_json::Value;

use crate::coder::model::{Assistant, Call, Effort, Message, Prompt, text_of};
use crate::shim::error::ApiError;
use crate::shim::wire::Request;
use crate::shim::wire::content::{Content, TextOrList, parts};
use crate::shim::wire::fields::{
    self, CheckedChoice, CheckedTool, Reasoning, Role, Shared, add_system, required,
};

#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    messages: Option<Vec<RawMessage>>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    tools: Option<Vec<CheckedTool>>,
    tool_choice: Option<CheckedChoice>,
    parallel_tool_calls: Option<bool>,
    reasoning_effort: Option<Effort>,
    /// Some providers' spelling of it, which Hermes also uses.
    reasoning: Option<Reasoning>,
    max_tokens: Option<NonZeroU64>,
    max_completion_tokens: Option<NonZeroU64>,
    stop: Option<TextOrList<String>>,
    n: Option<u64>,
    #[serde(default)]
    response_format: Value,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(expecting = "a message")]
struct RawMessage {
    role: Role,
    content: Content,
    tool_calls: Option<Vec<RawCall>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool call")]
struct RawCall {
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

/// The request, and whether a stream is to end with a chunk of usage.
pub fn parse(body: &[u8]) -> Result<(Request, bool), ApiError> {
    let body: Body = fields::parse(body)?;
    if body.n.is_some_and(|n| n != 1) {
        return Err(ApiError::invalid("n", "must be 1; send a request for each answer"));
    }
    let mut prompt = Prompt {
        effort: body.reasoning_effort.or(body.reasoning.and_then(|reasoning| reasoning.effort)),
        max_tokens: body.max_completion_tokens.or(body.max_tokens).map(NonZeroU64::get),
        stop_sequences: body.stop.map(|stop| stop.0).unwrap_or_default(),
        ..Prompt::default()
    };
    for (index, message) in required(body.messages, || "messages".into())?.into_iter().enumerate() {
        add(&mut prompt, message, index)?;
    }
    let Body {
        model,
        stream,
        tools,
        tool_choice,
        parallel_tool_calls,
        response_format: format,
        ..
    } = body;
    let shared = Shared { model, stream, tools, tool_choice, parallel_tool_calls, format };
    let wants_usage = body.stream_options.and_then(|options| options.include_usage) == Some(true);
    Ok((shared.complete(prompt, "messages")?, wants_usage))
}

fn add(prompt: &mut Prompt, message: RawMessage, index: usize) -> Result<(), ApiError> {
    let field = |name| move || format!("messages[{index}].{name}");
    let message = match message.role {
        Role::System => {
            add_system(prompt, &parts(message.content));
            return Ok(());
        }
        Role::User => Message::User(parts(Some(required(message.content, field("content"))?))),
        Role::Tool => {
            let call_id = required(message.tool_call_id, field("tool_call_id"))?;
            Message::ToolResult { call_id, content: parts(message.content) }
        }
        Role::Assistant => {
            let calls = message.tool_calls.into_iter().flatten().map(|RawCall { id, function }| {
                Call { id, name: function.name, arguments: function.arguments }
            });
            let text = text_of(&parts(message.content));
            Message::Assistant(Assistant { signed: Vec::new(), text, calls: calls.collect() })
        }
    };
    prompt.messages.push(message);
    Ok(())
}
