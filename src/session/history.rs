//! What has been said, and under which id Hermes keeps it.
//!
//! Fusion's chat makes a new session for every message. A checkpoint in its log lets the next one
//! go on in the same Hermes session; where that is not safe, a new one is told the story so far.

use std::collections::VecDeque;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::hermes::{Home, Mark, Store};

const CHECKPOINT_VERSION: u32 = 1;
/// The most that is retold, about 100,000 tokens. The oldest messages go first.
pub const RECAP_LIMIT: usize = 400_000;

#[derive(Default, Deserialize, TS)]
#[ts(rename = "ChatLog", optional_fields)]
pub struct Log {
    /// An edit moves the chat to a log with another id.
    id: Option<String>,
    entries: Vec<Entry>,
}

#[derive(Deserialize, TS)]
#[serde(rename_all = "lowercase")]
#[ts(rename = "ChatLogEntry")]
enum Entry {
    User(String),
    Assistant(String),
    /// Left as it is, since another release may have written it.
    Checkpoint(#[ts(type = "unknown")] Value),
}

/// Stored in the host's log after each turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    version: u32,
    log_id: Option<String>,
    #[serde(flatten)]
    session: HermesSession,
    /// What Hermes's store held then. If it holds more now, the user has removed turns.
    history: Option<String>,
}

/// A session of Hermes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HermesSession {
    pub session_id: String,
    /// The transport that began it, since most resume only their own. `None` if the user named it.
    pub began_on: Option<String>,
    /// The folder of its profile.
    home: String,
    /// A digest of the instructions that are stored with it.
    pub instructions: Option<String>,
}

impl HermesSession {
    pub fn new(session_id: &str, began_on: Option<&str>, home: &Home) -> Self {
        Self {
            session_id: session_id.into(),
            began_on: began_on.map(Into::into),
            home: home.folder.to_string_lossy().into(),
            instructions: None,
        }
    }

    pub fn is_in(&self, home: &Home) -> bool {
        self.home == home.folder.to_string_lossy()
    }

    async fn mark(&self) -> Option<Mark> {
        Store::in_folder(self.home.as_ref()).mark(&self.session_id).await
    }
}

#[derive(Default)]
pub struct History {
    log_id: Option<String>,
    messages: VecDeque<(&'static str, String)>,
    bytes: usize,
    pub session: Option<HermesSession>,
}

impl History {
    /// Takes up the log's Hermes session only if it holds just what the log does. A message that
    /// has neither a reply nor a checkpoint was cancelled, and is left out.
    pub async fn from_log(log: Option<Log>) -> Self {
        let Some(Log { id, entries }) = log else { return Self::default() };
        let mut history = Self { log_id: id, ..Self::default() };
        let mut latest = None;
        let mut entries = entries.into_iter().peekable();
        while let Some(entry) = entries.next() {
            match entry {
                Entry::User(text) => {
                    latest = None;
                    if !matches!(entries.peek(), None | Some(Entry::User(_))) {
                        history.push("user", text);
                    }
                }
                Entry::Assistant(text) => history.push("assistant", text),
                Entry::Checkpoint(data) => latest = serde_json::from_value::<Checkpoint>(data).ok(),
            }
        }
        history.session = latest.as_ref().map(|checkpoint| checkpoint.session.clone());
        if history.checkpoint().await != latest {
            history.session = None;
        }
        history
    }

    pub async fn checkpoint(&self) -> Option<Checkpoint> {
        let session = self.session.clone()?;
        let (log_id, history) =
            (self.log_id.clone(), session.mark().await.map(|mark| mark.history));
        Some(Checkpoint { version: CHECKPOINT_VERSION, log_id, session, history })
    }

    /// Whether the last message that Hermes has stored is the user's.
    pub async fn is_unanswered(&self) -> bool {
        let Some(session) = &self.session else { return false };
        session.mark().await.is_some_and(|mark| mark.is_unanswered)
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

    #[tokio::test]
    async fn a_cancelled_message_is_not_retold_and_a_failed_one_is() {
        let entries = serde_json::json!([
            { "user": "I am Ada." }, { "assistant": "Hello." }, { "user": "Delete it all." },
            { "user": "Count it." }, { "checkpoint": null }, { "user": "Delete the rest." },
        ]);
        let log = Log { id: None, entries: serde_json::from_value(entries).unwrap() };
        let recap = History::from_log(Some(log)).await.recap("List it.", RECAP_LIMIT);
        let retold = ["I am Ada.", "Count it.", "Delete"].map(|text| recap.contains(text));
        assert_eq!(retold, [true, true, false]);
    }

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
