//! The loopback endpoint through which one Hermes process reaches its host.
//!
//! It only carries messages. Whoever runs a turn takes them from [`Bridge::serve`] and decides;
//! between turns, the host's tools do not run, and of Hermes's only those for learning.

mod companion;
mod mcp;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, header};
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use ts_rs::TS;

use crate::blocking::unblock;
pub use companion::{
    AgentFlags, Call, Danger, Findings, Learning, Listing, Report, Role, Tokens, TurnEnd,
    TurnOrders, TurnStart,
};

/// The name under which the host's tools are an MCP server.
pub const SERVER_NAME: &str = "fusion";
/// Room for a tool call that writes a large file.
const BODY_LIMIT: usize = 64 << 20;
const NO_TURN: &str = "Fusion has ended this turn, so the call was not carried out.";

/// A tool of the host, as the model sees it.
#[derive(Clone, Debug, Hash, Serialize, Deserialize, TS)]
pub struct ToolSpec {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    #[ts(type = "object")]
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
    /// May this turn run, and how? It is the proof that the turn runs where the companion is.
    Begin {
        start: TurnStart,
        orders: oneshot::Sender<TurnOrders>,
    },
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
    /// May Hermes make its next model call? `unpriced` is the model, if Hermes has no price for it.
    Afford {
        unpriced: Option<String>,
        verdict: oneshot::Sender<bool>,
    },
    /// Does the user want this command run, although Hermes finds it dangerous?
    Confirm {
        danger: Danger,
        verdict: oneshot::Sender<bool>,
    },
    /// Does the host want the conversation compressed now?
    ShouldCompress(oneshot::Sender<bool>),
    /// Takes the user's comments that the model has not seen yet.
    Comments(oneshot::Sender<Vec<String>>),
    Report(Report),
}

#[derive(Default)]
pub struct Options {
    pub tools: Arc<[ToolSpec]>,
    /// How long an MCP call waits for its tool.
    pub patience: Duration,
    /// The tools that Hermes may use between turns, when nobody can be asked.
    pub unasked: &'static [&'static str],
    /// The companion is to ask before each model call.
    pub has_budget: bool,
    /// Tells how a tool is offered. Hermes asks as it starts, before any turn.
    pub listing: Option<Box<ListingOf>>,
    /// Hears what Hermes learns, also between turns. It may block.
    pub on_learning: Option<Arc<dyn Fn(Learning) + Send + Sync>>,
}

type ListingOf = dyn Fn(&str) -> Listing + Send + Sync;

/// How far the companion has come, in the process that was last invited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Absent,
    /// Its hooks are registered. That process may still hand its turns to another.
    Loaded,
    /// Hermes's agent lives in that process too.
    HoldsAgent,
}

/// Listens until it is dropped.
pub struct Bridge {
    port: u16,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<io::Result<()>>,
}

struct Shared {
    options: Options,
    token: String,
    /// Taken when its ticket is used.
    invitation: Mutex<Option<Invitation>>,
    progress: watch::Sender<Progress>,
    /// How many background reviews are running.
    reviews: watch::Sender<usize>,
    dismissal: CancellationToken,
    is_listed: AtomicBool,
    told: Mutex<Told>,
    turn: Mutex<Option<mpsc::UnboundedSender<Request>>>,
}

struct Invitation {
    ticket: String,
    role: Role,
}

/// What the companion has said, until the host asks for it.
#[derive(Default)]
struct Told {
    breakage: Option<String>,
    findings: Option<Findings>,
    turn_end: Option<TurnEnd>,
}

