//! JSON-RPC 2.0 over a program's pipes, one message a line.
//!
//! The owner reads every message itself, in the order of arrival, so a response never overtakes
//! the notifications before it. Sending never waits, so neither side can stall the other.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Lines;

/// Room for a message that carries a few large images.
const MESSAGE_LIMIT: usize = 64 << 20;

#[derive(Debug, PartialEq)]
pub enum Message {
    /// The program asks, and waits for [`Connection::respond`].
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The answer to the [`Connection::request`] that returned `id`.
    Response {
        id: u64,
        result: Result<Value, Error>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message} (rpc code {code})")]
pub struct Error {
    pub code: i64,
    pub message: String,
    pub data: Value,
}

impl Error {
    pub fn method_not_found() -> Self {
        Self { code: -32601, message: "Method not found".into(), data: Value::Null }
    }
}

/// Dropping it closes the program's input.
pub struct Connection<R> {
    incoming: Lines<R>,
    outgoing: mpsc::UnboundedSender<String>,
    last_id: u64,
    _writer: AbortOnDropHandle<io::Result<()>>,
}

impl<R: AsyncRead + Unpin> Connection<R> {
    pub fn new(mut stdin: impl AsyncWrite + Unpin + Send + 'static, stdout: R) -> Self {
        let (outgoing, mut queue) = mpsc::unbounded_channel::<String>();
        let writer = tokio::spawn(async move {
            while let Some(line) = queue.recv().await {
                stdin.write_all(line.as_bytes()).await?;
            }
            Ok(())
        });
        let incoming = Lines::new(stdout, MESSAGE_LIMIT);
        Self { incoming, outgoing, last_id: 0, _writer: AbortOnDropHandle::new(writer) }
    }

    /// Sends a request and returns the id that its response will carry.
    pub fn request(&mut self, method: &str, params: &Value) -> u64 {
        self.last_id += 1;
        self.send(
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
        self.last_id
    }

    pub fn notify(&self, method: &str, params: &Value) {
        self.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub fn respond(&self, id: &Value, result: Result<Value, Error>) {
        self.send(&match result {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(Error { code, message, .. }) => {
                json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
            }
        });
    }

    /// The next message, or `None` once the program has closed its output. Lines that are no
    /// message, such as a stray log, are passed over. Safe to cancel.
    pub async fn receive(&mut self) -> io::Result<Option<Message>> {
        while let Some(line) = self.incoming.next().await? {
            if let Some(message) = parse(&line) {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    fn send(&self, message: &Value) {
        // Fails when the program is gone, which `receive` reports.
        let _ = self.outgoing.send(format!("{message}\n"));
    }
}

fn parse(line: &str) -> Option<Message> {
    #[derive(Deserialize)]
    struct Frame {
        id: Option<Value>,
        method: Option<String>,
        #[serde(default)]
        params: Value,
        #[serde(default)]
        result: Value,
        error: Option<Error>,
    }

    let Frame { id, method, params, result, error } = serde_json::from_str(line).ok()?;
    Some(match (id, method) {
        (Some(id), Some(method)) => Message::Request { id, method, params },
        (None, Some(method)) => Message::Notification { method, params },
        (id, None) => {
            Message::Response { id: id?.as_u64()?, result: error.map_or(Ok(result), Err) }
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_kind_of_message_is_told_apart() {
        let failure = Error { code: -1, message: "no".into(), data: Value::Null };
        let cases = [
            (r#"{"id":1,"result":{}}"#, Some(Message::Response { id: 1, result: Ok(json!({})) })),
            (
                r#"{"id":2,"error":{"code":-1,"message":"no"}}"#,
                Some(Message::Response { id: 2, result: Err(failure) }),
            ),
            (
                r#"{"id":"a","method":"ask"}"#,
                Some(Message::Request {
                    id: json!("a"),
                    method: "ask".into(),
                    params: Value::Null,
                }),
            ),
            (
                r#"{"method":"say","params":3}"#,
                Some(Message::Notification { method: "say".into(), params: json!(3) }),
            ),
            ("INFO started", None),
            ("{}", None),
        ];
        for (line, expected) in cases {
            assert_eq!(parse(line), expected, "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_notification_survives_any_text(method in ".*", text in ".*") {
            let line = json!({ "method": method, "params": text }).to_string();
            prop_assert_eq!(parse(&line), Some(Message::Notification { method, params: json!(text) }));
        }
    }
}
