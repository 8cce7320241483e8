//! The body of `POST /v1/messages`.

use std::num::NonZeroU64;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::turn::{Parts, Turn};
use crate::coder::model::{self, Effort, Prompt};
use crate::shim::error::ApiError;
use crate::shim::schema::JsonFormat;
use crate::shim::wire::request::{self, Request, add_system};

#[derive(Deserialize)]
pub struct Body {
    model: Option<String>,
    system: Option<Parts>,
    messages: Vec<Turn>,
    stream: Option<bool>,
    tools: Option<Vec<Tool>>,
    tool_choice: Option<ToolChoice>,
    max_tokens: Option<NonZeroU64>,
    stop_sequences: Option<Vec<String>>,
    thinking: Option<Thinking>,
    output_config: Option<OutputConfig>,
    /// The earlier place of `output_config.format`.
    output_format: Option<OutputFormat>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Thinking {
    Disabled,
    #[serde(other)]
    Enabled,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct OutputConfig {
    effort: Option<Effort>,
    format: Option<OutputFormat>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct OutputFormat {
    schema: Value,
}

#[derive(Deserialize)]
#[serde(try_from = "ToolFields")]
struct Tool(model::Tool);

#[derive(Deserialize)]
#[serde(expecting = "a tool")]
struct ToolFields {
    r#type: Option<String>,
    name: String,
    description: Option<String>,
    input_schema: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct ToolChoice {
    #[serde(flatten)]
    mode: Mode,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Mode {
    #[default]
    Auto,
    Any,
    None,
    Tool {
        name: String,
    },
}

impl Body {
    /// A client that did not ask for thinking takes the first block for the answer.
    pub fn wants_thinking(&self) -> bool {
        matches!(self.thinking, Some(Thinking::Enabled))
    }

    pub fn into_request(self) -> Result<Request, ApiError> {
        let (choice, output) =
            (self.tool_choice.unwrap_or_default(), self.output_config.unwrap_or_default());
        let mut prompt = Prompt {
            tools: self.tools.into_iter().flatten().map(|tool| tool.0).collect(),
            tool_choice: match choice.mode {
                Mode::Auto => model::ToolChoice::Auto,
                Mode::Any => model::ToolChoice::Required,
                Mode::None => model::ToolChoice::None,
                Mode::Tool { name } => model::ToolChoice::Named(name),
            },
            single_call: choice.disable_parallel_tool_use == Some(true),
            effort: output.effort,
            max_tokens: self.max_tokens.map(NonZeroU64::get),
            stop_sequences: self.stop_sequences.unwrap_or_default(),
            ..Prompt::default()
        };
        add_system(&mut prompt, &self.system.unwrap_or_default().0);
        for turn in self.messages {
            match turn {
                Turn::System(parts) => add_system(&mut prompt, &parts),
                Turn::Other(messages) => prompt.messages.extend(messages),
            }
        }
        let format =
            output.format.or(self.output_format).map(|format| JsonFormat::Schema(format.schema));
        Request::new(self.model, self.stream, prompt, "messages")?
            .with_format(format, "output_config.format")
    }
}

impl TryFrom<ToolFields> for Tool {
    type Error = String;

    fn try_from(tool: ToolFields) -> Result<Self, String> {
        if let Some(other) = tool.r#type.filter(|kind| kind != "custom") {
            return Err(format!(
                "a tool of type `{other}` is not supported; send custom tools only"
            ));
        }
        request::tool(tool.name, tool.description, tool.input_schema).map(Self)
    }
}
