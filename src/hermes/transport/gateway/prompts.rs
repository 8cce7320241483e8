//! Answers what a running turn asks its clients. No person is there to ask.

use serde_json::json;

use super::events::{Edit, Payload};
use super::session::Session;
use super::socket::CallError;
use crate::hermes::transport::edits::may_edit;
use crate::hermes::transport::{Setup, Tools};

const NO_ANSWER: &str = "Nobody is here to answer. Make the most reasonable assumption, and go on.";

/// Answers a question, or a request to approve an edit or a dangerous command.
pub async fn answer(session: &Session, setup: &Setup, prompt: &Payload) -> Result<(), CallError> {
    let (method, prompt_id, generation, (key, answer)) = match prompt {
        Payload::Approval(approval) => {
            let is_allowed = match &approval.edit {
                Some(Edit { path, paths }) => {
                    paths.iter().chain([path]).all(|path| may_edit(setup, path))
                }
                None => setup.tools == Tools::All && setup.target.settings.yolo,
            };
            let choice = ("choice", if is_allowed { "once" } else { "deny" });
            ("approval.respond", &approval.prompt_id, approval.execution_generation, choice)
        }
        Payload::Question(question) => {
            let answer = ("answer", NO_ANSWER);
            ("clarify.respond", &question.prompt_id, question.execution_generation, answer)
        }
        _ => return Ok(()),
    };
    let params = json!({
        "session_id": session.id,
        "execution_generation": generation,
        "prompt_id": prompt_id,
        key: answer,
    });
    match session.socket.tell(method, params).await {
        // The turn that asked has ended meanwhile.
        Err(error) if error.reason() == Some("stale_generation") => Ok(()),
        answered => answered,
    }
}
