//! One prompt in the gateway, from its submission to its end.

use std::pin::Pin;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::events::{Completion, Notice, Payload};
use super::feed::Feed;
use super::reader::{Reader, Receipt, Status};
use super::session::Session;
use super::snapshot::Snapshot;
use super::socket::CallError;
use super::{new_id, prompts, unexpected};
use crate::bridge::SERVER_NAME;
use crate::hermes::transport::{Setup, Turn};
use crate::hermes::{Error, Image, Reply, Sink};

/// How long the gateway gets to end a cancelled turn and its commands.
const CANCEL_WAIT: Duration = Duration::from_secs(10);
/// After so long without an event the receipt is read, in case the turn's end was never told.
const QUIET_WAIT: Duration = Duration::from_secs(30);
/// How often one turn may lose its connection.
const RECONNECTIONS: usize = 5;

type Submission = Pin<Box<dyn Future<Output = Result<Receipt, CallError>> + Send + Sync>>;

/// A turn that the gateway may be running.
pub struct Running {
    /// The parameters of `prompt.submit`. The gateway takes them once, however often they are sent.
    request: Value,
    /// The answer to that call, until it has come.
    submission: Option<Submission>,
    admission_id: Option<String>,
    generation: Option<u64>,
    feed: Feed,
    reader: Reader,
    completion: Option<Completion>,
    /// Comments that were taken from the user's queue, and did not reach the model.
    pub unsent: Vec<String>,
    pub has_ended: bool,
}

/// Why a turn cannot be followed any further.
enum Break {
    ConnectionLost,
    Failed(Error),
}

#[derive(Serialize, Deserialize)]
pub struct Attachment {
    path: String,
    mime: String,
}

