//! Holds an answer to the JSON that the client asked for.

use serde_json::{Value, json};

use super::error::ApiError;
use crate::coder::model::{Error, Kind, Prompt};
use crate::json_schema::Misfit;
pub use crate::json_schema::Schema;

/// What a client may demand of an answer's text.
#[derive(Debug, PartialEq)]
pub enum JsonFormat {
    AnyObject,
    Schema(Value),
}

impl JsonFormat {
    /// Tells the model of the format, and gives the check for its answer. `field` is where the
    /// request named it.
    pub fn apply(self, prompt: &mut Prompt, field: &str) -> Result<Schema, ApiError> {
        prompt.instruct("Answer with JSON alone, and no code fence.");
        let schema = match self {
            Self::AnyObject => json!({ "type": "object" }),
            Self::Schema(schema) => {
                prompt.instruct(&format!("It must match this schema: {schema}"));
                prompt.schema.insert(schema).clone()
            }
        };
        Schema::compile(schema).map_err(|problem| ApiError::invalid(field, problem))
    }
}

impl From<Misfit> for Error {
    fn from(misfit: Misfit) -> Self {
        match misfit {
            Misfit::Answer(_) => Self::new(Kind::Failed, format!("{misfit}; try again")),
            Misfit::TooInvolved => Self::new(Kind::Invalid, misfit.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_field_of_the_request() {
        let refusal =
            JsonFormat::Schema(json!({ "type": 7 })).apply(&mut Prompt::default(), "format");
        assert_eq!(refusal.unwrap_err().param.as_deref(), Some("format"));
    }
}
