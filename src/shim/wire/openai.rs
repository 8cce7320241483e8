//! The types that OpenAI's two formats share.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::content::{TextOrList, image_at};
use super::json::required;
use super::request;
use crate::coder::model::{self, Effort, Part};
use crate::shim::schema::JsonFormat;
use crate::shim::update::Outcome;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Reasoning {
    pub effort: Option<Effort>,
}

pub type Content = TextOrList<ContentPart>;

pub fn parts(content: Option<Content>) -> Vec<Part> {
    content.into_iter().flat_map(|list| list.0).map(|part| part.0).collect()
}

#[derive(Deserialize)]
#[serde(try_from = "PartFields")]
pub struct ContentPart(Part);

#[derive(Deserialize)]
#[serde(expecting = "a content part")]
struct PartFields {
    r#type: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    image_url: Option<ImageUrl>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a URL, or an object with a `url`")]
enum ImageUrl {
    Bare(String),
    Nested { url: String },
}

impl From<String> for ContentPart {
    fn from(text: String) -> Self {
        Self(Part::Text(text))
    }
}

impl TryFrom<PartFields> for ContentPart {
    type Error = String;

    fn try_from(part: PartFields) -> Result<Self, String> {
        match part.r#type.as_str() {
            "text" | "input_text" | "output_text" | "reasoning_text" | "refusal" => {
                Ok(required(part.text, "text")?.into())
            }
            "image_url" | "input_image" => {
                let (ImageUrl::Bare(url) | ImageUrl::Nested { url }) =
                    required(part.image_url, "image_url")?;
                Ok(Self(Part::Image(image_at(&url)?)))
            }
            other => {
                Err(format!("a part of type `{other}` is not supported; send text or an image"))
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "ToolFields")]
pub struct Tool(model::Tool);

pub fn tools(tools: Option<Vec<Tool>>) -> Vec<model::Tool> {
    tools.into_iter().flatten().map(|tool| tool.0).collect()
}

/// Chat nests a function's fields under `function`, and Responses does not.
#[derive(Deserialize)]
#[serde(expecting = "a tool")]
struct ToolFields {
    r#type: Option<String>,
    function: Option<Box<ToolFields>>,
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
}

impl TryFrom<ToolFields> for Tool {
    type Error = String;

    fn try_from(mut tool: ToolFields) -> Result<Self, String> {
        if let Some(other) = tool.r#type.take().filter(|kind| kind != "function") {
            return Err(format!("a tool of type `{other}` is not supported; send functions only"));
        }
        let function = tool.function.take().map_or(tool, |function| *function);
        let name = function.name.ok_or("a function must have a `name`")?;
        request::tool(name, function.description, function.parameters).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected `auto`, `none`, `required` or a function with a `name`")]
pub enum ToolChoice {
    Mode(Mode),
    Nested { function: Named },
    Flat(Named),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Auto,
    None,
    Required,
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

impl From<ToolChoice> for model::ToolChoice {
    fn from(choice: ToolChoice) -> Self {
        match choice {
            ToolChoice::Mode(Mode::Auto) => Self::Auto,
            ToolChoice::Mode(Mode::None) => Self::None,
            ToolChoice::Mode(Mode::Required) => Self::Required,
            ToolChoice::Nested { function } | ToolChoice::Flat(function) => {
                Self::Named(function.name)
            }
        }
    }
}

/// Chat's `response_format`, and the `text.format` of Responses.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AnswerFormat {
    JsonObject,
    /// Chat nests the schema under `json_schema`, and Responses does not.
    JsonSchema {
        #[serde(skip_serializing)]
        json_schema: Option<NestedSchema>,
        name: Option<String>,
        schema: Option<Value>,
    },
    #[default]
    #[serde(other)]
    Text,
}

#[derive(Clone, Deserialize)]
pub struct NestedSchema {
    schema: Option<Value>,
}

impl AnswerFormat {
    pub fn json(self) -> Option<JsonFormat> {
        match self {
            Self::JsonObject => Some(JsonFormat::AnyObject),
            Self::JsonSchema { json_schema, schema, .. } => {
                let schema = json_schema.map_or(schema, |nested| nested.schema);
                Some(schema.map_or(JsonFormat::AnyObject, JsonFormat::Schema))
            }
            Self::Text => None,
        }
    }
}

#[derive(Serialize)]
pub struct InputDetails {
    cached_tokens: u64,
    cache_write_tokens: u64,
}

#[derive(Serialize)]
pub struct OutputDetails {
    reasoning_tokens: u64,
}

/// The fields of a `usage` that have one name in both formats. All but the first are the shim's own.
#[derive(Serialize)]
pub struct Totals {
    total_tokens: u64,
    context_tokens_used: u64,
    context_tokens_limit: u64,
    response_tokens: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

pub fn usage_parts(outcome: &Outcome) -> (InputDetails, OutputDetails, Totals) {
    let usage = outcome.ending.usage;
    let totals = Totals {
        total_tokens: usage.input + usage.output,
        context_tokens_used: usage.input,
        context_tokens_limit: outcome.window,
        response_tokens: usage.output,
        estimated: usage.estimated,
    };
    (
        InputDetails { cached_tokens: usage.cached, cache_write_tokens: usage.cache_written },
        OutputDetails { reasoning_tokens: usage.reasoning },
        totals,
    )
}
