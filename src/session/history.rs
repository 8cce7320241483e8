//! What has been said, and under which id Hermes keeps it.
//!
//! Fusion's chat makes a new session for every message. A checkpoint in its log lets the next one
//! go on in the same Hermes session; where that is not safe, a new one is told the story so far.

use std::collections::VecDeque;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hermes::{Target, Transport};

const CHECKPOINT_VERSION: u32 = 1;
/// The most that is retold, about 100,000 tokens. The oldest messages go first.
pub const RECAP_LIMIT: usize = 400_000;

#[derive(Deserialize)]
pub struct Log {
    /// An edit moves the chat to a log with another id.
    id: Option<String>,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    User(String),
    Assistant(String),
    /// Left as it is, since another release may have written it.
    Checkpoint(Value),
}

/// Stored in the host's log after each turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    version: u32,
    log_id: Option<String>,
    #[serde(flatten)]
    thread: Thread,
    /// What Hermes's store held then. If it holds more now, the user has removed turns.
    history: Option<String>,
}

/// A session of Hermes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub session_id: String,
    /// `chat` resumes any session, and ACP only its own.
    pub began_on: Transport,
    pub home: String,
    /// A digest of the instructions that are stored with it.
    pub instructions: Option<String>,
}

impl Thread {
    pub fn new(session_id: &str, began_on: Transport, target: &Target) -> Self {
        let home = target.home.folder.to_string_lossy().into();
        Self { session_id: session_id.into(), began_on, home, instructions: None }
    }
}

#[derive(Default)]
pub struct History {
    log_id: Option<String>,
    messages: VecDeque<(&'static str, String)>,
    bytes: usize,
    pub thread: Option<Thread>,
}

impl History {
    /// Takes up the log's Hermes session only if it holds just what the log does.
    pub async fn from_log(log: Log, target: Option<&Target>) -> Self {
        let mut history = Self { log_id: log.id, ..Self::default() };
        let mut latest = None;
        for entry in log.entries {
            match entry {
                Entry::User(text) => {
                    latest = None;
                    history.push("user", text);
                }
                Entry::Assistant(text) => history.push("assistant", text),
                Entry::Checkpoint(data) => latest = serde_json::from_value::<Checkpoint>(data).ok(),
            }
        }
        history.thread = latest.as_ref().map(|checkpoint| checkpoint.thread.clone());
        let now = match target {
            Some(target) => history.checkpoint(target).await,
            None => None,
        };
        if now != latest {
            history.thread = None;
        }
        history
    }

    pub async fn checkpoint(&self, target: &Target) -> Option<Checkpoint> {
        let thread = self.thread.clone()?;
        let history = target.store().mark(&thread.session_id).await.map(|mark| mark.history);
        Some(Checkpoint {
            version: CHECKPOINT_VERSION,
            log_id: self.log_id.clone(),
            thread,
            history,
        })
    }

    /// The session that `transport` can go on with in this profile.
    pub fn resumable(&self, target: &Target, transport: Transport) -> Option<&Thread> {
        self.thread.as_ref().filter(|thread| {
            thread.home == target.home.folder.to_string_lossy()
                && (transport == Transport::Chat || thread.began_on == Transport::Acp)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn record(&mut self, prompt: &str, reply: &str) {
        self.push("user", prompt.into());
        self.push("assistant", reply.into());
    }

    /// `prompt`, after as much of the conversation as fits in `room` bytes.
    pub fn recap(&self, prompt: &str, room: usize) -> String {
        const OPENING: &str = "This conversation began earlier. It follows, for context only.\n";
        const CLOSING: &str = "\nThe user now says:\n";
        let mut left = room.saturating_sub(OPENING.len() + CLOSING.len() + prompt.len());
        let fitting = self.messages.iter().rev().map_while(|(role, text)| {
            let room = left
                .checked_sub(2 * role.len() + "\n<>\n\n</>\n".len())
                .filter(|room| *room > 0)?;
            let cut = (text.len().saturating_sub(room)..=text.len())
                .find(|at| text.is_char_boundary(*at))?;
            left = if cut == 0 { room - text.len() } else { 0 };
            Some((role, &text[cut..]))
        });
        let mut retold = String::new();
        for (role, text) in fitting.collect::<Vec<_>>().into_iter().rev() {
            let _ = write!(retold, "\n<{role}>\n{}\n</{role}>\n", text.replace('\0', ""));
        }
        if retold.is_empty() {
            prompt.into()
        } else {
            format!("{OPENING}{retold}{CLOSING}{prompt}")
        }
    }

    fn push(&mut self, role: &'static str, text: String) {
        self.bytes += text.len();
        self.messages.push_back((role, text));
        while let Some((_, oldest)) =
            self.messages.front().filter(|(_, oldest)| self.bytes - oldest.len() >= RECAP_LIMIT)
        {
            self.bytes -= oldest.len();
            self.messages.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_recap_fits_its_room_and_keeps_the_latest(
            turns in prop::collection::vec(("[a-z日]{0,60}", "[a-z日]{0,60}"), 0..6),
            room in 4..600_usize,
        ) {
            let mut history = History::default();
            for (prompt, reply) in &turns {
                history.record(prompt, reply);
            }
            let recap = history.recap("Next", room);
            prop_assert!(recap.len() <= room && recap.ends_with("Next"));
            if let Some((_, reply)) = turns.last().filter(|_| room > 300) {
                prop_assert!(recap.contains(reply));
            }
        }
    }
}
