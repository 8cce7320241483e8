//! Checks a model's answer against a JSON Schema, for the shim and for sessions.

use std::fmt;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use regex::Regex;
use serde_json::Value;

/// Several times what providers take.
const SCHEMA_LIMIT: usize = 256 << 10;
/// A check may recurse through each of these keywords once for each level of the answer.
#[rustfmt::skip]
const COMBINATORS: [&str; 12] = [
    "$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
    "dependentSchemas", "dependencies",
];
/// The most that the number of those keywords, times the answer's depth, may come to.
const RECURSION_LIMIT: usize = 10_000;
/// Room for that. Only what is touched takes memory.
const STACK_BYTES: usize = 512 << 20;
/// The compiler wants an address for each schema.
const LOCATION: &str = "urn:answer";
/// A violation quotes the value at fault, which may be the whole answer.
const QUOTE_LIMIT: usize = 300;

/// Why an answer was not accepted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("the answer {0}")]
    Answer(String),
    #[error("the schema is too involved to check; simplify it")]
    TooInvolved,
}

pub struct Schema {
    compiled: Schemas,
    root: SchemaIndex,
    combinators: usize,
}

impl Schema {
    /// An error is worded to follow the name of the field that holds the schema.
    pub fn compile(schema: Value) -> Result<Self, String> {
        if schema.to_string().len() > SCHEMA_LIMIT {
            return Err(format!("is over {} KiB; shorten it", SCHEMA_LIMIT >> 10));
        }
        on_large_stack(|| Self::compile_here(schema))
            .map_err(|problem| format!("holds no usable JSON Schema: {problem}"))
    }

    fn compile_here(mut schema: Value) -> Result<Self, String> {
        remove_unreadable_patterns(&mut schema);
        let text = schema.to_string();
        let count = |keyword| text.matches(&format!("\"{keyword}\":")).count();
        let combinators = COMBINATORS.into_iter().map(count).sum();
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The default loader would follow a `$ref` into the user's files. This one knows no scheme.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let describe = |error| quote(&format!("{error:#}"));
        compiler.add_resource(LOCATION, schema).map_err(describe)?;
        let root = compiler.compile(LOCATION, &mut schemas).map_err(describe)?;
        Ok(Self { compiled: schemas, root, combinators })
    }

    /// The JSON that `text` is, if it fits.
    pub fn check(&self, text: &str) -> Result<Value, Misfit> {
        let json = serde_json::from_str(text).map_err(|error| {
            Misfit::Answer(format!("is not the JSON that was asked for ({error})"))
        })?;
        if self.combinators * depth(&json) > RECURSION_LIMIT {
            return Err(Misfit::TooInvolved);
        }
        on_large_stack(|| {
            let Err(error) = self.compiled.validate(&json, self.root) else { return Ok(()) };
            let causes = std::iter::successors(Some(&error), |error| error.causes.first());
            let cause = causes.last().unwrap_or(&error);
            let (place, problem) = (quote(&cause.instance_location), quote(&cause.kind));
            Err(Misfit::Answer(format!("does not fit the schema at \"{place}\" ({problem})")))
        })?;
        Ok(json)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Schema").finish_non_exhaustive()
    }
}

/// `text` without the code fence that models put around JSON, whatever they are told.
pub fn unfenced(text: &str) -> &str {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.and_then(|fenced| fenced.split_once('\n')).map_or(text, |(_, json)| json.trim())
}

fn depth(json: &Value) -> usize {
    let below = match json {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    1 + below.unwrap_or_default()
}

/// A stack overflow would end the host's process.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread
            .expect("a thread can be started")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Rust's regular expressions cannot look around, as Zod's for an e-mail address does. Such a
/// pattern goes unchecked, so that the rest of its schema can be used.
fn remove_unreadable_patterns(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(remove_unreadable_patterns),
        Value::Object(fields) => fields.retain(|name, value| {
            remove_unreadable_patterns(value);
            name != "pattern" || value.as_str().is_none_or(|pattern| Regex::new(pattern).is_ok())
        }),
        _ => {}
    }
}

fn quote(problem: &impl ToString) -> String {
    problem.to_string().chars().take(QUOTE_LIMIT).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_violation_says_where_it_is() {
        let name = json!({ "type": "string", "pattern": "^\\w" });
        let unreadable = json!({ "pattern": "^(?!\\.)" });
        let schema = Schema::compile(
            json!({ "properties": { "name": name, "mail": unreadable }, "required": ["name"] }),
        )
        .unwrap();
        assert_eq!(schema.check(r#"{"name": "a"}"#), Ok(json!({ "name": "a" })));
        for (text, words) in
            [("Sure!", "not the JSON"), ("{}", "missing"), (r#"{"name": ".a"}"#, "/name")]
        {
            assert!(schema.check(text).unwrap_err().to_string().contains(words), "{text}");
        }
    }

    #[test]
    fn a_schema_that_is_malformed_too_long_or_elsewhere_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let elsewhere = json!({ "$ref": format!("file://{}", file.path().display()) });
        for schema in
            [json!({ "type": 7 }), json!({ "title": "x".repeat(SCHEMA_LIMIT) }), elsewhere]
        {
            assert!(Schema::compile(schema).is_err());
        }
    }

    #[test]
    fn references_in_a_circle_fail_the_check() {
        let schema = Schema::compile(json!({ "allOf": [{ "$ref": "#" }] })).unwrap();
        assert!(schema.check("{}").is_err());
    }

    #[test]
    fn the_deepest_check_that_is_allowed_fits_the_stack() {
        let link = |from: usize| json!({ "allOf": [{ "$ref": format!("#/$defs/{}", from + 1) }] });
        let mut links: serde_json::Map<_, _> = (0..49).map(|n| (n.to_string(), link(n))).collect();
        links.insert("49".into(), json!({ "items": { "$ref": "#" } }));
        let schema = Schema::compile(json!({ "$ref": "#/$defs/0", "$defs": links })).unwrap();
        let check = |depth| schema.check(&("[".repeat(depth) + &"]".repeat(depth)));
        assert_eq!((check(100).err(), check(101).err()), (None, Some(Misfit::TooInvolved)));
    }
}