impl Bridge {
    pub async fn open(options: Options) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let shared = Arc::new(Shared {
            options,
            token: secret(),
            invitation: Mutex::new(None),
            progress: watch::Sender::new(Progress::Absent),
            reviews: watch::Sender::new(0),
            dismissal: CancellationToken::new(),
            is_listed: AtomicBool::new(false),
            told: Mutex::default(),
            turn: Mutex::new(None),
        });
        let routes = Router::new().merge(companion::routes(&shared)).merge(mcp::routes(&shared));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = tokio::spawn(async move { axum::serve(listener, routes).await });
        Ok(Self { port, shared, _server: AbortOnDropHandle::new(server) })
    }

    /// The address for one companion: the port, and a ticket that it exchanges once for the token.
    pub fn invite(&self, role: Role) -> String {
        let ticket = secret();
        let address = format!("{}:{ticket}", self.port);
        *self.shared.invitation.lock() = Some(Invitation { ticket, role });
        self.shared.progress.send_replace(Progress::Absent);
        address
    }

    pub fn progress(&self) -> Progress {
        *self.shared.progress.borrow()
    }

    /// Waits until the companion has loaded.
    pub async fn loaded(&self) {
        let mut progress = self.shared.progress.subscribe();
        // The sender lives as long as `self`.
        let _ = progress.wait_for(|progress| *progress >= Progress::Loaded).await;
    }

    /// Why the companion cannot work in this Hermes, if it has said so.
    pub fn breakage(&self) -> Option<String> {
        self.shared.told.lock().breakage.clone()
    }

    pub fn take_findings(&self) -> Option<Findings> {
        self.shared.told.lock().findings.take()
    }

    pub fn take_turn_end(&self) -> Option<TurnEnd> {
        self.shared.told.lock().turn_end.take()
    }

    /// Tells the companion of `hermes acp` to end its session as Hermes would, and to exit.
    pub fn dismiss(&self) {
        self.shared.dismissal.cancel();
    }

    pub fn is_reviewing(&self) -> bool {
        *self.shared.reviews.borrow() > 0
    }

    /// Waits until no background review is running.
    pub async fn reviewed(&self) {
        let _ = self.shared.reviews.subscribe().wait_for(|running| *running == 0).await;
    }

    /// The URL of the host's tools as an MCP server, and its `Authorization` header.
    pub fn mcp_endpoint(&self) -> (String, String) {
        (format!("http://127.0.0.1:{}/mcp", self.port), format!("Bearer {}", self.shared.token))
    }

    pub fn has_tools(&self) -> bool {
        !self.shared.options.tools.is_empty()
    }

    /// Whether Hermes has fetched the tools over MCP.
    pub fn is_listed(&self) -> bool {
        self.shared.is_listed.load(Ordering::Acquire)
    }

    /// The requests of one turn, which lasts until the receiver is dropped.
    pub fn serve(&self) -> mpsc::UnboundedReceiver<Request> {
        let (sender, requests) = mpsc::unbounded_channel();
        *self.shared.turn.lock() = Some(sender);
        requests
    }
}

impl Drop for Bridge {
    /// The request that waits for this would otherwise keep its connection for good.
    fn drop(&mut self) {
        self.dismiss();
    }
}

impl Shared {
    fn advance(&self, to: Progress) {
        self.progress.send_modify(|progress| *progress = to.max(*progress));
    }

    /// Outside a turn the request is dropped, and with it the channel for its answer.
    fn send(&self, request: Request) {
        if let Some(turn) = &*self.turn.lock() {
            let _ = turn.send(request);
        }
    }

    async fn confirm(&self, danger: Danger) -> bool {
        let (verdict, answer) = oneshot::channel();
        self.send(Request::Confirm { danger, verdict });
        answer.await.unwrap_or_default()
    }

    async fn note_learning(&self, learning: Learning) {
        let change = match learning {
            Learning::ReviewBegan => 1,
            Learning::ReviewEnded => -1,
            Learning::Result { .. } | Learning::ReviewCall { .. } => 0,
        };
        if let Some(hear) = self.options.on_learning.clone() {
            unblock(move || hear(learning)).await;
        }
        self.reviews.send_modify(|running| *running = running.saturating_add_signed(change));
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

    /// Its images, as data URLs.
    fn image_urls(&self) -> Vec<String> {
        let urls = self.content.iter().filter_map(|content| match content {
            Content::Image { data, mime_type } => Some(format!("data:{mime_type};base64,{data}")),
            Content::Text { .. } | Content::Other => None,
        });
        urls.collect()
    }

    /// Its text, with a mark in the place of each image.
    pub fn text(&self) -> String {
        let parts = self.content.iter().filter_map(|content| match content {
            Content::Text { text } => Some(text.as_str()),
            Content::Image { .. } => Some("[an image]"),
            Content::Other => None,
        });
        parts.collect::<Vec<_>>().join("\n")
    }
}

fn secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

fn bears(headers: &HeaderMap, secret: &str) -> bool {
    let given = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    given.is_some_and(|given| given.ct_eq(secret.as_bytes()).into())
}

#[cfg(test)]
mod tests;
