//! The gateway's events, as far as a turn needs them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::hermes::Usage;

/// One event of one session.
#[derive(Debug, PartialEq)]
pub struct Notice {
    pub session_id: String,
    /// Its place among the session's events.
    pub seq: Option<u64>,
    /// The turn that it belongs to. Other clients, and Hermes itself, start turns too.
    pub admission_id: Option<String>,
    pub execution_generation: Option<u64>,
    pub payload: Payload,
}

#[derive(Debug, PartialEq)]
pub enum Payload {
    /// A piece of the model's text. `None` closes the text that stands before tool calls.
    Text(Option<String>),
    /// The whole text that stands before tool calls.
    Interim(Interim),
    Reasoning(String),
    ToolStart(Tool),
    ToolEnd(Tool),
    Usage(Totals),
    Approval(Approval),
    Question(Question),
    Complete(Completion),
    /// Events were lost, and no more will come until the session is resumed.
    Gap,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Interim {
    pub text: String,
    #[serde(default)]
    pub already_streamed: bool,
}

/// The id and the name each come under two keys, of which either may be missing.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Tool {
    pub tool_call_id: Option<String>,
    pub tool_id: Option<String>,
    pub tool_name: Option<String>,
    pub name: Option<String>,
    pub args: Value,
    pub result: Value,
    pub is_error: Option<bool>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Approval {
    pub prompt_id: String,
    pub execution_generation: u64,
    /// Present if Hermes asks about an edit, and not about a dangerous command.
    pub edit: Option<Edit>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Edit {
    pub path: String,
    #[serde(deserialize_with = "or_default")]
    pub paths: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Question {
    pub prompt_id: String,
    pub execution_generation: u64,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Completion {
    /// May be absent where the reply has been streamed.
    pub text: Option<String>,
    pub failure_reason: Option<String>,
    pub usage: Option<Meter>,
}

/// What the session's agent has used since the gateway built it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Stats")]
pub struct Totals {
    pub calls: u64,
    pub usage: Usage,
}

/// The totals as `session.stats` gives them. An event may have only `usage`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    usage: Option<Meter>,
    api_calls: u64,
    input_tokens: Option<u64>,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
}

/// The totals in the shape of Hermes's status bar, which does not tell cache reads from writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Meter {
    pub calls: u64,
    input: u64,
    output: u64,
    /// `input` and the cached tokens.
    prompt: u64,
}

impl From<Meter> for Totals {
    fn from(Meter { calls, input, output, prompt }: Meter) -> Self {
        let cache_read = prompt.saturating_sub(input);
        Self { calls, usage: Usage { input, output, cache_read, cache_write: 0 } }
    }
}

impl From<Stats> for Totals {
    fn from(stats: Stats) -> Self {
        let mut totals = stats.usage.map(Self::from).unwrap_or_default();
        totals.calls = totals.calls.max(stats.api_calls);
        if let Some(input) = stats.input_tokens {
            (totals.usage.input, totals.usage.output) = (input, stats.output_tokens);
        }
        if stats.cache_read_tokens > 0 || stats.cache_write_tokens > 0 {
            totals.usage.cache_read = stats.cache_read_tokens;
            totals.usage.cache_write = stats.cache_write_tokens;
        }
        totals
    }
}

impl Notice {
    /// Reads an event's `params`. `None` is one that we do not need, or cannot read.
    pub fn parse(params: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            r#type: String,
            session_id: String,
            seq: Option<u64>,
            admission_id: Option<String>,
            execution_generation: Option<u64>,
            #[serde(borrow)]
            payload: Option<&'a RawValue>,
        }

        let Envelope { r#type, session_id, seq, admission_id, execution_generation, payload } =
            serde_json::from_str(params).ok()?;
        let payload = Payload::parse(&r#type, payload.map_or("{}", RawValue::get))?;
        Some(Self { session_id, seq, admission_id, execution_generation, payload })
    }
}

impl Payload {
    /// An entry of a snapshot's `prompts`, as the event that announced it.
    pub fn of_open_prompt(prompt: &Value) -> Option<Self> {
        Self::parse(&format!("{}.request", prompt["kind"].as_str()?), &prompt.to_string())
    }

    fn parse(kind: &str, json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Delta {
            text: Option<String>,
        }
        fn read<T: DeserializeOwned>(json: &str) -> Option<T> {
            serde_json::from_str(json).ok()
        }

        Some(match kind {
            "message.delta" => Self::Text(read::<Delta>(json)?.text),
            "message.interim" => Self::Interim(read(json)?),
            "reasoning.delta" => Self::Reasoning(read::<Delta>(json)?.text?),
            "tool.start" => Self::ToolStart(read(json)?),
            "tool.complete" => Self::ToolEnd(read(json)?),
            "session.usage" => Self::Usage(read(json)?),
            "approval.request" => Self::Approval(read(json)?),
            "clarify.request" => Self::Question(read(json)?),
            // The end of a turn must never be missed. Its receipt tells the rest.
            "message.complete" => Self::Complete(read(json).unwrap_or_default()),
            "session.replay_gap" => Self::Gap,
            _ => return None,
        })
    }
}

/// Reads a field that Python may have set to `None`.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    field: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or_default())
}
