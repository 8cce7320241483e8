//! One prompt in the gateway, from its submission to its end.

use std::pin::Pin;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::events::{Approval, Completion, Edit, Notice, Payload, Question};
use super::reader::{Reader, Receipt, Status};
use super::session::Session;
use super::socket::CallError;
use super::{new_id, unexpected};
use crate::hermes::transport::edits::may_edit;
use crate::hermes::transport::{Setup, Tools, Turn};
use crate::hermes::{Error, Image, Reply, Sink};

/// How long the gateway gets to end a cancelled turn and its commands.
const CANCEL_WAIT: Duration = Duration::from_secs(10);
/// After so long without an event the receipt is read, in case the turn's end was never told.
const QUIET_WAIT: Duration = Duration::from_secs(30);
const NO_ANSWER: &str = "Nobody is here to answer. Make the most reasonable assumption, and go on.";

type Submission = Pin<Box<dyn Future<Output = Result<Receipt, CallError>> + Send + Sync>>;

/// A turn that the gateway may be running.
pub struct Running {
    /// The answer to `prompt.submit`, until it has come.
    submission: Option<Submission>,
    admission_id: String,
    generation: Option<u64>,
    notices: UnboundedReceiver<Notice>,
    reader: Reader,
    /// Comments that were taken from the user's queue, and did not reach the model.
    pub unsent: Vec<String>,
    pub has_ended: bool,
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
    pub fn submit(
        session: &Session,
        text: &str,
        attachments: &[Attachment],
        host_prefix: Option<String>,
    ) -> Self {
        let mut params =
            json!({ "session_id": session.id, "text": text, "submission_id": new_id() });
        if !attachments.is_empty() {
            params["attachments"] = json!(attachments);
        }
        // Events may come before the answer.
        let notices = session.socket.listen();
        Self {
            submission: Some(Box::pin(session.socket.call("prompt.submit", params))),
            admission_id: String::new(),
            generation: None,
            notices,
            reader: Reader::new(session.totals, host_prefix),
            unsent: Vec::new(),
            has_ended: false,
        }
    }

    pub async fn follow(
        &mut self,
        session: &mut Session,
        setup: &Setup,
        turn: &mut Turn<'_>,
    ) -> Result<Reply, Error> {
        self.admitted(session).await?;
        let completion = loop {
            let may_steer = self.reader.is_in_tools() && self.generation.is_some();
            let notice = tokio::select! {
                biased;
                notice = self.notices.recv() => notice.ok_or_else(connection_lost)?,
                comment = turn.comments.next(), if may_steer => {
                    self.steer(session, comment).await;
                    continue;
                }
                () = tokio::time::sleep(QUIET_WAIT) => {
                    if self.is_over(session).await? { break Completion::default() }
                    continue;
                }
            };
            match self.take(notice, session, turn.emit)? {
                Some(Payload::Complete(completion)) => break completion,
                Some(Payload::Approval(approval)) => approve(session, setup, &approval),
                Some(Payload::Question(question)) => decline(session, &question),
                Some(Payload::Gap) => {
                    session.resume().await?;
                    if self.is_over(session).await? {
                        break Completion::default();
                    }
                }
                _ => {}
            }
        };
        let mut receipt = self.receipt(session).await?;
        if completion.usage.is_none() {
            let stats = session.socket.call("session.stats", json!({ "session_id": session.id }));
            self.reader.spend(stats.await.unwrap_or(self.reader.totals), turn.emit);
        }
        self.end(session, turn.emit);
        self.unsent.extend(receipt.result.pending_steer.take());
        self.reader.judge(&completion, &receipt)
    }

    /// Stops the turn, and waits until the gateway says that it has.
    pub async fn cancel(&mut self, session: &mut Session, emit: Sink<'_>) {
        let stopping = async {
            self.admitted(session).await.ok()?;
            let receipt: Receipt =
                session.socket.call("prompt.cancel", self.ids(session)).await.ok()?;
            if receipt.status == Status::Unfinished {
                loop {
                    let notice = self.notices.recv().await?;
                    if let Ok(Some(Payload::Complete(_))) = self.take(notice, session, emit) {
                        break;
                    }
                }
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

    /// Waits for the turn's id. Safe to cancel and to repeat.
    async fn admitted(&mut self, session: &mut Session) -> Result<(), Error> {
        let Some(submission) = &mut self.submission else { return Ok(()) };
        let receipt = submission.await;
        self.submission = None;
        self.has_ended = matches!(receipt, Err(CallError::Refused { .. }));
        self.admission_id = receipt?.admission_id;
        let ids = self.ids(session);
        session.socket.set_last_request(Some(("prompt.cancel", ids)));
        Ok(())
    }

    /// Passes an event of this turn to the reader. Returns it, if it calls for more.
    fn take(
        &mut self,
        notice: Notice,
        session: &Session,
        emit: Sink<'_>,
    ) -> Result<Option<Payload>, Error> {
        if notice.session_id != session.id {
            return Ok(None);
        }
        let is_ours = match (&notice.admission_id, &notice.payload) {
            (_, Payload::Gap) => true,
            (Some(id), _) => *id == self.admission_id,
            // An event that names no turn belongs to the one that is running.
            (None, Payload::Complete(_)) => false,
            (None, _) => self.generation.is_some(),
        };
        if !is_ours {
            return Ok(None);
        }
        self.generation = notice.execution_generation.or(self.generation);
        self.reader.read(notice.payload, emit)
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

    async fn is_over(&mut self, session: &Session) -> Result<bool, CallError> {
        let status = self.receipt(session).await?.status;
        // The turn's last events may have come while we asked.
        Ok(status != Status::Unfinished && self.notices.is_empty())
    }

    fn end(&mut self, session: &mut Session, emit: Sink<'_>) {
        self.has_ended = true;
        self.reader.close_calls(emit);
        session.totals = self.reader.totals;
        session.socket.set_last_request(None);
    }
}

fn connection_lost() -> Error {
    unexpected("the connection to it closed during the turn, which may have run in part")
}

/// Hermes asks about dangerous commands, and about an editor's edits.
fn approve(session: &Session, setup: &Setup, approval: &Approval) {
    let is_allowed = match &approval.edit {
        Some(Edit { path, paths }) => paths.iter().chain([path]).all(|path| may_edit(setup, path)),
        None => setup.tools == Tools::All && setup.target.settings.yolo,
    };
    let params = json!({
        "session_id": session.id,
        "execution_generation": approval.execution_generation,
        "prompt_id": approval.prompt_id,
        "choice": if is_allowed { "once" } else { "deny" },
    });
    session.socket.send("approval.respond", params);
}

fn decline(session: &Session, question: &Question) {
    let params = json!({
        "session_id": session.id,
        "execution_generation": question.execution_generation,
        "prompt_id": question.prompt_id,
        "answer": NO_ANSWER,
    });
    session.socket.send("clarify.respond", params);
}
