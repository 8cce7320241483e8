//! Changes to a session, which all go through the method `session.mutate`.
//!
//! A gateway's session is more than its rows in the store, so nothing else may write those.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::new_id;
use super::reader::Status;
use super::snapshot::Snapshot;
use super::socket::{CallError, Socket};
use crate::hermes::profile::store::Cut;

/// A compression waits for a model's summary. The turn's own time limit holds as well.
const COMPRESSION_WAIT: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Present where the gateway has changed nothing, although it has not refused.
    pub status: Option<String>,
    /// To repeat with a change of the model that needs a confirmation.
    confirm: Option<String>,
    confirm_message: Option<String>,
    branched_session_id: Option<String>,
}

/// Subscribes to a session, and shows it as it is now.
pub async fn resume(socket: &Socket, id: &str) -> Result<Snapshot, CallError> {
    socket.call("session.resume", json!({ "session_id": id, "omit_messages": true })).await
}

/// Drops the turns that were lost with an earlier gateway, which hold the session up. Whoever sent
/// one has been told that it failed.
pub async fn resume_without_lost_turns(socket: &Socket, id: &str) -> Result<Snapshot, CallError> {
    let mut snapshot = resume(socket, id).await?;
    let pending = std::mem::take(&mut snapshot.pending);
    for lost in pending.into_iter().filter(|turn| turn.status == Status::Unknown) {
        let params = json!({
            "session_id": id,
            "admission_id": lost.admission_id,
            "execution_generation": lost.execution_generation,
        });
        socket.tell("prompt.resolve_unknown", params).await?;
        snapshot = resume(socket, id).await?;
    }
    Ok(snapshot)
}

/// Fails if the session has changed since `snapshot`.
pub async fn mutate(
    socket: &Socket,
    snapshot: &Snapshot,
    operation: &str,
    payload: &Value,
) -> Result<Outcome, CallError> {
    socket.call("session.mutate", parameters(snapshot, operation, payload)).await
}

/// Returns what Hermes wanted confirmed. A new session with that model would not have been asked.
pub async fn change_model(
    socket: &Socket,
    snapshot: &Snapshot,
    mut route: Value,
) -> Result<Option<String>, CallError> {
    let outcome = mutate(socket, snapshot, "model", &route).await?;
    let Some(token) = outcome.confirm else { return Ok(None) };
    route["confirm"] = token.into();
    let confirmed = mutate(socket, snapshot, "model", &route).await?;
    Ok(outcome.confirm_message.filter(|_| confirmed.status.is_none()))
}

pub async fn compress(socket: &Socket, snapshot: &Snapshot) -> Result<Outcome, CallError> {
    let parameters = parameters(snapshot, "compress", &json!({}));
    socket.call_within("session.mutate", parameters, COMPRESSION_WAIT).await
}

/// The session that ends at `cut`: this one, rewound, or else a branch of it. `None` for a cut that
/// reaches behind a compression, as neither operation can.
pub async fn end_at(socket: &Socket, id: &str, cut: &Cut) -> Result<Option<String>, CallError> {
    if !cut.is_start {
        return Ok(None);
    }
    let snapshot = resume_without_lost_turns(socket, id).await?;
    if let Some(first_dropped) = cut.first_dropped.filter(|_| !cut.is_shared) {
        // The gateway refuses a row that is no message of the user's.
        let payload = json!({ "target_message_id": first_dropped });
        if mutate(socket, &snapshot, "rewind", &payload).await.is_ok_and(|it| it.status.is_none()) {
            return Ok(Some(snapshot.session_id));
        }
    }
    let Some(last_kept) = cut.kept.last() else { return Ok(None) };
    let mut payload = json!({ "through_message_id": last_kept });
    if snapshot.info.is_editor() {
        // The branch is given its servers when it is resumed.
        payload["mcp_servers"] = json!([]);
    }
    Ok(mutate(socket, &snapshot, "branch", &payload).await?.branched_session_id)
}

/// Removes a session that has had no prompt. If that fails, it stays behind, empty.
pub async fn discard(socket: &Socket, snapshot: &Snapshot) {
    if let Err(error) = mutate(socket, snapshot, "delete", &json!({})).await {
        tracing::warn!(%error, "an empty session stays in the gateway");
    }
}

fn parameters(snapshot: &Snapshot, operation: &str, payload: &Value) -> Value {
    json!({
        "session_id": snapshot.session_id,
        "request_id": new_id(),
        "expected_revision": snapshot.revision,
        "expected_generation": snapshot.execution_generation,
        "operation": operation,
        "payload": payload,
    })
}
