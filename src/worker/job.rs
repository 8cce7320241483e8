//! A job as it is stored and shown, short enough for a model's context.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::worktree::Worktree;
use crate::coder::Coder;
use crate::coder::task::{Failure, Outcome, Usage};
use crate::process::Exit;

/// Bytes of each part. A job with all of them full is about 5,000 tokens.
const RESULT_LIMIT: usize = 12_000;
pub const ERROR_LIMIT: usize = 2200;
const FILES_LIMIT: usize = 3000;
/// Bytes of a text that is there only to tell jobs apart.
pub const EXCERPT_LIMIT: usize = 160;

/// Has the names of claude-for-hermes, whose jobs lack the fields that have a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Job {
    #[serde(rename = "jobId")]
    pub id: String,
    #[serde(default)]
    pub coder: Coder,
    #[ts(inline)]
    pub state: Phase,
    /// The beginning of the prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// Milliseconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<Vec<String>>,
    /// How many changed files there was no room to list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_changed_files: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<Telemetry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Running,
    Completed,
    Failed,
    Cancelled,
    /// Its server stopped first.
    Interrupted,
}

/// `null` stands for what the CLI did not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default, rename_all = "camelCase")]
#[ts(rename = "WorkerTelemetry")]
pub struct Telemetry {
    pub exit_code: Option<i32>,
    /// Such as `SIGTERM`.
    pub signal: Option<String>,
    pub stderr: String,
    pub duration_ms: Option<u64>,
    pub turns: Option<u32>,
    #[ts(inline)]
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    /// Tool calls that the policy refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[ts(as = "Option<Vec<String>>", optional)]
    pub denied: Vec<String>,
}

impl Job {
    /// A running job that has no id yet.
    pub fn new(coder: Coder, task: &str, session_id: Option<String>) -> Self {
        let task = Some(task.to_owned());
        Self { coder, task, session_id, started_at: Some(now()), ..Self::default() }
    }

    pub fn is_running(&self) -> bool {
        self.state == Phase::Running
    }

    pub fn elapsed_ms(&self) -> Option<u64> {
        Some(now().saturating_sub(self.started_at?))
    }

    pub fn finish(&mut self, outcome: Outcome, changed_files: Vec<String>) {
        let Outcome { transcript, exit, stderr, failure } = outcome;
        self.state = match failure {
            None => Phase::Completed,
            Some(Failure::Cancelled) => Phase::Cancelled,
            Some(_) => Phase::Failed,
        };
        self.result = Some(transcript.answer).filter(|it| failure.is_none() || !it.is_empty());
        self.error = failure.as_ref().map(Failure::to_string);
        self.code = failure.map(|failure| failure.code().to_owned());
        self.changed_files = Some(changed_files);
        self.telemetry = Some(Telemetry {
            exit_code: exit.and_then(Exit::code),
            signal: exit.and_then(signal_name),
            stderr,
            duration_ms: self.elapsed_ms(),
            turns: Some(transcript.turns).filter(|turns| *turns > 0),
            usage: transcript.usage,
            cost_usd: transcript.cost_usd,
            denied: transcript.denied,
        });
        self.shorten();
    }

    /// Notes the commit that holds the job's work, or why there is none.
    pub fn note_commit(&mut self, commit: Result<String, String>) {
        let Some(worktree) = &mut self.worktree else { return };
        match commit {
            Ok(commit) => worktree.commit = Some(commit),
            Err(cause) => {
                self.state = Phase::Failed;
                self.code = Some("WORKTREE".into());
                self.error =
                    Some(format!("the work is in the worktree, but not committed: {cause}"));
                self.shorten();
            }
        }
    }

    pub fn interrupt(&mut self) {
        self.state = Phase::Interrupted;
        self.code = Some("INTERRUPTED".into());
        self.error = Some("its server stopped; continue its session, or delegate again".into());
    }

    /// Brings every part within its limit.
    pub fn shorten(&mut self) {
        let stderr = self.telemetry.as_mut().map(|telemetry| &mut telemetry.stderr);
        let texts = [
            (self.result.as_mut(), RESULT_LIMIT),
            (self.error.as_mut(), ERROR_LIMIT),
            (stderr, ERROR_LIMIT),
        ];
        for (text, limit) in texts {
            if let Some(text) = text {
                drop_middle(text, limit);
            }
        }
        if let Some(files) = &mut self.changed_files {
            let mut used = 0;
            let overflow = files.iter().position(|file| {
                used += file.len() + r#""","#.len();
                used > FILES_LIMIT
            });
            if let Some(kept) = overflow {
                self.more_changed_files = Some(files.drain(kept..).count());
            }
        }
    }
}

pub fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(u64::MAX)
}

fn signal_name(exit: Exit) -> Option<String> {
    match exit {
        #[cfg(unix)]
        Exit::Signal(number) => Some(nix::sys::signal::Signal::try_from(number).ok()?.to_string()),
        _ => None,
    }
}

/// The whole characters within the first `bytes` of `text`.
pub fn beginning(text: &str, bytes: usize) -> &str {
    (0..=bytes).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// An answer's conclusion may stand at either end.
pub fn drop_middle(text: &mut String, limit: usize) {
    const NOTICE_ROOM: usize = 60;
    if text.len() > limit {
        let half = (limit - NOTICE_ROOM) / 2;
        let gap = beginning(text, half).len()..beginning(text, text.len() - half).len();
        let notice = format!("\n[… {} bytes are left out here …]\n", gap.len());
        text.replace_range(gap, &notice);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_long_text_keeps_both_ends_within_its_limit(whole in "[aé新😀]{0,200}", limit in 80..400_usize) {
            let mut text = whole.clone();
            drop_middle(&mut text, limit);
            prop_assert!(text.len() <= limit);
            if let [head, notice, tail] = text.split('\n').collect::<Vec<_>>()[..] {
                prop_assert!(whole.starts_with(head) && whole.ends_with(tail));
                let missing = whole.len() - head.len() - tail.len();
                prop_assert_eq!(notice, format!("[… {missing} bytes are left out here …]"));
            } else {
                prop_assert_eq!(text, whole);
            }
        }
    }
}
