//! What a CLI has told about its run so far.

use std::collections::BTreeSet;
use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::coder::model;

/// Characters of a line that says what a CLI is doing.
const ACTIVITY_LIMIT: usize = 160;
/// Later refusals tell nothing that the first ones did not.
const DENIED_LIMIT: usize = 10;
/// Bytes, and many times what any model writes without a pause.
const ANSWER_LIMIT: usize = 16 << 20;
const EDITED_LIMIT: usize = 10_000;
const SESSION_ID_LIMIT: usize = 128;

#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    pub session: Option<String>,
    /// The latest thing that the model said or did, in a line.
    pub activity: Option<String>,
    /// The latest thing that the model said, with all its pieces.
    pub answer: String,
    pub turns: u32,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    /// Files written by an editing tool, as the CLI spells them.
    pub edited: BTreeSet<String>,
    /// Tool calls that the policy refused.
    pub denied: Vec<String>,
    pub verdict: Option<Verdict>,
    /// Whether the CLI has said that nothing will follow.
    pub has_ended: bool,
    /// Whether the model's next words go on from `answer`, as after a cut at the output limit.
    pub answer_is_open: bool,
}

/// How the run ended, by the CLI's own account.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Done,
    TurnLimit,
    LoggedOut(String),
    Failed(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// All input, cached or not.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

impl Transcript {
    /// The first id counts: later ones may be those of sub-agents.
    pub fn began(&mut self, id: &str) {
        if self.session.is_none() && (1..=SESSION_ID_LIMIT).contains(&id.len()) {
            self.session = Some(id.to_owned());
        }
    }

    pub fn said(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        if !self.answer_is_open || self.answer.len() > ANSWER_LIMIT {
            self.answer.clear();
        }
        self.answer.push_str(text);
        self.answer_is_open = true;
        self.activity = Some(one_line(text));
    }

    pub fn used(&mut self, tool: &str, input: &ToolInput) {
        self.answer_is_open = false;
        self.activity = Some(input.describe(tool));
    }

    pub fn was_denied(&mut self, tool: &str, input: &ToolInput) {
        let call = input.describe(tool);
        if self.denied.len() < DENIED_LIMIT && !self.denied.contains(&call) {
            self.denied.push(call);
        }
    }

    pub fn wrote(&mut self, path: Option<&str>) {
        if self.edited.len() < EDITED_LIMIT {
            self.edited.extend(path.map(str::to_owned));
        }
    }
}

/// The arguments of a tool call that may say what it is about, under each CLI's names.
#[derive(Default, Deserialize)]
pub struct ToolInput {
    pub command: Option<String>,
    pub pattern: Option<String>,
    #[serde(alias = "filePath")]
    pub file_path: Option<String>,
    pub path: Option<String>,
}

impl ToolInput {
    /// A model wrote the arguments, so they may be anything: what does not fit reads as empty.
    pub fn tolerant<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self::deserialize(Value::deserialize(input)?).unwrap_or_default())
    }

    pub fn file(&self) -> Option<&str> {
        self.file_path.as_deref().or(self.path.as_deref())
    }

    /// The tool's name, and the argument that says most about the call.
    fn describe(&self, tool: &str) -> String {
        match self.command.as_deref().or(self.pattern.as_deref()).or(self.file()) {
            Some(subject) => one_line(&format!("{tool}: {subject}")),
            None => one_line(tool),
        }
    }
}

fn one_line(text: &str) -> String {
    let words = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    words.skip(1).take(ACTIVITY_LIMIT).collect()
}

impl Usage {
    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: operation(self.input_tokens, other.input_tokens),
            cached_input_tokens: operation(self.cached_input_tokens, other.cached_input_tokens),
            output_tokens: operation(self.output_tokens, other.output_tokens),
        }
    }
}

impl From<model::Usage> for Usage {
    fn from(model::Usage { input, cached, output, .. }: model::Usage) -> Self {
        Self { input_tokens: input, cached_input_tokens: cached, output_tokens: output }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}
