//! Tells the JSON Schemas that both providers can enforce from those that one would refuse.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

/// The lower of the two providers' limits.
const DEPTH_LIMIT: usize = 10;
const UNION_LIMIT: usize = 16;
/// Keeps the check short where references multiply a schema.
const NODE_LIMIT: usize = 1000;

/// The keywords that both take. Any other fails the parse.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Node {
    #[serde(rename = "type")]
    kind: Option<Value>,
    #[serde(default)]
    properties: BTreeMap<String, Node>,
    #[serde(default)]
    required: BTreeSet<String>,
    additional_properties: Option<bool>,
    items: Option<Box<Node>>,
    #[serde(default)]
    any_of: Vec<Node>,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    #[serde(default, rename = "$defs")]
    definitions: BTreeMap<String, Node>,
    #[serde(rename = "enum")]
    _choices: Option<Vec<Value>>,
    #[serde(rename = "const")]
    _constant: Option<Value>,
    #[serde(rename = "$schema")]
    _dialect: Option<String>,
    title: Option<String>,
    description: Option<String>,
}

/// Whether `schema` is an object, closed and with all properties required at every level, and
/// without recursion.
pub fn is_enforceable(schema: &Value) -> bool {
    Node::deserialize(schema).is_ok_and(|root| {
        let mut check = Check { root: &root, nodes: 0, unions: 0 };
        root.has_type("object")
            && root.definitions.values().chain([&root]).all(|it| check.passes(it, 0))
    })
}

impl Node {
    fn has_type(&self, name: &str) -> bool {
        self.kind.as_ref().is_some_and(|kind| {
            kind == name || kind.as_array().is_some_and(|kinds| kinds.iter().any(|it| it == name))
        })
    }
}

struct Check<'a> {
    root: &'a Node,
    nodes: usize,
    unions: usize,
}

impl<'a> Check<'a> {
    fn passes(&mut self, node: &'a Node, depth: usize) -> bool {
        self.nodes += 1;
        self.unions +=
            usize::from(!node.any_of.is_empty() || node.kind.as_ref().is_some_and(Value::is_array));
        if depth > DEPTH_LIMIT || self.nodes > NODE_LIMIT || self.unions > UNION_LIMIT {
            return false;
        }
        if let Some(reference) = &node.reference {
            // OpenAI takes no keyword beside a reference.
            let is_alone =
                node.kind.is_none() && node.title.is_none() && node.description.is_none();
            let target =
                reference.strip_prefix("#/$defs/").and_then(|it| self.root.definitions.get(it));
            return is_alone && target.is_some_and(|target| self.passes(target, depth + 1));
        }
        let is_closed =
            node.additional_properties == Some(false) && node.properties.keys().eq(&node.required);
        let mut children =
            node.properties.values().chain(node.items.as_deref()).chain(&node.any_of);
        (node.kind.is_some() || !node.any_of.is_empty())
            && (is_closed || !node.has_type("object"))
            && (node.items.is_some() || !node.has_type("array"))
            && children.all(|child| self.passes(child, depth + 1))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn closed(property: &Value) -> Value {
        json!({
            "type": "object", "properties": { "a": property }, "required": ["a"],
            "additionalProperties": false, "$defs": { "word": { "type": "string" } },
        })
    }

    #[test]
    fn only_a_closed_schema_of_common_keywords_is_enforceable() {
        let cases = [
            (json!({ "type": "string", "enum": ["x"], "description": "d" }), true),
            (json!({ "anyOf": [{ "type": "null" }, { "$ref": "#/$defs/word" }] }), true),
            (
                json!({ "type": ["array", "null"], "items": closed(&json!({ "type": "number" })) }),
                true,
            ),
            (json!({}), false),
            (json!({ "type": "array" }), false),
            (json!({ "type": ["object", "null"] }), false),
            (json!({ "type": "integer", "minimum": 1 }), false),
            (json!({ "$ref": "#" }), false),
            (json!({ "$ref": "#/$defs/word", "description": "d" }), false),
        ];
        for (property, expected) in cases {
            assert_eq!(is_enforceable(&closed(&property)), expected, "{property}");
        }
        let optional = json!({ "type": "object", "properties": { "a": { "type": "string" } }, "additionalProperties": false });
        let endless = json!({ "type": "object", "additionalProperties": false, "$defs": { "a": { "$ref": "#/$defs/a" } } });
        for schema in [optional, endless, json!({ "type": "string" }), json!(true)] {
            assert!(!is_enforceable(&schema), "{schema}");
        }
    }
}
