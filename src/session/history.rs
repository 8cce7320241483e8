//! Keeps Hermes's session equal to the conversation that its user saw.
//!
//! A session makes two promises, on every transport:
//!
//! 1. **The model is sent the conversation that the host's log shows.** It has each prompt that was
//!    answered or had an effect once, with its tool calls and results or Hermes's summary of them. It
//!    has no prompt that failed or was stopped before any effect, and none that was edited away.
//! 2. **The text streamed after the last tool call is the reply.** No text comes twice, and every
//!    model call is counted.
//!
//! [`TurnRecord`](super::record::TurnRecord) keeps the second. This module keeps the first with one
//! rule: it knows the [`Point`] at which Hermes's session holds just the conversation, and before each
//! turn it brings the session back there. What Hermes cannot be made to hold is retold as text.

use super::chat_log::{Checkpoint, Exchange, HermesSession, Log};
use super::transcript::Transcript;
use crate::hermes::profile::store::{Cut, Point};
use crate::hermes::transport::Opened;

#[derive(Default)]
pub struct History {
    log_id: Option<String>,
    is_logged: bool,
    pub transcript: Transcript,
    pub session: Option<HermesSession>,
    /// Whatever that session holds beyond its point comes from this conversation, and may be undone.
    owns_excess: bool,
    /// The store has lost the session, and the user has not been told yet.
    pub is_lost: bool,
    /// The last session that is known to be in the index of ours.
    pub filed: Option<String>,
    /// The last session that is known to be named in the host's log.
    logged: Option<String>,
}

/// What a turn leaves in the conversation.
pub enum Trace {
    /// It failed or was stopped before it had any effect.
    Nothing,
    /// It failed or was stopped, and the model must know what it has done.
    Effects(Exchange),
    Answer(Exchange),
}

/// What has to be done to the session before its next turn.
pub enum Repair {
    Nothing,
    Cut(Cut),
    /// The store no longer has the conversation.
    Retell,
}

impl History {
    /// Takes up the session of the log's last checkpoint, with the turns that were stopped since.
    pub async fn from_log(log: Log) -> Self {
        let mut history = Self { log_id: log.id.clone(), is_logged: true, ..Self::default() };
        let (covered, checkpoint, later) = log.split();
        for exchange in covered.into_iter().filter(Exchange::counts) {
            history.transcript.add(exchange);
        }
        if let Some(checkpoint) = checkpoint {
            history.owns_excess = checkpoint.log_id != history.log_id || !later.is_empty();
            history.session = checkpoint.into_session().await;
            history.logged = history.session.as_ref().map(|session| session.session_id.clone());
            history.filed.clone_from(&history.logged);
        }

        let outline = match history.session.as_ref().filter(|_| !later.is_empty()) {
            Some(session) => session.outline().await,
            None => None,
        };
        for exchange in later {
            let point = history.session.as_mut().and_then(|session| session.point.as_mut());
            if let (Some(outline), Some(point), Some(prompt)) = (&outline, point, &exchange.prompt)
                && history.transcript.untold == 0
                && let Some(further) = outline.with_turn(point, prompt)
            {
                *point = further;
                history.transcript.add(exchange);
            } else if exchange.counts() {
                history.transcript.untold += history.transcript.add(exchange);
            }
        }
        history
    }

    /// Compares the session in Hermes's store with the conversation.
    pub async fn needed_repair(&mut self, lives_in_store: bool) -> Repair {
        let owns_excess = std::mem::take(&mut self.owns_excess);
        let Some(session) = &mut self.session else { return Repair::Nothing };
        let is_named = session.began_on.is_none();
        if is_named && !owns_excess {
            // Whatever the user has done elsewhere in a session that they named is a part of it.
            session.follow_compression(lives_in_store).await;
            let outline = session.outline().await;
            session.point = outline.map(|outline| outline.without_unanswered());
            session.point.take_if(|point| point.is_empty());
        }
        let Some(point) = &session.point else { return Repair::Nothing };
        match session.outline().await {
            Some(outline) if outline.now() == *point => Repair::Nothing,
            Some(outline) => {
                outline.cut(point, !owns_excess && !is_named).map_or(Repair::Retell, Repair::Cut)
            }
            None => Repair::Retell,
        }
    }

