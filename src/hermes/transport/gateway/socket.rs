//! JSON-RPC over the gateway's WebSocket.
//!
//! A task reads all the time, because the gateway drops a client that lets a ping or an event
//! wait. Events are kept only while someone listens.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Message};
use tokio_tungstenite::{WebSocketStream, client_async};
use tokio_util::task::AbortOnDropHandle;

use super::attach::Entry;
use super::events::Notice;
use super::unexpected;
use super::watchdog::Watchdog;
use crate::hermes::{Error, Home};
use crate::surrogates::mend_surrogates;

/// The slowest call creates a session, which waits 5 s for each of 16 MCP servers at worst.
pub const ANSWER_WAIT: Duration = Duration::from_secs(120);
const PROTOCOL: &str = "hermes-gateway-v1";
const UNKNOWN_METHOD: i64 = -32601;

/// Dropping it closes the connection, and sends the [last requests](Self::set_last_requests).
pub struct Socket {
    orders: mpsc::UnboundedSender<Order>,
    watchdog: Watchdog,
    task: AbortOnDropHandle<()>,
}

type Answer = oneshot::Sender<Result<Box<RawValue>, Refusal>>;

enum Order {
    Call { method: &'static str, params: Value, answer: Answer },
    Listen(mpsc::UnboundedSender<Notice>),
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("it refused `{method}` ({refusal})")]
    Refused { method: &'static str, refusal: Refusal },
    #[error("its answer to `{method}` has another shape than expected")]
    Malformed { method: &'static str },
    #[error("it did not answer `{method}`")]
    Unanswered { method: &'static str },
}

#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{:.500}", [Some(message), data.field.as_ref(), data.detail.as_ref()]
    .into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(": "))]
pub struct Refusal {
    code: i64,
    message: String,
    #[serde(deserialize_with = "super::events::or_default")]
    data: Details,
}

#[derive(Debug, Default, Deserialize)]
struct Details {
    reason: Option<String>,
    field: Option<String>,
    detail: Option<String>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    id: Option<Value>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    result: Option<Box<RawValue>>,
    error: Option<Refusal>,
}

impl Socket {
    pub async fn connect(
        Entry { address, path, ticket, .. }: &Entry,
        home: &Home,
    ) -> Result<Self, Error> {
        let failed = |error: &dyn std::fmt::Display| {
            let need = format!("Hermes's gateway did not let us in ({error})");
            Error::unavailable(need, format!("run `{}`", home.command("gateway restart")))
        };
        let stream = TcpStream::connect(address).await.map_err(|error| failed(&error))?;
        let _ = stream.set_nodelay(true);
        let watchdog = Watchdog::start(&stream).map_err(|error| failed(&error))?;
        let url = format!("ws://{address}{path}").parse().map_err(|error| failed(&error))?;
        let request = ClientRequestBuilder::new(url)
            .with_sub_protocol(PROTOCOL)
            .with_sub_protocol(format!("hermes-gateway-ticket.{ticket}"));
        let handshake = tokio::time::timeout(ANSWER_WAIT, client_async(request, stream)).await;
        let (socket, _) = handshake.map_err(|error| failed(&error))?.map_err(|e| failed(&e))?;
        let (orders, queue) = mpsc::unbounded_channel();
        let task = tokio::spawn(async {
            let _ = serve(socket, queue).await;
        });
        Ok(Self { orders, watchdog, task: AbortOnDropHandle::new(task) })
    }

    /// Sends a request at once. It is carried out even if the future is dropped.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = Result<T, CallError>> + use<T> {
        self.call_within(method, params, ANSWER_WAIT)
    }

    pub fn call_within<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
        limit: Duration,
    ) -> impl Future<Output = Result<T, CallError>> + use<T> {
        let (answer, answered) = oneshot::channel();
        // If the task has ended, the answer's channel closes.
        let _ = self.orders.send(Order::Call { method, params, answer });
        async move {
            match tokio::time::timeout(limit, answered).await {
                Ok(Ok(Ok(result))) => {
                    serde_json::from_str(result.get()).map_err(|_| CallError::Malformed { method })
                }
                Ok(Ok(Err(refusal))) => Err(CallError::Refused { method, refusal }),
                Ok(Err(_)) | Err(_) => Err(CallError::Unanswered { method }),
            }
        }
    }

    /// A call whose result says no more than that it was not refused.
    pub async fn tell(&self, method: &'static str, params: Value) -> Result<(), CallError> {
        self.call(method, params).await.map(|IgnoredAny| ())
    }

    /// The events from now on, until the receiver is dropped. They end when the connection does.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<Notice> {
        let (listener, notices) = mpsc::unbounded_channel();
        let _ = self.orders.send(Order::Listen(listener));
        notices
    }

    pub fn is_open(&self) -> bool {
        !self.orders.is_closed()
    }

    /// Ends the connection, and waits until the last requests have been sent.
    pub async fn close(self) {
        drop(self.task);
        self.watchdog.finish().await;
    }

    /// Sets what is sent should the socket be dropped, or the host die.
    pub fn set_last_requests(&mut self, requests: &[(&str, &Value)]) {
        self.watchdog.set(requests.iter().map(|(method, params)| encode(0, method, params)));
    }
}

impl CallError {
    /// The gateway's word for why it refused.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Refused { refusal, .. } if refusal.code == UNKNOWN_METHOD => {
                Some("unknown_method")
            }
            Self::Refused { refusal, .. } => refusal.data.reason.as_deref(),
            Self::Malformed { .. } | Self::Unanswered { .. } => None,
        }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        unexpected(error.to_string())
    }
}

/// Runs until the connection fails or is no longer wanted.
async fn serve(
    mut socket: WebSocketStream<TcpStream>,
    mut orders: mpsc::UnboundedReceiver<Order>,
) -> Option<()> {
    let mut waiting = HashMap::<u64, Answer>::new();
    let mut listener = None;
    let mut last_id = 0;
    loop {
        let message = tokio::select! {
            biased;
            order = orders.recv() => {
                match order? {
                    Order::Listen(new) => listener = Some(new),
                    Order::Call { method, params, answer } => {
                        last_id += 1;
                        waiting.insert(last_id, answer);
                        socket.send(Message::text(encode(last_id, method, &params))).await.ok()?;
                    }
                }
                continue;
            }
            message = socket.next() => message?.ok()?,
        };
        let Message::Text(text) = message else { continue };
        let text = mend_surrogates(&text);
        let Ok(Frame { id, method, params, result, error }) = serde_json::from_str(&text) else {
            tracing::warn!(bytes = text.len(), "the gateway sent a frame that is no message");
            continue;
        };
        match (id, method) {
            // It may ask for a password, which nobody is here to give.
            (Some(id), Some(_)) => {
                let error = json!({ "code": UNKNOWN_METHOD, "message": "Method not found" });
                let refusal = json!({ "jsonrpc": "2.0", "id": id, "error": error });
                socket.send(Message::text(refusal.to_string())).await.ok()?;
            }
            (Some(id), None) => {
                if let Some(answer) = id.as_u64().and_then(|id| waiting.remove(&id)) {
                    let result = result.unwrap_or_else(|| RawValue::NULL.to_owned());
                    let _ = answer.send(error.map_or(Ok(result), Err));
                }
            }
            (None, _) => {
                if let Some(listener) = listener.as_ref().filter(|listener| !listener.is_closed())
                    && let Some(notice) = params.and_then(|params| Notice::parse(params.get()))
                {
                    let _ = listener.send(notice);
                }
            }
        }
    }
}

fn encode(id: u64, method: &str, params: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}
