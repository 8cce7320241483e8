//! What has been said, and under which id Hermes keeps it.
//!
//! Fusion's chat makes a new session for every message. A checkpoint in its log lets the next one
//! go on in the same Hermes session, or after a stop or an edit in a branch of it. Only where
//! Hermes has no record is a new session told the story so far.

use std::collections::VecDeque;
use std::fmt::Write;

use super::chat_log::{CHECKPOINT_VERSION, Checkpoint, Entry, HermesSession, Log};
use crate::hermes::Mark;
use crate::hermes::profile::store::Point;
use crate::hermes::transport::Opened;

/// The most that is retold, about 100,000 tokens. The oldest messages go first.
pub const RECAP_LIMIT: usize = 400_000;

#[derive(Default)]
pub struct History {
    log_id: Option<String>,
    is_logged: bool,
    messages: VecDeque<(&'static str, String)>,
    bytes: usize,
    pub session: Option<HermesSession>,
    /// How many of the last messages that session lacks.
    untold: usize,
    /// The last session that is known to be in the index of ours.
    pub filed: Option<String>,
    /// The last session that is known to be named in the host's log.
    logged: Option<String>,
}

impl History {
    /// Takes up the log's Hermes session, or a branch of it that holds no more than the log does.
    pub async fn from_log(log: Option<Log>) -> Self {
        let Some(Log { id, entries }) = log else { return Self::default() };
        let mut history = Self { log_id: id, is_logged: true, ..Self::default() };
        let mut told = 0;
        if let Some((checkpoint, covered)) = Checkpoint::latest_in(&entries) {
            history.logged = Some(checkpoint.session.session_id.clone());
            history.filed.clone_from(&history.logged);
            let later = (covered..entries.len()).filter_map(|at| Some((at, entries[at].prompt()?)));
            let (places, prompts): (Vec<_>, Vec<_>) = later.unzip();
            told = match history.take_up(checkpoint, prompts).await {
                0 => covered,
                found => places.get(found).copied().unwrap_or(entries.len()),
            };
        }

        let mut entries = entries.into_iter().enumerate().peekable();
        while let Some((at, entry)) = entries.next() {
            while entries.next_if(|(_, next)| next.is_before_prompt()).is_some() {}
            // A prompt that nothing follows was cancelled.
            let is_cancelled = matches!(entries.peek(), None | Some((_, Entry::User(_))));
            match entry {
                Entry::User(text) if !is_cancelled => history.push("user", text),
                Entry::Assistant(text) => history.push("assistant", text),
                Entry::Tool(text) => history.push("tool", text),
                Entry::User(_) | Entry::Checkpoint(_) => continue,
            }
            history.untold += usize::from(at >= told);
        }
        history
    }

    /// Finds the session to go on with, and returns how many of the later prompts it holds.
    async fn take_up(&mut self, checkpoint: Checkpoint, later_prompts: Vec<String>) -> usize {
        let Checkpoint { log_id, session, history, first_row, is_before_prompt, .. } = checkpoint;
        let may_be_same = log_id == self.log_id;
        let is_unchanged = session.mark().await.map(|mark| mark.history) == history;
        if may_be_same && is_unchanged && !is_before_prompt {
            self.session = Some(session);
        } else if history.is_some()
            && let point = (Point { history, first_row, later_prompts, may_be_same })
            && let Some((session, found)) = session.branch(point).await
        {
            self.session = Some(session);
            return found;
        }
        0
    }

    /// Notes the session that has just been given a prompt, and with it all that it lacked.
    pub fn move_to(&mut self, session: HermesSession) {
        (self.session, self.untold) = (Some(session), 0);
    }

    /// Moves to a branch without the last prompt, or else to no session, so that it is all retold.
    pub async fn leave_out_unanswered(&mut self) {
        let Some(session) = self.session.take() else { return };
        self.session = session.branch(Point::default()).await.map(|(session, _)| session);
    }

    pub async fn checkpoint(&self) -> Option<Checkpoint> {
        let session = self.session.clone()?;
        Some(self.checkpoint_at(session.mark().await, session))
    }

    /// The checkpoint for a turn that is about to run in `session`, unless the log names that one.
    pub async fn checkpoint_before_prompt(
        &mut self,
        session: HermesSession,
        opened: Opened,
    ) -> Option<Checkpoint> {
        let id = Some(session.session_id.clone());
        // What is untold comes with the prompt, and would be lost with it.
        if !self.is_logged || self.logged == id || opened == Opened::Resumed && self.untold > 0 {
            return None;
        }
        let mark = match opened {
            Opened::New => Mark::of_new_session(),
            Opened::Resumed => session.mark().await?,
        };
        self.logged = id;
        Some(Checkpoint { is_before_prompt: true, ..self.checkpoint_at(Some(mark), session) })
    }

    fn checkpoint_at(&self, mark: Option<Mark>, session: HermesSession) -> Checkpoint {
        Checkpoint {
            version: CHECKPOINT_VERSION,
            log_id: self.log_id.clone(),
            session,
            first_row: mark.as_ref().map_or(0, |mark| mark.first_row),
            history: mark.map(|mark| mark.history),
            is_before_prompt: false,
        }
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

    /// `prompt`, after as much of what the session lacks as fits in `room` bytes.
    pub fn recap(&self, prompt: &str, opened: Opened, room: usize) -> String {
        const CLOSING: &str = "\nThe user now says:\n";
        let (opening, lacking) = match opened {
            Opened::New => {
                ("This conversation began earlier. It follows, for context only.\n", usize::MAX)
            }
            Opened::Resumed => {
                ("This was said in between, and is for context only.\n", self.untold)
            }
        };
        let mut left = room.saturating_sub(opening.len() + CLOSING.len() + prompt.len());
        let fitting = self.messages.iter().rev().take(lacking).map_while(|(role, text)| {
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
            format!("{opening}{retold}{CLOSING}{prompt}")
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
        let recap = History::from_log(Some(log)).await.recap("List it.", Opened::New, RECAP_LIMIT);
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
            let recap = history.recap("Next", Opened::New, room);
            prop_assert!(recap.len() <= room && recap.ends_with("Next"));
            if let Some((_, reply)) = turns.last().filter(|_| room > 300) {
                prop_assert!(recap.contains(reply));
            }
        }
    }
}
