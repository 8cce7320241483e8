//! The JSON lines of `opencode run`, and what they say about a task.

use serde::Deserialize;

use super::wire::{Finish, Problem, Tokens};
use crate::coder::model;
use crate::coder::task::{ToolInput, Transcript, Usage, Verdict};

/// How each generation begins the error of a call that its rules forbid.
const REFUSALS: [&str; 2] = ["Permission denied", "The user has specified a rule"];

#[derive(Deserialize)]
struct Line {
    #[serde(default, rename = "sessionID")]
    session: String,
    #[serde(flatten)]
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    Text {
        part: Text,
    },
    ToolUse {
        part: ToolCall,
    },
    StepFinish {
        part: Step,
    },
    Error {
        error: Problem,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Text {
    text: String,
}

#[derive(Deserialize)]
struct ToolCall {
    tool: String,
    state: CallState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallState {
    status: String,
    #[serde(deserialize_with = "ToolInput::tolerant")]
    input: ToolInput,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    reason: Finish,
    tokens: Tokens,
    cost: Option<f64>,
}

pub fn read(line: &str, transcript: &mut Transcript) {
    let Ok(Line { session, event }) = serde_json::from_str(line) else { return };
    transcript.began(&session);
    match event {
        Event::Text { part } => transcript.said(&part.text),
        Event::ToolUse { part } => read_tool_call(&part, transcript),
        Event::StepFinish { part } => read_step(&part, transcript),
        Event::Error { error } => {
            let verdict = if error.is_logged_out() { Verdict::LoggedOut } else { Verdict::Failed };
            transcript.verdict = Some(verdict(error.words().into()));
        }
        Event::Other => {}
    }
}

fn read_tool_call(ToolCall { tool, state }: &ToolCall, transcript: &mut Transcript) {
    transcript.used(tool, &state.input);
    let error = state.error.as_deref().unwrap_or_default();
    if REFUSALS.iter().any(|refusal| error.starts_with(refusal)) {
        transcript.was_denied(tool, &state.input);
    } else if matches!(tool.as_str(), "write" | "edit") && state.status == "completed" {
        transcript.wrote(state.input.file());
    }
}

fn read_step(step: &Step, transcript: &mut Transcript) {
    transcript.turns += 1;
    transcript.answer_is_open &= step.reason == Finish::Length;
    *transcript.usage.get_or_insert_default() += Usage::from(model::Usage::from(step.tokens));
    *transcript.cost_usd.get_or_insert(0.0) += step.cost.unwrap_or_default();
    // Work that goes on after a pause, such as a summary, is not done yet.
    if matches!(transcript.verdict, None | Some(Verdict::Done)) {
        let is_done = !matches!(step.reason, Finish::ToolCalls | Finish::Other);
        transcript.verdict = is_done.then_some(Verdict::Done);
    }
}
