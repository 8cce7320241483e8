//! The host's log of a conversation, and the checkpoints in it that name a session of Hermes.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::hermes::profile::store::{Outline, Point};
use crate::hermes::{Home, Store, tools};

const CHECKPOINT_VERSION: u32 = 2;

#[derive(Default, Deserialize, TS)]
#[ts(rename = "ChatLog", optional_fields)]
pub struct Log {
    /// An edit moves the chat to a log with another id.
    pub id: Option<String>,
    pub entries: Vec<Entry>,
}

#[derive(Deserialize, TS)]
#[serde(rename_all = "lowercase")]
#[ts(rename = "ChatLogEntry")]
pub enum Entry {
    User(String),
    Assistant(String),
    /// A tool's call and its result, in words.
    Tool(String),
    /// Left as it is, since another release may have written it.
    Checkpoint(#[ts(type = "unknown")] Value),
}

/// Stored in the host's log after each turn, and before the first turn of a Hermes session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    version: u32,
    pub log_id: Option<String>,
    /// `None` if Hermes has no true record of the conversation.
    #[serde(flatten)]
    pub session: Option<HermesSession>,
    /// It stands after a prompt in the log, and describes the session before that prompt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_before_prompt: bool,
    /// What version 1 had in the place of [`HermesSession::point`].
    #[serde(default, skip_serializing)]
    history: Option<String>,
}

/// One prompt of the log, and what came of it.
#[derive(Debug, Default)]
pub struct Exchange {
    /// `None` where the log was cut off after it.
    pub prompt: Option<String>,
    /// Tool calls and replies, each with its role.
    pub outcome: Vec<(&'static str, String)>,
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
    /// Where it stands when it holds just this conversation. `None` if the store does not show.
    pub point: Option<Point>,
    /// Whose rows that point is among, for a session that keeps its id when compression moves them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_id: Option<String>,
}

impl Log {
    /// The exchanges that the last checkpoint covers, that checkpoint, and the later exchanges.
    pub fn split(self) -> (Vec<Exchange>, Option<Checkpoint>, Vec<Exchange>) {
        let (mut exchanges, mut latest) = (vec![Exchange::default()], (None, 0));
        for entry in self.entries {
            let last = exchanges.len() - 1;
            match entry {
                Entry::User(text) => {
                    exchanges.push(Exchange { prompt: Some(text), outcome: Vec::new() });
                }
                Entry::Assistant(text) if text.is_empty() => {}
                Entry::Assistant(text) => exchanges[last].outcome.push(("assistant", text)),
                Entry::Tool(text) => exchanges[last].outcome.push(("tool", text)),
                Entry::Checkpoint(data) => {
                    let checkpoint = Checkpoint::deserialize(data).ok();
                    let checkpoint = checkpoint.filter(|it| it.version <= CHECKPOINT_VERSION);
                    let is_before = checkpoint.as_ref().is_some_and(|it| it.is_before_prompt);
                    latest = (checkpoint, last + usize::from(!is_before));
                }
            }
        }
        let later = exchanges.split_off(latest.1);
        (exchanges, latest.0, later)
    }
}

impl Exchange {
    /// Whether the prompt belongs to the conversation: it was answered, or has had an effect.
    pub fn counts(&self) -> bool {
        self.outcome.iter().any(|(role, text)| {
            *role != "tool" || text.split_whitespace().next().is_some_and(tools::has_effect)
        })
    }
}

impl Checkpoint {
    pub fn new(
        log_id: Option<String>,
        session: Option<HermesSession>,
        is_before_prompt: bool,
    ) -> Self {
        Self { version: CHECKPOINT_VERSION, log_id, session, is_before_prompt, history: None }
    }

    /// The session with its point. Version 1 tells that only if the session has not moved since.
    pub async fn into_session(self) -> Option<HermesSession> {
        let mut session = self.session?;
        if self.version == 1 {
            let digest = session.store().prompts_digest(&session.session_id).await;
            (digest == self.history).then_some(())?;
            session.point = session.outline().await.map(|outline| outline.now());
        }
        Some(session)
    }
}

impl HermesSession {
    pub fn new(session_id: &str, began_on: Option<&str>, home: &Home) -> Self {
        Self {
            session_id: session_id.into(),
            began_on: began_on.map(Into::into),
            home: home.folder.to_string_lossy().into(),
            instructions: None,
            point: None,
            rows_id: None,
        }
    }

    pub fn is_in(&self, home: &Home) -> bool {
        self.home == home.folder.to_string_lossy()
    }

    /// Moves to the child session in which Hermes goes on after a compression, if there is one.
    /// Unless the session [lives in the store](crate::hermes::transport::Transport::lives_in_store),
    /// only its rows move.
    pub async fn follow_compression(&mut self, lives_in_store: bool) {
        let Some(latest) = self.store().continuation(&self.session_id).await else { return };
        if latest != *self.rows_id.as_ref().unwrap_or(&self.session_id) {
            self.point = None;
        }
        if lives_in_store {
            (self.session_id, self.rows_id) = (latest, None);
        } else {
            self.rows_id = Some(latest);
        }
    }

    /// `None` if the store cannot be read, or the session's rows are no longer where they were.
    pub async fn outline(&self) -> Option<Outline> {
        let store = self.store();
        let Some(id) = &self.rows_id else { return store.outline(&self.session_id).await };
        store.continuation(&self.session_id).await.filter(|latest| latest == id)?;
        store.outline(id).await
    }

    pub fn store(&self) -> Store {
        Store::in_folder(self.home.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_prompt_that_was_answered_or_had_an_effect_counts() {
        let entries = json!([
            { "user": "answered" }, { "assistant": "Hello." }, { "user": "cancelled" },
            { "user": "failed" }, { "checkpoint": null }, { "user": "looked" },
            { "tool": "read_file {}\nText." }, { "user": "acted" }, { "tool": "terminal {}\nDone." },
        ]);
        let log = Log { id: None, entries: serde_json::from_value(entries).unwrap() };
        let (covered, _, later) = log.split();
        let counted = covered.into_iter().chain(later).filter(Exchange::counts);
        assert_eq!(counted.filter_map(|it| it.prompt).collect::<Vec<_>>(), ["answered", "acted"]);
    }
}
