//! A client's tools in a form from which `codex` removes nothing that the model needs.
//!
//! From any schema `codex` strips the keywords that constrain a value, and from a long one the
//! descriptions too. What it would strip is therefore repeated where it does not look.

use serde_json::{Map, Value, json};

use crate::coder::model::{NameRules, Tool};

pub const NAME_RULES: NameRules = NameRules {
    is_reserved: |name| {
        matches!(name, "exec_command" | "shell_command" | "mcp") || name.starts_with("mcp__")
    },
    restricts_parameters: false,
};

/// Bytes of a schema. `codex` begins to shorten one at about 5,000.
const SCHEMA_LIMIT: usize = 4000;
const STRIPPED: [&str; 13] = [
    "default",
    "examples",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maximum",
    "minLength",
    "minimum",
    "multipleOf",
    "pattern",
    "uniqueItems",
];

/// An entry of `dynamicTools`.
pub fn describe(Tool { name, description, parameters }: &Tool) -> Value {
    let mut schema = parameters.clone();
    describe_constraints(&mut schema);
    let description = if schema.to_string().len() > SCHEMA_LIMIT {
        format!("{description}\n\nIts parameters in full, as JSON Schema: {parameters}")
    } else {
        description.clone()
    };
    json!({ "type": "function", "name": name, "description": description, "inputSchema": schema })
}

/// Moves the keywords that would be stripped into the description beside them, at every level.
fn describe_constraints(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    for (keyword, value) in &mut *schema {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(describe_constraints);
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(branches)) => {
                branches.iter_mut().for_each(describe_constraints);
            }
            ("items" | "additionalProperties", inner) => describe_constraints(inner),
            _ => {}
        }
    }
    let moved: Map<_, _> =
        STRIPPED.iter().filter_map(|it| schema.shift_remove_entry(*it)).collect();
    if !moved.is_empty() {
        let words = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{words} {}", Value::from(moved));
        schema.insert("description".into(), description.trim_start().into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_becomes_words_and_a_parameter_of_its_name_stays() {
        let mut schema = json!({ "properties": {
            "pattern": { "description": "What.", "default": "*" },
            "sizes": { "items": { "anyOf": [{ "minimum": 1, "maximum": 2 }] } },
        } });
        describe_constraints(&mut schema);
        let expected = json!({ "properties": {
            "pattern": { "description": r#"What. {"default":"*"}"# },
            "sizes": { "items": { "anyOf": [{ "description": r#"{"maximum":2,"minimum":1}"# }] } },
        } });
        assert_eq!(schema, expected);
    }
}