    /// A history that begins where this one stands, and the repair that gives it a session of its own.
    pub async fn fork(&self, lives_in_store: bool) -> (Self, Repair) {
        let (transcript, session) = (self.transcript.clone(), self.session.clone());
        let mut fork = Self { transcript, session, ..Self::default() };
        // This finds the point of a session that the user has named.
        fork.needed_repair(lives_in_store).await;
        let cut = async {
            let session = fork.session.as_ref()?;
            session.outline().await?.cut(session.point.as_ref()?, true)
        };
        let repair = cut.await.map_or(Repair::Retell, Repair::Cut);
        (fork, repair)
    }

    /// Notes the id under which the session has been cut. Without one, or if the session is not
    /// what was asked for, all is retold.
    pub async fn note_cut(&mut self, id: Option<String>) {
        let Some((mut session, id)) = self.session.take().zip(id) else { return };
        if session.session_id != id {
            session.rows_id = session.rows_id.map(|_| id.clone());
            session.session_id = id;
        }
        let wanted = session.point.take().unwrap_or_default();
        session.point = session.outline().await.map(|outline| outline.now());
        let is_cut =
            session.point.as_ref().is_some_and(|now| !now.is_empty() && now.is_like(&wanted));
        self.session = is_cut.then_some(session);
    }

    /// Notes a turn that has ended. `session` is the one that it ran in, as it was before the turn.
    pub async fn note_turn(
        &mut self,
        session: Option<HermesSession>,
        trace: Trace,
        lives_in_store: bool,
    ) {
        let (exchange, has_reply) = match trace {
            Trace::Nothing => {
                self.owns_excess = true;
                // A new session is noted only to be cut, and an earlier one stays good.
                if let (None, Some(mut session)) = (&self.session, session) {
                    session.point = Some(Point::default());
                    self.session = Some(session);
                }
                return;
            }
            Trace::Effects(exchange) => (exchange, false),
            Trace::Answer(exchange) => {
                // A model may end in silence after it has handed its work in.
                let has_reply = exchange.outcome.last().is_some_and(|(_, text)| !text.is_empty());
                (exchange, has_reply)
            }
        };
        self.transcript.add(exchange);
        self.transcript.untold = 0;
        self.session = match session {
            Some(session) => after_turn(session, has_reply, lives_in_store).await,
            None => None,
        };
    }

    /// The checkpoint for the end of the log. None can stand after messages that the session lacks.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        (self.is_logged && (self.session.is_none() || self.transcript.untold == 0))
            .then(|| Checkpoint::new(self.log_id.clone(), self.session.clone(), false))
    }

    /// The checkpoint for a turn that is about to run in `session`, unless the log names that one.
    pub fn checkpoint_before_prompt(
        &mut self,
        mut session: HermesSession,
        opened: Opened,
    ) -> Option<Checkpoint> {
        let id = Some(session.session_id.clone());
        // What is untold comes with the prompt, and would be lost with it.
        let is_whole = match opened {
            Opened::New => self.transcript.is_empty(),
            Opened::Resumed => self.transcript.untold == 0,
        };
        if !self.is_logged || self.logged == id || !is_whole {
            return None;
        }
        self.logged = id;
        session.point.get_or_insert_default();
        Some(Checkpoint::new(self.log_id.clone(), Some(session), true))
    }
}

/// The session at its new point, or `None` if Hermes could not store the turn. Hermes answers all the
/// same while its store is locked or its disk is full, and later forgets what it has said.
async fn after_turn(
    mut session: HermesSession,
    has_reply: bool,
    lives_in_store: bool,
) -> Option<HermesSession> {
    session.follow_compression(lives_in_store).await;
    let before = session.point.take().unwrap_or_default();
    let outline = session.outline().await.filter(|it| it.has_turn_since(&before, has_reply));
    session.point = outline.map(|outline| outline.now());
    // The store is not required: some programs keep none.
    (session.point.is_some() || !session.store().path().exists()).then_some(session)
}