pub async fn upload(session: &Session, image: &Image) -> Result<Attachment, Error> {
    let kind = image.mime_type.strip_prefix("image/");
    let kind = kind.filter(|kind| kind.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let name = format!("image.{}", kind.unwrap_or("png"));
    let params =
        json!({ "session_id": session.id, "content_base64": image.data, "filename": name });
    session.socket.call("image.attach_bytes", params).await.map_err(|error| match error {
        CallError::Refused { .. } => Error::InvalidInput(format!(
            "Hermes's gateway takes PNG, JPEG, GIF and WebP images, and {error}"
        )),
        _ => error.into(),
    })
}

impl Running {
    /// `snapshot` shows the session just before.
    pub fn submit(
        session: &Session,
        snapshot: Snapshot,
        text: &str,
        attachments: &[Attachment],
    ) -> Self {
        // Only a finite turn waits for its sub-agents, and fails where Hermes has not run it.
        let mut request = json!({
            "session_id": session.id,
            "text": text,
            "submission_id": new_id(),
            "finite": true,
        });
        if !attachments.is_empty() {
            request["attachments"] = json!(attachments);
        }
        // Events may come before the answer.
        let feed = Feed::new(session, snapshot.position);
        Self {
            submission: Some(Box::pin(session.socket.call("prompt.submit", request.clone()))),
            request,
            admission_id: None,
            generation: None,
            feed,
            reader: Reader::new(session.totals, snapshot.info.tool_prefix(SERVER_NAME)),
            completion: None,
            unsent: Vec::new(),
            has_ended: false,
        }
    }

    /// Passes the turn's events on until it ends. The turn outlasts a lost connection.
    pub async fn follow(
        &mut self,
        session: &mut Session,
        setup: &Setup,
        turn: &Turn<'_>,
    ) -> Result<Reply, Error> {
        let mut outcome = self.watch(session, setup, turn).await;
        for _ in 0..RECONNECTIONS {
            let Err(Break::ConnectionLost) = outcome else { break };
            session.reconnect(&setup.target).await?;
            outcome = match self.catch_up(session, setup, turn.emit).await {
                Ok(()) => self.watch(session, setup, turn).await,
                Err(error) => Err(error.into()),
            };
        }
        outcome.map_err(|cause| match cause {
            Break::Failed(error) => error,
            Break::ConnectionLost => {
                unexpected("it keeps closing the connection. The turn may have run in part")
            }
        })
    }

    /// Stops the turn, and waits until the gateway says that it has.
    pub async fn cancel(&mut self, session: &mut Session, emit: Sink<'_>) {
        let stopping = async {
            self.admitted(session).await.ok()?;
            let receipt: Receipt =
                session.socket.call("prompt.cancel", self.ids(session)).await.ok()?;
            while receipt.status == Status::Unfinished && self.completion.is_none() {
                let notice = self.feed.next().await?;
                // A turn that has written too much is being stopped for that very reason.
                let _ = self.take(notice, emit);
            }
            Some(())
        };
        if let Ok(Some(())) = tokio::time::timeout(CANCEL_WAIT, stopping).await {
            self.end(session, emit);
        }
        self.reader.close_calls(emit);
    }

    /// The parameters that name this turn, once the gateway has admitted it.
    pub fn ids(&self, session: &Session) -> Value {
        json!({ "session_id": session.id, "admission_id": self.admission_id })
    }

    async fn watch(
        &mut self,
        session: &mut Session,
        setup: &Setup,
        turn: &Turn<'_>,
    ) -> Result<Reply, Break> {
        self.admitted(session).await?;
        while self.completion.is_none() {
            let may_steer = self.reader.is_in_tools() && self.generation.is_some();
            tokio::select! {
                biased;
                notice = self.feed.next() => {
                    match self.take(notice.ok_or(Break::ConnectionLost)?, turn.emit)? {
                        Some(Payload::Gap) => self.catch_up(session, setup, turn.emit).await?,
                        Some(prompt) => prompts::answer(session, setup, &prompt).await?,
                        None => {}
                    }
                }
                comment = turn.comments.next(), if may_steer => self.steer(session, comment).await,
                () = tokio::time::sleep(QUIET_WAIT) => self.notice_untold_end(session).await?,
            }
        }
        let mut receipt = self.receipt(session).await?;
        let completion = self.completion.take().unwrap_or_default();
        if completion.usage.is_none() {
            let stats = session.socket.call("session.stats", json!({ "session_id": session.id }));
            self.reader.spend(stats.await.unwrap_or(self.reader.totals), turn.emit);
        }
        self.end(session, turn.emit);
        self.unsent.extend(receipt.result.pending_steer.take());
        Ok(self.reader.judge(&completion, &receipt)?)
    }

    /// Goes on after the subscription, or the whole connection, was lost.
    async fn catch_up(
        &mut self,
        session: &mut Session,
        setup: &Setup,
        emit: Sink<'_>,
    ) -> Result<(), CallError> {
        let after_loss = self.feed.catch_up(session).await?;
        if self.admission_id.is_none() {
            let again = session.socket.call("prompt.submit", self.request.clone());
            self.submission = Some(Box::pin(again));
            self.admitted(session).await?;
        }
        let Some(snapshot) = after_loss else { return Ok(()) };
        self.reader.miss_events(emit);
        let is_ours = |turn: &&Receipt| Some(&turn.admission_id) == self.admission_id.as_ref();
        let generation =
            snapshot.pending.iter().find(is_ours).and_then(|turn| turn.execution_generation);
        if generation == Some(snapshot.execution_generation) {
            for prompt in snapshot.prompts.iter().filter_map(Payload::of_open_prompt) {
                prompts::answer(session, setup, &prompt).await?;
            }
        }
        self.notice_untold_end(session).await
    }

    /// Waits for the turn's id. Safe to cancel and to repeat.
    async fn admitted(&mut self, session: &mut Session) -> Result<(), CallError> {
        let Some(submission) = &mut self.submission else { return Ok(()) };
        let receipt = submission.await;
        self.submission = None;
        self.has_ended = matches!(receipt, Err(CallError::Refused { .. }));
        self.admission_id = Some(receipt?.admission_id);
        session.set_turn(Some(self.ids(session)));
        Ok(())
    }

    /// Passes an event of this turn to the reader. Returns it, if it calls for an answer.
    fn take(&mut self, notice: Notice, emit: Sink<'_>) -> Result<Option<Payload>, Error> {
        let is_ours = match (&notice.admission_id, &notice.payload) {
            (_, Payload::Gap) => true,
            (Some(_), _) => notice.admission_id == self.admission_id,
            // An event that names no turn belongs to the one that is running.
            (None, Payload::Complete(_)) => false,
            (None, _) => self.generation.is_some(),
        };
        if !is_ours {
            return Ok(None);
        }
        self.generation = notice.execution_generation.or(self.generation);
        Ok(match self.reader.read(notice.payload, emit)? {
            Some(Payload::Complete(completion)) => {
                self.completion = Some(completion);
                None
            }
            other => other,
        })
    }

    async fn steer(&mut self, session: &Session, comment: String) {
        #[derive(Deserialize)]
        struct Steered {
            status: String,
        }

        let text = super::text::literal(&comment);
        let params = json!({ "session_id": session.id, "execution_generation": self.generation, "text": text });
        let steered = session.socket.call::<Steered>("session.steer", params).await;
        if !steered.is_ok_and(|steered| matches!(&*steered.status, "queued" | "redirected")) {
            self.unsent.push(comment);
        }
    }

    async fn receipt(&self, session: &Session) -> Result<Receipt, CallError> {
        let mut params = self.ids(session);
        params["include_result"] = true.into();
        session.socket.call("prompt.receipt", params).await
    }

    async fn notice_untold_end(&mut self, session: &Session) -> Result<(), CallError> {
        let status = self.receipt(session).await?.status;
        // The turn's last events may have come while we asked.
        if status != Status::Unfinished && self.feed.is_empty() {
            self.completion.get_or_insert_default();
        }
        Ok(())
    }

    fn end(&mut self, session: &mut Session, emit: Sink<'_>) {
        self.has_ended = true;
        self.reader.close_calls(emit);
        session.totals = self.reader.totals;
        session.set_turn(None);
    }
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<CallError> for Break {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Unanswered { .. } => Self::ConnectionLost,
            _ => Self::Failed(error.into()),
        }
    }
}
