//! One prompt over ACP, from its request to its outcome.

use std::time::Duration;

use serde_json::json;

use super::permission;
use super::process::{AcpProcess, result_of};
use super::protocol::{self, PromptResult, StopReason};
use crate::bridge::TurnEnd;
use crate::hermes::transport::Setup;
use crate::hermes::{Cause, Error, Prompt, Reply};
use crate::process::rpc::{self, Message};

/// How long a cancelled Hermes gets to store the turn.
const CANCEL_WAIT: Duration = Duration::from_secs(2);

/// Returns the id of the request.
pub fn send(process: &mut AcpProcess, session: &str, prompt: &Prompt) -> u64 {
    let params = json!({ "sessionId": session, "prompt": protocol::blocks(prompt) });
    process.connection.request("session/prompt", &params)
}

/// Answers Hermes's questions until the turn has ended.
pub async fn wait(process: &mut AcpProcess, request: u64, setup: &Setup) -> Result<(), Error> {
    let PromptResult { stop_reason } = loop {
        match process.receive().await? {
            Message::Response { id, result } if id == request => break result_of(result)?,
            Message::Request { id, method, params } => {
                let answer = (method == "session/request_permission")
                    .then(|| permission::answer(setup, params))
                    .ok_or_else(rpc::Error::method_not_found);
                process.connection.respond(&id, answer);
            }
            // The updates repeat what the companion reports, and less exactly.
            Message::Notification { .. } | Message::Response { .. } => {}
        }
    };
    match stop_reason {
        StopReason::Refusal => {
            Err(Error::failed(Cause::SessionLost, None, "Hermes has lost the session"))
        }
        StopReason::Cancelled => Err(Error::Protocol("Hermes cancelled it unasked".into())),
        StopReason::Other => Ok(()),
    }
}

/// Asks Hermes to stop the turn, and gives it a moment to store what it has.
pub async fn cancel(process: &mut AcpProcess, session: &str, request: u64) {
    process.connection.notify("session/cancel", &json!({ "sessionId": session }));
    let _ = tokio::time::timeout(CANCEL_WAIT, process.response_to(request)).await;
}

/// The reply, or why there is none. Hermes puts some failures in the place of the reply.
pub fn outcome(TurnEnd { text, error, is_at_limit }: TurnEnd) -> Result<Reply, Error> {
    let (text, error) = (text.trim(), error.as_deref());
    if error.is_none() && !text.is_empty() && Cause::of_text(text).is_none() {
        return Ok(Reply { text: text.into(), limit_reached: is_at_limit });
    }
    Err(Error::of_failed_turn(text, error, None))
}
