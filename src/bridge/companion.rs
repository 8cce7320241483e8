//! The companion's side of the bridge: one JSON message for each POST. The field names are those
//! of Hermes's hooks.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::{self, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{BODY_LIMIT, NO_TURN, Request, Shared, bears};

const WIRE_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Message {
    Hello {
        version: u32,
    },
    Check(Call),
    Call {
        name: String,
        args: Value,
    },
    #[serde(untagged)]
    Report(Report),
}

/// A call of one of Hermes's tools.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Call {
    pub tool_name: String,
    pub args: Value,
    /// Tells a sub-agent's calls from its parent's.
    pub task_id: String,
    /// Empty in older releases.
    pub tool_call_id: String,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Report {
    /// A tool has ended.
    Result {
        #[serde(flatten)]
        call: Call,
        #[serde(default)]
        result: Value,
        status: Option<String>,
    },
    /// A model call has ended.
    Usage {
        #[serde(default)]
        task_id: String,
        #[serde(default)]
        usage: Value,
    },
    /// A model call has failed.
    Failure { status_code: Option<u16>, error: Value },
    /// An agent has given its reply.
    Reply { assistant_response: String },
}

pub(super) fn routes(shared: &Arc<Shared>) -> Router {
    Router::new().route("/companion", post(receive)).with_state(Arc::clone(shared))
}

async fn receive(
    State(shared): State<Arc<Shared>>,
    request: extract::Request,
) -> Result<Json<Value>, (StatusCode, String)> {
    let unauthorised = || (StatusCode::UNAUTHORIZED, String::new());
    let bad = |error: &dyn std::fmt::Display| (StatusCode::BAD_REQUEST, error.to_string());
    let has_token = bears(request.headers(), &shared.token);
    if !has_token
        && (!bears(request.headers(), &shared.ticket) || shared.is_greeted.load(Ordering::Acquire))
    {
        return Err(unauthorised());
    }
    let body =
        axum::body::to_bytes(request.into_body(), BODY_LIMIT).await.map_err(|error| bad(&error))?;
    Ok(Json(match serde_json::from_slice(&body).map_err(|error| bad(&error))? {
        Message::Hello { version: WIRE_VERSION }
            if !shared.is_greeted.swap(true, Ordering::AcqRel) =>
        {
            let tools = if shared.options.toolset.is_some() { &*shared.options.tools } else { &[] };
            json!({ "token": shared.token, "toolset": shared.options.toolset, "tools": tools })
        }
        Message::Hello { .. } => return Err(unauthorised()),
        _ if !has_token => return Err(unauthorised()),
        Message::Check(call) => {
            let (verdict, answer) = oneshot::channel();
            shared.send(Request::Check { call, verdict });
            let unasked = if shared.options.is_unrestricted { Ok(()) } else { Err(NO_TURN.into()) };
            answer.await.unwrap_or(unasked).err().into()
        }
        Message::Call { name, args } => {
            let output = shared.run(name, args).await;
            if output.is_error {
                json!({ "error": output.text() }).to_string()
            } else {
                output.text()
            }
            .into()
        }
        Message::Report(report) => {
            shared.send(Request::Report(report));
            Value::Null
        }
    }))
}
