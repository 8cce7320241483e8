//! The events of one session, each once and in order, although the subscription may be lost.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::mpsc::UnboundedReceiver;

use super::events::{Notice, Payload};
use super::session::Session;
use super::snapshot::{Position, Snapshot};
use super::socket::CallError;

pub struct Feed {
    session_id: String,
    live: UnboundedReceiver<Notice>,
    /// Events that were missed, and come before the live ones.
    replayed: VecDeque<Notice>,
    /// That of the last event which was taken.
    position: Position,
}

/// The result of `session.events.since`.
#[derive(Deserialize)]
struct Replay {
    events: Vec<Box<RawValue>>,
    /// The gateway no longer has them all.
    snapshot_required: bool,
}

impl Feed {
    /// The events after `position`, which must be the session's present one.
    pub fn new(session: &Session, position: Position) -> Self {
        let (session_id, live) = (session.id.clone(), session.socket.listen());
        Self { session_id, live, replayed: VecDeque::new(), position }
    }

    /// `None` once the connection is lost. Safe to cancel.
    pub async fn next(&mut self) -> Option<Notice> {
        loop {
            let notice = match self.replayed.pop_front() {
                Some(notice) => notice,
                None => self.live.recv().await?,
            };
            match notice.seq.filter(|_| notice.payload != Payload::Gap) {
                _ if notice.session_id != self.session_id => continue,
                Some(seq) if seq <= self.position.last_sequence => continue,
                Some(seq) => self.position.last_sequence = seq,
                None => {}
            }
            return Some(notice);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.replayed.is_empty() && self.live.is_empty()
    }

    /// Subscribes again, and fetches what was missed. If that is gone, it returns the snapshot
    /// from which the events go on.
    pub async fn catch_up(&mut self, session: &mut Session) -> Result<Option<Snapshot>, CallError> {
        self.live = session.socket.listen();
        let snapshot = session.resume().await?;
        let Position { replay_epoch, last_sequence } = &self.position;
        let params = json!({
            "session_id": self.session_id,
            "replay_epoch": replay_epoch,
            "last_sequence": last_sequence,
        });
        match session.socket.call::<Replay>("session.events.since", params).await {
            Ok(Replay { events, snapshot_required: false }) => {
                self.replayed =
                    events.iter().filter_map(|event| Notice::parse(event.get())).collect();
                Ok(None)
            }
            Err(error @ CallError::Unanswered { .. }) => Err(error),
            Ok(_) | Err(_) => {
                self.replayed.clear();
                self.position = snapshot.position.clone();
                Ok(Some(snapshot))
            }
        }
    }
}
