//! Holds an answer to the JSON that the client asked for.

use std::fmt;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use regex::Regex;
use serde_json::{Value, json};

use super::error::ApiError;
use crate::coder::model::{Error, Kind, Prompt};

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

/// What a client may demand of an answer's text.
#[derive(Debug, PartialEq)]
pub enum JsonFormat {
    AnyObject,
    Schema(Value),
}

pub struct Schema {
    compiled: Schemas,
    root: SchemaIndex,
    combinators: usize,
}

impl JsonFormat {
    /// Tells the model of the format, and gives the check for its answer. `field` is where the
    /// request named it.
    pub fn apply(self, prompt: &mut Prompt, field: &str) -> Result<Schema, ApiError> {
        prompt.instruct("Answer with JSON alone, and no code fence.");
        let schema = match self {
            Self::AnyObject => json!({ "type": "object" }),
            Self::Schema(schema) => {
                let text = schema.to_string();
                if text.len() > SCHEMA_LIMIT {
                    let problem = format!("is over {} KiB; shorten it", SCHEMA_LIMIT >> 10);
                    return Err(ApiError::invalid(field, problem));
                }
                prompt.instruct(&format!("It must match this schema: {text}"));
                prompt.schema.insert(schema).clone()
            }
        };
        on_large_stack(|| Schema::compile(schema)).map_err(|problem| {
            ApiError::invalid(field, format!("holds no usable JSON Schema: {problem}"))
        })
    }
}

impl Schema {
    fn compile(mut schema: Value) -> Result<Self, String> {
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

    pub fn check(&self, text: &str) -> Result<(), Error> {
        let failure =
            |problem| Error::new(Kind::Failed, format!("the answer {problem}; try again"));
        let json = serde_json::from_str(text)
            .map_err(|error| failure(format!("is not the JSON that was asked for ({error})")))?;
        if self.combinators * depth(&json) > RECURSION_LIMIT {
            return Err(Error::new(
                Kind::Invalid,
                "the schema is too involved to check; simplify it",
            ));
        }
        on_large_stack(|| {
            let Err(error) = self.compiled.validate(&json, self.root) else { return Ok(()) };
            let causes = std::iter::successors(Some(&error), |error| error.causes.first());
            let cause = causes.last().unwrap_or(&error);
            let (place, problem) = (quote(&cause.instance_location), quote(&cause.kind));
            Err(failure(format!("does not fit the schema at \"{place}\" ({problem})")))
        })
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Schema").finish_non_exhaustive()
    }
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
    use super::*;

    fn compile(schema: Value) -> Result<Schema, ApiError> {
        JsonFormat::Schema(schema).apply(&mut Prompt::default(), "format")
    }

    #[test]
    fn a_violation_says_where_it_is() {
        let name = json!({ "type": "string", "pattern": "^\\w" });
        let unreadable = json!({ "pattern": "^(?!\\.)" });
        let schema = compile(
            json!({ "properties": { "name": name, "mail": unreadable }, "required": ["name"] }),
        )
        .unwrap();
        assert_eq!(schema.check(r#"{"name": "a"}"#), Ok(()));
        for (text, words) in
            [("Sure!", "not the JSON"), ("{}", "missing"), (r#"{"name": ".a"}"#, "/name")]
        {
            assert!(schema.check(text).unwrap_err().message.contains(words), "{text}");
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
            assert_eq!(compile(schema).unwrap_err().param.as_deref(), Some("format"));
        }
    }

    #[test]
    fn references_in_a_circle_fail_the_check() {
        let schema = compile(json!({ "allOf": [{ "$ref": "#" }] })).unwrap();
        assert!(schema.check("{}").is_err());
    }

    #[test]
    fn the_deepest_check_that_is_allowed_fits_the_stack() {
        let link = |from: usize| json!({ "allOf": [{ "$ref": format!("#/$defs/{}", from + 1) }] });
        let mut links: serde_json::Map<_, _> = (0..49).map(|n| (n.to_string(), link(n))).collect();
        links.insert("49".into(), json!({ "items": { "$ref": "#" } }));
        let schema = compile(json!({ "$ref": "#/$defs/0", "$defs": links })).unwrap();
        let check = |depth| schema.check(&("[".repeat(depth) + &"]".repeat(depth)));
        assert_eq!((check(100), check(101).unwrap_err().kind), (Ok(()), Kind::Invalid));
    }
}
