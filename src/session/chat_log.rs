//! The host's log of a conversation, and the checkpoints in it that name a session of Hermes.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::hermes::profile::store::{Branch, Point};
use crate::hermes::{Home, Mark, Store, transport};

pub const CHECKPOINT_VERSION: u32 = 1;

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
    pub version: u32,
    pub log_id: Option<String>,
    #[serde(flatten)]
    pub session: HermesSession,
    /// What Hermes's store held then. If it holds more now, turns were stopped or removed since.
    pub history: Option<String>,
    /// The first row that compression had not set aside.
    #[serde(default)]
    pub first_row: i64,
    /// It stands after a prompt in the log, and describes the session before that prompt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_before_prompt: bool,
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

impl Entry {
    pub fn prompt(&self) -> Option<String> {
        if let Self::User(text) = self { Some(text.clone()) } else { None }
    }

    pub fn is_before_prompt(&self) -> bool {
        self.checkpoint().is_some_and(|checkpoint| checkpoint.is_before_prompt)
    }

    fn checkpoint(&self) -> Option<Checkpoint> {
        let Self::Checkpoint(data) = self else { return None };
        Checkpoint::deserialize(data).ok().filter(|found| found.version == CHECKPOINT_VERSION)
    }
}

impl Checkpoint {
    /// The last checkpoint if we can read it, and how many of the entries its session held then.
    pub fn latest_in(entries: &[Entry]) -> Option<(Self, usize)> {
        let at = entries.iter().rposition(|entry| matches!(entry, Entry::Checkpoint(_)))?;
        let checkpoint = entries[at].checkpoint()?;
        let covered = if checkpoint.is_before_prompt {
            entries[..at].iter().rposition(|entry| matches!(entry, Entry::User(_)))?
        } else {
            at
        };
        Some((checkpoint, covered))
    }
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

    pub async fn mark(&self) -> Option<Mark> {
        self.store().mark(&self.session_id).await
    }

    /// The session that ends at `point`, and how many of that point's later prompts it holds.
    pub async fn branch(self, point: Point) -> Option<(Self, usize)> {
        self.began_on.as_deref().filter(|name| transport::lives_in_store(name))?;
        let Branch { session, later_prompts } =
            self.store().branch(&self.session_id, point).await?;
        Some((Self { session_id: session, ..self }, later_prompts))
    }

    fn store(&self) -> Store {
        Store::in_folder(self.home.as_ref())
    }
}
