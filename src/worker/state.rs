//! What the state file holds.
//!
//! Version 1 adds fields to the file of claude-for-hermes, which has no version, and changes the
//! meaning of none.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::job::Job;
use super::worktree::Worktree;
use crate::coder::Coder;
use crate::coder::task::{Policy, Transcript, Usage};

const VERSION: u64 = 1;
/// With the limits on each job, these keep the file to a few megabytes.
const FINISHED_JOB_LIMIT: usize = 100;
const SESSION_LIMIT: usize = 1000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct State {
    version: u64,
    next_job_id: u64,
    /// By id, the one used longest ago first.
    sessions: Vec<(String, Session)>,
    /// The one that began or ended longest ago first.
    pub jobs: Vec<Job>,
}

/// What it takes to continue a session under the terms that it began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    #[serde(default)]
    pub coder: Coder,
    /// claude-for-hermes leaves it out when it is the server's own.
    #[serde(default)]
    pub work_dir: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub policy: Policy,
    /// The last figure from a CLI that reports the totals of a session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_usage: Option<Usage>,
    /// The one that `work_dir` is in, if it was made for this session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
}

#[derive(Debug, PartialEq)]
pub enum Parsed {
    Current(State),
    /// No release writes such a file, so whatever it held is lost.
    Empty,
    /// Written by claude-for-hermes, with details that have been dropped.
    Upgraded(State),
    Newer(u64),
    /// With what is wrong, and where.
    Corrupt(String),
}

/// The `work_dir` that a session was begun with, if the state file at this path has the session.
pub fn session_folder(state_file: &Path, id: &str) -> Option<PathBuf> {
    let (Parsed::Current(state) | Parsed::Upgraded(state)) =
        State::parse(&std::fs::read(state_file).ok()?)
    else {
        return None;
    };
    let (_, session) = state.sessions.into_iter().find(|(known, _)| known == id)?;
    Some(session.worktree.map_or(session.work_dir, |worktree| worktree.origin))
}

impl Default for State {
    fn default() -> Self {
        Self { version: VERSION, next_job_id: 1, sessions: Vec::new(), jobs: Vec::new() }
    }
}

impl State {
    pub fn parse(bytes: &[u8]) -> Parsed {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if bytes.is_empty() {
            return Parsed::Empty;
        }
        let file: Map<String, Value> = match serde_json::from_slice(bytes) {
            Ok(object) => object,
            Err(error) => return Parsed::Corrupt(error.to_string()),
        };
        let version = file.get("version").and_then(Value::as_u64);
        match (version, serde_path_to_error::deserialize::<_, Self>(&file)) {
            (Some(version), _) if version > VERSION => Parsed::Newer(version),
            (Some(_), Ok(state)) => Parsed::Current(state),
            (None, Ok(state)) => Parsed::Upgraded(state.upgrade(&file.into())),
            (_, Err(error)) => Parsed::Corrupt(error.to_string()),
        }
    }

    /// claude-for-hermes keeps all that the CLI printed, and the figures are in there.
    fn upgrade(mut self, file: &Value) -> Self {
        for (index, job) in self.jobs.iter_mut().enumerate() {
            let printed = file.pointer(&format!("/jobs/{index}/telemetry/result"));
            if let (Some(telemetry), Some(result @ Value::Object(fields))) =
                (&mut job.telemetry, printed)
            {
                let mut transcript = Transcript::default();
                job.coder.worker().read(&result.to_string(), &mut transcript);
                telemetry.turns = Some(transcript.turns);
                telemetry.usage = transcript.usage;
                telemetry.cost_usd = transcript.cost_usd;
                telemetry.duration_ms = fields.get("duration_ms").and_then(Value::as_u64);
            }
            job.shorten();
        }
        self
    }

    /// An id that no job in the file has had.
    pub fn take_job_id(&mut self) -> String {
        loop {
            let id = format!("job-{}", self.next_job_id);
            self.next_job_id = self.next_job_id.wrapping_add(1);
            if self.jobs.iter().all(|job| job.id != id) {
                return id;
            }
        }
    }

