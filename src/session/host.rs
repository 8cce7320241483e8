//! The program that a session works for.

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ts_rs::TS;

use super::approval::ApprovalRequest;
use super::chat_log::Checkpoint;
use super::policy::Decision;
use crate::hermes::{Error, Event, FailureCategory, Settings};

/// The program that a session works for.
///
/// Events and questions reach the host in the order in which they were sent.
pub trait Host: Send + Sync {
    fn emit(&self, event: Event);

    /// An error is the message of what the host threw.
    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, String>>;
}

/// What a turn asks its host. A host may answer null to any question that it has no use for.
#[derive(Debug, Serialize, TS)]
#[serde(tag = "type", content = "data", rename_all = "camelCase")]
pub enum Question {
    /// Runs one of the host's tools. The host reports its start and end itself.
    RunTool {
        name: String,
        #[ts(type = "Record<string, unknown>")]
        args: Value,
    },
    /// Only the answer `true` lets the call run. The prompt's time limit waits meanwhile.
    Approve(ApprovalRequest),
    /// The reply fits the prompt's schema. The answer is null, or else why it still will not do.
    CheckOutput(#[ts(type = "unknown")] Value),
    IsAuthorityLive,
    /// The latest approval request with this key.
    FindApproval(String),
    CreateApproval {
        decision: Decision,
        #[ts(type = "Record<string, unknown>")]
        args: Value,
    },
    PauseForApproval {
        id: String,
        decision: Decision,
    },
    CompleteApproval(String),
    /// The fallback has answered, and the session stays with it.
    FellBack(FallbackUsed),
    /// The turn is about to run in a session that the host's log does not name yet. The checkpoint
    /// belongs there now, since a turn that is stopped or killed leaves no other.
    Begin(#[ts(type = "object")] Checkpoint),
    /// The model has given this reply, and is now sent this prompt: what reached the host too late
    /// for the turn. The two belong in the host's log, with the checkpoint between them.
    FollowUp {
        reply: String,
        #[ts(type = "object | null")]
        checkpoint: Option<Checkpoint>,
        prompt: String,
    },
    /// The turn is over. The checkpoint belongs in the host's log, after the reply.
    Finish(#[ts(type = "object | null")] Option<Checkpoint>),
}

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct FallbackUsed {
    /// `hermes[/provider][/model]`
    description: String,
    /// Why the primary model was left.
    failure_category: FailureCategory,
}

impl FallbackUsed {
    pub(super) fn new(fallback: &Settings, error: &Error) -> Self {
        Self { description: fallback.describe_model(), failure_category: error.category() }
    }
}

/// A host with no tools and no gate only listens.
impl<F: Fn(Event) + Send + Sync> Host for F {
    fn emit(&self, event: Event) {
        self(event);
    }

    fn ask(&self, _: Question) -> BoxFuture<'_, Result<Value, String>> {
        Box::pin(async { Ok(Value::Null) })
    }
}

impl dyn Host + '_ {
    pub async fn answer<T: DeserializeOwned>(&self, question: Question) -> Result<T, String> {
        serde_json::from_value(self.ask(question).await?).map_err(|error| error.to_string())
    }
}
