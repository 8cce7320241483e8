//! The kinds of tool that only the Responses API has, and that `codex` declares as a client.
//!
//! A model behind the shim takes plain functions. So each tool becomes one, and a call of that
//! function is turned back into the item that the client expects.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::output::CallItem;
use crate::coder::model::{self, Call};
use crate::shim::wire::openai::qualified_name;
use crate::shim::wire::request;

/// The function that stands for the client's search among the tools that it has held back.
pub const SEARCH: &str = "tool_search";
/// The one parameter of a function that stands for a custom tool, which takes free text.
const INPUT: &str = "input";
/// Tools that OpenAI would run itself, and that `codex` declares unasked. The model goes without.
const LEFT_OUT: [&str; 2] = ["web_search", "image_generation"];

/// One entry of a list of tools, as the functions that stand for it.
#[derive(Deserialize)]
#[serde(try_from = "Fields")]
pub struct Tool(Vec<(model::Tool, Declared)>);

#[derive(Deserialize)]
#[serde(expecting = "a tool")]
struct Fields {
    r#type: Option<String>,
    /// Some clients nest a function's fields here, as for Chat.
    function: Option<Box<Fields>>,
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
    format: Option<Format>,
    execution: Option<String>,
    tools: Option<Vec<Tool>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Format {
    /// The grammar of a custom tool's input.
    definition: Option<String>,
}

/// A tool as the client knows it.
struct Declared {
    kind: Kind,
    namespace: Option<String>,
    name: String,
}

#[derive(Clone, Copy)]
enum Kind {
    Function,
    Custom,
    Search,
}

/// The client's tools, by the names of their functions.
#[derive(Default)]
pub struct Toolbox(HashMap<String, Declared>);

impl Toolbox {
    /// Gives the functions for `tools`.
    pub fn declare(&mut self, tools: Vec<Tool>) -> Vec<model::Tool> {
        let functions = tools.into_iter().flat_map(|tool| tool.0).map(|(function, declared)| {
            self.0.insert(function.name.clone(), declared);
            function
        });
        functions.collect()
    }

    pub fn item_for(&self, Call { name, arguments, .. }: &Call) -> CallItem {
        let declared = self.0.get(name);
        let namespace = declared.and_then(|tool| tool.namespace.clone());
        let name = declared.map_or(name, |tool| &tool.name).clone();
        let parsed = || serde_json::from_str::<Value>(arguments).unwrap_or_default();
        match declared.map_or(Kind::Function, |tool| tool.kind) {
            Kind::Function => CallItem::Function { namespace, name, arguments: arguments.clone() },
            Kind::Custom => {
                let input = parsed()[INPUT].as_str().unwrap_or(arguments).into();
                CallItem::Custom { namespace, name, input }
            }
            Kind::Search => CallItem::Search { execution: "client", arguments: parsed() },
        }
    }
}

/// The arguments with which the model called the function that stands for a custom tool.
pub fn custom_arguments(input: &str) -> String {
    json!({ INPUT: input }).to_string()
}

impl TryFrom<Fields> for Tool {
    type Error = String;

    fn try_from(mut tool: Fields) -> Result<Self, String> {
        let r#type = tool.r#type.take();
        let Fields { name, mut description, mut parameters, format, execution, tools, .. } =
            tool.function.take().map_or(tool, |function| *function);
        let named = name.ok_or("a tool must have a `name`");
        let (kind, name) = match r#type.as_deref().unwrap_or("function") {
            "namespace" => return Ok(Self::namespace(&named?, tools.unwrap_or_default())),
            "function" => (Kind::Function, named?),
            "custom" => {
                if let Some(grammar) = format.and_then(|format| format.definition) {
                    let note = format!("\n\n`{INPUT}` must follow this grammar:\n{grammar}");
                    description.get_or_insert_default().push_str(&note);
                }
                let input = json!({ "type": "string", "description": "The tool's raw input." });
                let schema = json!({ "properties": { INPUT: input }, "required": [INPUT] });
                parameters = schema.as_object().cloned();
                (Kind::Custom, named?)
            }
            SEARCH if execution.as_deref() == Some("client") => (Kind::Search, SEARCH.into()),
            other if LEFT_OUT.contains(&other) => return Ok(Self(Vec::new())),
            other => {
                return Err(format!(
                    "a tool of type `{other}` is not supported; send functions and custom tools only"
                ));
            }
        };
        let function = request::tool(name.clone(), description, parameters)?;
        Ok(Self(vec![(function, Declared { kind, namespace: None, name })]))
    }
}

impl Tool {
    fn namespace(name: &str, members: Vec<Self>) -> Self {
        let mut members: Vec<_> = members.into_iter().flat_map(|member| member.0).collect();
        for (function, declared) in &mut members {
            function.name = qualified_name(Some(name), &declared.name);
            declared.namespace = Some(name.into());
        }
        Self(members)
    }
}