    pub fn session(&self, coder: Coder, id: &str) -> Option<&Session> {
        let found = self.sessions.iter().find(|(it, session)| it == id && session.coder == coder);
        found.map(|(_, session)| session)
    }

    /// Adds or replaces a job, and its session once that has an id.
    pub fn record(&mut self, job: Job, session: Session) {
        if let Some(id) = &job.session_id {
            self.sessions.retain(|(other, _)| other != id);
            self.sessions.push((id.clone(), session));
        }
        self.jobs.retain(|other| other.id != job.id);
        self.jobs.push(job);
    }

    /// Forgets the oldest of what there is too much of. A running job stays.
    pub fn trim(&mut self) {
        self.sessions.drain(..self.sessions.len().saturating_sub(SESSION_LIMIT));
        let finished = self.jobs.iter().filter(|job| !job.is_running()).count();
        let excess = finished.saturating_sub(FINISHED_JOB_LIMIT);
        self.jobs.extract_if(.., |job| !job.is_running()).take(excess).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::job::Phase;
    use super::*;

    const SAMPLE: &str = include_str!("../../__test__/worker/samples/state-v1.json");

    fn session() -> Session {
        let (coder, policy) = (Coder::named("codex").unwrap(), Policy::Review);
        Session {
            coder,
            work_dir: "/a".into(),
            model: None,
            policy,
            total_usage: None,
            worktree: None,
        }
    }

    #[test]
    fn the_stored_sample_is_read_and_written_without_loss() {
        let Parsed::Current(state) = State::parse(SAMPLE.as_bytes()) else { panic!("not read") };
        let sample: Value = serde_json::from_str(SAMPLE).unwrap();
        assert_eq!(serde_json::to_value(&state).unwrap(), sample);
        let from_notepad = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
        assert_eq!(State::parse(from_notepad.as_bytes()), Parsed::Current(state));
    }

    #[test]
    fn another_kind_of_file_is_not_taken_for_an_empty_state() {
        let no_policy = r#"{"sessions":[["a",{"workDir":"/a"}]]}"#;
        for text in ["[]", "null", r#"{"name":"a"}"#, r#"{"version":"1.0"}"#, no_policy] {
            assert!(matches!(State::parse(text.as_bytes()), Parsed::Corrupt(_)), "{text}");
        }
        assert_eq!(State::parse(br#"{"version":2,"other":1}"#), Parsed::Newer(2));
    }

    #[test]
    fn the_oldest_are_forgotten_but_never_a_running_job() {
        let mut state = State::default();
        for number in 1..=1200 {
            let mut job = Job::new(Coder::named("codex").unwrap(), "", Some(number.to_string()));
            job.id = state.take_job_id();
            job.state = if number == 1 { Phase::Running } else { Phase::Completed };
            state.record(job, session());
            state.trim();
        }
        let ids: Vec<_> = state.jobs.iter().map(|job| job.id.as_str()).collect();
        assert_eq!((ids.len(), &ids[..2]), (101, &["job-1", "job-1101"][..]));
        assert_eq!(state.session(Coder::named("codex").unwrap(), "200"), None);
        assert_eq!(state.session(Coder::named("codex").unwrap(), "201"), Some(&session()));
        assert_eq!(state.session(Coder::default(), "201"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_file_cut_anywhere_is_corrupt(end in 1..SAMPLE.trim_end().len()) {
            prop_assert!(matches!(State::parse(&SAMPLE.as_bytes()[..end]), Parsed::Corrupt(_)));
        }

        #[test]
        fn any_text_survives_the_file(text in "(?s:.)*") {
            let mut state = State::default();
            let job = Job { result: Some(text.clone()), ..Job::new(Coder::default(), &text, None) };
            state.record(job, session());
            let bytes = serde_json::to_vec_pretty(&state).unwrap();
            prop_assert_eq!(State::parse(&bytes), Parsed::Current(state));
        }
    }
}
