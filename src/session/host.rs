//! The program that a session works for.

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::policy::Decision;
use crate::hermes::Event;

/// Events and questions reach the host in the order in which they were sent.
pub trait Host: Send + Sync {
    fn emit(&self, event: Event);

    /// An error is the message of what the host threw.
    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, String>>;
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", content = "data", rename_all = "camelCase")]
pub enum Question {
    /// Runs one of the host's tools. The host reports its start and end itself.
    RunTool {
        name: String,
        args: Value,
    },
    IsAuthorityLive,
    /// The latest approval request with this key.
    FindApproval(String),
    CreateApproval {
        decision: Decision,
        args: Value,
    },
    PauseForApproval {
        id: String,
        decision: Decision,
    },
    CompleteApproval(String),
    /// The session goes on with its fallback, which is described here.
    FellBack(String),
    /// The turn is over. The checkpoint belongs in the host's log, after the reply.
    Finish(Option<super::history::Checkpoint>),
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
