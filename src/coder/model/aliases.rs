//! Other names for the tools and parameters that a CLI or its provider would refuse or drop.
//!
//! An alias depends on the name alone, so it is the same in every request. The client never sees it.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::pairing::{NAME_LIMIT, is_plain, plain};
use super::prompt::{Block, Call, Message, Prompt, ToolChoice};
use crate::digest;

/// What a CLI adds to the rule that a tool's name is short and plain.
pub struct NameRules {
    /// The names that it keeps for tools of its own.
    pub is_reserved: fn(&str) -> bool,
    /// Whether the names of a tool's parameters must be short and plain too.
    pub restricts_parameters: bool,
}

/// The client's name for each alias.
#[derive(Default)]
pub struct Aliases {
    tools: HashMap<String, String>,
    parameters: HashMap<String, String>,
}

impl Aliases {
    /// Renames throughout `prompt`, and keeps the first of the tools that share a name.
    pub fn apply(prompt: &mut Prompt, rules: &NameRules) -> Self {
        let (mut aliases, mut seen) = (Self::default(), HashSet::new());
        prompt.tools.retain(|tool| seen.insert(tool.name.clone()));
        for tool in &mut prompt.tools {
            if let Some(name) = aliases.rename_tool(&mut tool.name, rules) {
                let note = format!("The conversation calls this tool `{name}`.");
                tool.description = format!("{note} {}", tool.description).trim_end().into();
            }
            if rules.restricts_parameters {
                aliases.rename_in_schema(&mut tool.parameters);
            }
        }
        if let ToolChoice::Named(name) = &mut prompt.tool_choice {
            aliases.rename_tool(name, rules);
        }
        for message in &mut prompt.messages {
            let Message::Assistant(answer) = message else { continue };
            for block in &mut answer.blocks {
                let Block::Call(call) = block else { continue };
                aliases.rename_tool(&mut call.name, rules);
                if !aliases.parameters.is_empty() {
                    rename_arguments(call, parameter_alias);
                }
            }
        }
        aliases
    }

    /// Puts a call of the model's in the client's words.
    pub fn restore(&self, call: &mut Call) {
        if let Some(name) = self.tools.get(&call.name) {
            call.name.clone_from(name);
        }
        if !self.parameters.is_empty() {
            rename_arguments(call, |key| self.parameters.get(key).cloned());
        }
    }

    /// Gives the client's name, if it had to be replaced.
    fn rename_tool(&mut self, name: &mut String, rules: &NameRules) -> Option<String> {
        if fits(name, is_plain) && !(rules.is_reserved)(name) {
            return None;
        }
        let clients = std::mem::take(name);
        *name = alias("tool_", &clients);
        self.tools.insert(name.clone(), clients.clone());
        Some(clients)
    }

    /// The rule holds for the top level alone, into which the branches of a union are merged.
    fn rename_in_schema(&mut self, schema: &mut Value) {
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    let odd = properties
                        .keys()
                        .filter_map(|key| Some((parameter_alias(key)?, key.clone())));
                    self.parameters.extend(odd);
                    rename_keys(properties, parameter_alias);
                }
                ("required", Value::Array(keys)) => {
                    for key in keys {
                        if let Some(alias) = key.as_str().and_then(parameter_alias) {
                            *key = alias.into();
                        }
                    }
                }
                ("anyOf" | "oneOf" | "allOf", Value::Array(branches)) => {
                    for branch in branches {
                        self.rename_in_schema(branch);
                    }
                }
                _ => {}
            }
        }
    }
}

fn fits(name: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    (1..=NAME_LIMIT).contains(&name.len()) && name.chars().all(is_allowed)
}

/// Readable, and told apart from any other name by a digest.
fn alias(prefix: &str, name: &str) -> String {
    let suffix = format!("_{}", &digest::stable(name)[..8]);
    [prefix, &plain(name, NAME_LIMIT - prefix.len() - suffix.len()), &suffix].concat()
}

fn parameter_alias(key: &str) -> Option<String> {
    (!fits(key, |it| is_plain(it) || it == '.')).then(|| alias("", key))
}

/// Arguments that need no change keep their exact text.
fn rename_arguments(call: &mut Call, new_name: impl Fn(&str) -> Option<String>) {
    if let Ok(mut arguments) = serde_json::from_str::<Map<_, _>>(&call.arguments)
        && arguments.keys().any(|key| new_name(key).is_some())
    {
        rename_keys(&mut arguments, new_name);
        call.arguments = Value::from(arguments).to_string();
    }
}

fn rename_keys(object: &mut Map<String, Value>, new_name: impl Fn(&str) -> Option<String>) {
    let entries = std::mem::take(object).into_iter();
    object.extend(entries.map(|(key, value)| (new_name(&key).unwrap_or(key), value)));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::prompt::{Assistant, Tool};
    use super::*;

    const RULES: NameRules =
        NameRules { is_reserved: |name| name == "shell", restricts_parameters: true };

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_name_goes_up_in_a_form_that_fits_and_comes_back(
            name in "shell|[a-z]{1,80}|.{0,9}",
            key in "[a-z.]{1,80}|.{0,9}",
        ) {
            let call = Call { id: "c".into(), name: name.clone(), arguments: json!({ &key: 1 }).to_string() };
            let parameters = json!({ "anyOf": [{ "properties": { &key: {} }, "required": [key] }] });
            let tool = Tool { name: name.clone(), description: String::new(), parameters };
            let mut prompt = Prompt {
                messages: vec![Message::Assistant(Assistant::from_iter([Block::Call(call.clone())]))],
                tools: vec![tool.clone(), tool],
                tool_choice: ToolChoice::Named(name),
                ..Prompt::default()
            };
            let aliases = Aliases::apply(&mut prompt, &RULES);

            let Message::Assistant(answer) = &prompt.messages[0] else { unreachable!() };
            let mut sent = answer.calls().next().unwrap().clone();
            let key = serde_json::from_str::<Map<_, _>>(&sent.arguments).unwrap().into_iter().next().unwrap().0;
            prop_assert!(fits(&sent.name, is_plain) && sent.name != "shell" && parameter_alias(&key).is_none());
            let offered: Vec<_> = prompt.callable_tools().map(|tool| (&tool.name, &tool.parameters)).collect();
            let parameters = json!({ "anyOf": [{ "properties": { &key: {} }, "required": [key] }] });
            prop_assert_eq!(offered, [(&sent.name, &parameters)]);
            aliases.restore(&mut sent);
            prop_assert_eq!(sent, call);
        }
    }
}
