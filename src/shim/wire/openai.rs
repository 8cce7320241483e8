//! The types that OpenAI's two formats share.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::content::{TextOrList, image_at};
use super::json::required;
use super::request;
use crate::coder::model::{self, Effort, Part, Prompt};
use crate::shim::error::ApiError;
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

/// A tool of Chat, which usually nests a function's fields under `function`.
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

/// The name under which the model is offered a tool of a namespace. `functions` is the default one.
pub fn qualified_name(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        None | Some("functions") => name.into(),
        Some(namespace) => format!("{namespace}__{name}"),
    }
}

/// Chat nests the fields of a choice, and Responses does not.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected `auto`, `none`, `required`, `allowed_tools` or a function with a `name`"
)]
pub enum ToolChoice {
    Mode(Mode),
    Named(Named),
    NestedAllowed { allowed_tools: Allowed },
    Allowed(Allowed),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Auto,
    None,
    Required,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Named {
    Nested { function: Box<Named> },
    Flat { namespace: Option<String>, name: String },
}

#[derive(Deserialize)]
pub struct Allowed {
    mode: Mode,
    tools: Vec<AllowedTool>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum AllowedTool {
    Named(Named),
    /// A built-in tool, whose type is its name.
    BuiltIn {
        r#type: String,
    },
}

impl ToolChoice {
    /// Sets the choice in a prompt that has its tools. No CLI takes a list of allowed tools, so the
    /// other tools are left out.
    pub fn apply(self, prompt: &mut Prompt) -> Result<(), ApiError> {
        prompt.tool_choice = match self {
            Self::Mode(Mode::Auto) => model::ToolChoice::Auto,
            Self::Mode(Mode::None) => model::ToolChoice::None,
            Self::Mode(Mode::Required) => model::ToolChoice::Required,
            Self::Named(tool) => model::ToolChoice::Named(tool.name()),
            Self::NestedAllowed { allowed_tools: allowed } | Self::Allowed(allowed) => {
                allowed.narrow(&mut prompt.tools)?;
                return Self::Mode(allowed.mode).apply(prompt);
            }
        };
        Ok(())
    }
}

impl Named {
    fn name(&self) -> String {
        match self {
            Self::Nested { function } => function.name(),
            Self::Flat { namespace, name } => qualified_name(namespace.as_deref(), name),
        }
    }
}

impl Allowed {
    fn narrow(&self, tools: &mut Vec<model::Tool>) -> Result<(), ApiError> {
        let offered: HashSet<_> = tools.iter().map(|tool| &tool.name).collect();
        let names = self.tools.iter().map(|tool| match tool {
            AllowedTool::BuiltIn { r#type } => Ok(r#type.clone()),
            AllowedTool::Named(tool) => {
                Some(tool.name()).filter(|name| offered.contains(name)).ok_or_else(|| {
                    ApiError::invalid("tool_choice", "allows a tool that `tools` does not hold")
                })
            }
        });
        let names = names.collect::<Result<HashSet<_>, _>>()?;
        tools.retain(|tool| names.contains(&tool.name));
        Ok(())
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
