//! What a CLI has told about its run so far.

use std::collections::BTreeSet;
use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Coder, claude, codex, opencode};

/// Characters of a line that says what a CLI is doing.
const ACTIVITY_LIMIT: usize = 160;
/// Later refusals tell nothing that the first ones did not.
const DENIED_LIMIT: usize = 10;
const EDITED_LIMIT: usize = 10_000;
const SESSION_ID_LIMIT: usize = 128;

#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    pub session: Option<String>,
    /// The latest thing that the model said or did, in a line.
    pub activity: Option<String>,
    /// The latest thing that the model said, whole.
    pub answer: String,
    pub turns: u32,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    /// Files written by an editing tool, as the CLI spells them.
    pub edited: BTreeSet<String>,
    /// Tool calls that the policy refused.
    pub denied: Vec<String>,
    pub(super) verdict: Option<Verdict>,
}

/// How the run ended, by the CLI's own account.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Done,
    TurnLimit,
    LoggedOut(String),
    Failed(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// All input, cached or not.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

impl Transcript {
    /// Takes in a line of `coder`'s output. One that is no event, such as a stray log, is passed over.
    pub fn read(&mut self, coder: Coder, line: &str) {
        let Ok(event) = serde_json::from_str(line) else { return };
        match coder {
            Coder::Claude => claude::read(self, &event),
            Coder::Codex => codex::read(self, &event),
            Coder::OpenCode => opencode::read(self, &event),
        }
    }

    /// The first id counts: later ones may be those of sub-agents.
    pub(super) fn began(&mut self, id: &Value) {
        if self.session.is_none() {
            let id = id.as_str().filter(|id| (1..=SESSION_ID_LIMIT).contains(&id.len()));
            self.session = id.map(str::to_owned);
        }
    }

    pub(super) fn said(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.activity = Some(one_line(text));
            text.clone_into(&mut self.answer);
        }
    }

    pub(super) fn used(&mut self, tool: &str, input: &Value) {
        self.activity = Some(describe(tool, input));
    }

    pub(super) fn was_denied(&mut self, tool: &str, input: &Value) {
        let call = describe(tool, input);
        if self.denied.len() < DENIED_LIMIT && !self.denied.contains(&call) {
            self.denied.push(call);
        }
    }

    pub(super) fn wrote(&mut self, path: &Value) {
        if self.edited.len() < EDITED_LIMIT {
            self.edited.extend(path.as_str().map(str::to_owned));
        }
    }
}

/// A tool's name, and the argument that says most about the call.
fn describe(tool: &str, input: &Value) -> String {
    let keys = ["command", "pattern", "file_path", "filePath", "path"];
    match keys.into_iter().find_map(|key| input[key].as_str()) {
        Some(subject) => one_line(&format!("{tool}: {subject}")),
        None => one_line(tool),
    }
}

fn one_line(text: &str) -> String {
    let words = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    words.skip(1).take(ACTIVITY_LIMIT).collect()
}

/// A field's text, which is empty if the field is missing.
pub(super) fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

pub(super) fn items(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of those `fields` that hold a count.
pub(super) fn count<const N: usize>(fields: [&Value; N]) -> u64 {
    fields.into_iter().filter_map(Value::as_u64).fold(0, u64::saturating_add)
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
