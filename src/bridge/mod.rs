//! The loopback endpoint through which one Hermes process reaches its host.
//!
//! It only carries messages. Whoever runs a turn takes them from [`Bridge::serve`] and decides;
//! between turns, the host's tools do not run, and under any rules neither do Hermes's.

mod companion;
mod mcp;

use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, header};
use axum::serve::ListenerExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub use companion::{Call, Report};

/// The name under which the host's tools are an MCP server.
pub const SERVER_NAME: &str = "fusion";
/// Room for a tool call that writes a large file.
const BODY_LIMIT: usize = 64 << 20;
const NO_TURN: &str = "Fusion has ended this turn, so the call was not carried out.";

/// A tool of the host, as the model sees it.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub parameters: serde_json::Map<String, Value>,
}

/// What a tool of the host gave.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolOutput {
    pub content: Vec<Content>,
    pub is_error: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Content {
    Text {
        text: String,
    },
    Image {
        data: String,
        mime_type: String,
    },
    #[serde(other)]
    Other,
}

pub enum Request {
    /// Run a tool of the host. The sender closes if Hermes stops waiting.
    Run {
        name: String,
        args: Value,
        output: oneshot::Sender<ToolOutput>,
    },
    /// May Hermes make this call? An error is what the model is told.
    Check {
        call: Call,
        verdict: oneshot::Sender<Result<(), String>>,
    },
    Report(Report),
}

pub struct Options {
    pub tools: Arc<[ToolSpec]>,
    /// The toolset that the companion puts the tools in. `None` leaves them to MCP.
    pub toolset: Option<&'static str>,
    /// How long an MCP call waits for its tool.
    pub patience: Duration,
    /// Lets Hermes use its own tools between turns, as it does to keep its memory.
    pub is_unrestricted: bool,
}

/// Listens until it is dropped.
pub struct Bridge {
    port: u16,
    /// What the companion finds in its environment: the port, and a ticket for the token.
    address: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<io::Result<()>>,
}

struct Shared {
    options: Options,
    ticket: String,
    token: String,
    is_greeted: AtomicBool,
    is_listed: AtomicBool,
    turn: Mutex<Option<mpsc::UnboundedSender<Request>>>,
}

impl Bridge {
    pub async fn open(options: Options) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let secret = || uuid::Uuid::new_v4().simple().to_string();
        let shared = Arc::new(Shared {
            options,
            ticket: secret(),
            token: secret(),
            is_greeted: AtomicBool::new(false),
            is_listed: AtomicBool::new(false),
            turn: Mutex::new(None),
        });
        let routes = Router::new().merge(companion::routes(&shared)).merge(mcp::routes(&shared));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = tokio::spawn(async move { axum::serve(listener, routes).await });
        let address = format!("{port}:{}", shared.ticket);
        Ok(Self { port, address, shared, _server: AbortOnDropHandle::new(server) })
    }

    pub fn companion_address(&self) -> &str {
        &self.address
    }

    /// This endpoint as an MCP server, in ACP's form.
    pub fn mcp_server(&self) -> Value {
        json!({
            "type": "http",
            "name": SERVER_NAME,
            "url": format!("http://127.0.0.1:{}/mcp", self.port),
            "headers": [{ "name": "Authorization", "value": format!("Bearer {}", self.shared.token) }],
        })
    }

    /// Whether the companion has loaded in the process.
    pub fn is_greeted(&self) -> bool {
        self.shared.is_greeted.load(Ordering::Acquire)
    }

    /// Whether Hermes has fetched the tools over MCP.
    pub fn is_listed(&self) -> bool {
        self.shared.is_listed.load(Ordering::Acquire)
    }

    /// The requests of one turn, which lasts until the receiver is dropped.
    pub fn serve(&self) -> mpsc::UnboundedReceiver<Request> {
        let (sender, requests) = mpsc::unbounded_channel();
        *self.shared.turn.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        requests
    }
}

impl Shared {
    /// Outside a turn the request is dropped, and with it the channel for its answer.
    fn send(&self, request: Request) {
        if let Some(turn) = &*self.turn.lock().unwrap_or_else(PoisonError::into_inner) {
            let _ = turn.send(request);
        }
    }

    async fn run(&self, name: String, args: Value) -> ToolOutput {
        if !self.options.tools.iter().any(|tool| tool.name == name) {
            return ToolOutput::error(format!("This session has no tool \"{name}\"."));
        }
        let (output, answer) = oneshot::channel();
        self.send(Request::Run { name, args, output });
        answer.await.unwrap_or_else(|_| ToolOutput::error(NO_TURN))
    }
}

impl ToolOutput {
    pub fn error(text: impl Into<String>) -> Self {
        Self { content: vec![Content::Text { text: text.into() }], is_error: true }
    }

    /// For a model that can be given text only.
    pub fn text(&self) -> String {
        let parts = self.content.iter().filter_map(|content| match content {
            Content::Text { text } => Some(text.as_str()),
            Content::Image { .. } => Some("[an image, which cannot be shown here]"),
            Content::Other => None,
        });
        parts.collect::<Vec<_>>().join("\n")
    }
}

fn bears(headers: &HeaderMap, secret: &str) -> bool {
    let given = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    given.is_some_and(|given| given.ct_eq(secret.as_bytes()).into())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    async fn post(bridge: &Bridge, secret: &str, message: &Value) -> (u16, Value) {
        let body = message.to_string();
        let head = format!(
            "POST /companion HTTP/1.0\r\nAuthorization: Bearer {secret}\r\nContent-Length: {}",
            body.len()
        );
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, bridge.port)).await.unwrap();
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            serde_json::from_str(body).unwrap_or_default(),
        )
    }

    #[tokio::test]
    async fn between_turns_only_a_session_without_rules_may_use_tools() {
        let check = json!({ "type": "check", "tool_name": "memory" });
        for (is_unrestricted, refusal) in [(true, Value::Null), (false, NO_TURN.into())] {
            let options = Options {
                tools: [].into(),
                toolset: None,
                patience: Duration::ZERO,
                is_unrestricted,
            };
            let bridge = Bridge::open(options).await.unwrap();
            assert_eq!(post(&bridge, &bridge.shared.token, &check).await, (200, refusal));
            assert_eq!(post(&bridge, &bridge.shared.ticket, &check).await.0, 401);
        }
    }
}
