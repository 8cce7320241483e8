//! The loopback relay between one `claude` process and its provider.
//!
//! Left alone, `claude` continues a cut-off answer, retries a refusal and changes the model. The
//! relay lets exactly one request through for each prompt, and sees the status and the headers that the CLI keeps
//! to itself. The login passes through in memory.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::request::Amendments;
use crate::coder::model::http::{Upstream, strip_hop_headers};
use crate::coder::model::{Error, Kind, SetupError, seconds, sse};
use crate::process::Environment;

const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";
const PATH: &str = "/v1/messages";
/// Well above the largest prompt that the shim takes.
const REQUEST_LIMIT: usize = 128 << 20;
/// An error is a few lines of JSON, or a proxy's web page.
const ERROR_LIMIT: usize = 64 << 10;

/// The server at the user's own base URL.
pub struct Provider {
    upstream: Upstream,
    quota: Mutex<Option<Value>>,
}

impl Provider {
    pub fn new(env: &Environment) -> Result<Self, SetupError> {
        let base = env.setting("ANTHROPIC_BASE_URL").unwrap_or(DEFAULT_BASE_URL);
        let upstream = Upstream::new(base, env.clone()).ok_or(SetupError::BaseUrl)?;
        Ok(Self { upstream, quota: Mutex::default() })
    }

    pub fn quota(&self) -> Option<Value> {
        self.quota.lock().clone()
    }

    async fn send(
        &self,
        query: Option<&str>,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<reqwest::Response, Error> {
        strip_hop_headers(&mut headers);
        // The relay reads the answer on its way.
        headers.remove(header::ACCEPT_ENCODING);
        let request = self.upstream.client().await?.post(self.upstream.url(PATH, query));
        let response = request.headers(headers).body(body).send().await;
        let response = response.map_err(|error| self.upstream.unreachable(error))?;
        self.note_quota(response.headers());
        if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
    }

    fn note_quota(&self, headers: &HeaderMap) {
        let limits = headers.iter().filter_map(|(name, value)| {
            let name = name.as_str().strip_prefix("anthropic-ratelimit-")?;
            Some((name.to_owned(), value.to_str().ok()?.into()))
        });
        let limits: Map<_, _> = limits.collect();
        if !limits.is_empty() {
            *self.quota.lock() = Some(limits.into());
        }
    }
}

async fn refusal(mut response: reqwest::Response) -> Error {
    let wait = response.headers().get(header::RETRY_AFTER);
    let wait = wait.and_then(|wait| seconds(wait.to_str().ok()?));
    let mut body = Vec::new();
    while body.len() < ERROR_LIMIT
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    let status = response.status().as_u16().into();
    Error::from_provider(Some(status), &String::from_utf8_lossy(&body)).retry_after(wait)
}

/// Dropping it closes the port and ends the request, without waiting for the CLI to do so.
pub struct Relay {
    url: String,
    shared: Arc<Shared>,
    failures: mpsc::UnboundedReceiver<Error>,
    _close: DropGuard,
}

/// What the relay's owner and its HTTP handler both use.
struct Shared {
    provider: Arc<Provider>,
    /// Taken by the one request that may pass.
    admitted: Mutex<Option<Amendments>>,
    failures: mpsc::UnboundedSender<Error>,
    closed: CancellationToken,
}

impl Relay {
    pub fn open(provider: Arc<Provider>) -> Result<Self, Error> {
        let no_port =
            |error| Error::new(Kind::Failed, format!("no loopback port for the relay: {error}"));
        let listener = listen().map_err(no_port)?;
        let route = uuid::Uuid::new_v4().simple();
        let url = format!("http://{}/{route}", listener.local_addr().map_err(no_port)?);
        let (sender, failures) = mpsc::unbounded_channel();
        let closed = CancellationToken::new();
        let shared = Arc::new(Shared {
            provider,
            admitted: Mutex::default(),
            failures: sender,
            closed: closed.clone(),
        });
        let router = Router::new()
            .route(&format!("/{route}{PATH}"), post(pass))
            .layer(DefaultBodyLimit::max(REQUEST_LIMIT))
            .with_state(Arc::clone(&shared));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(
            closed.clone().run_until_cancelled_owned(axum::serve(listener, router).into_future()),
        );
        Ok(Self { url, shared, failures, _close: closed.drop_guard() })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Lets one request through.
    pub fn admit(&self, amendments: Amendments) {
        *self.shared.admitted.lock() = Some(amendments);
    }

    /// Only meaningful after [`Relay::admit`].
    pub fn has_passed_a_request(&self) -> bool {
        self.shared.admitted.lock().is_none()
    }

    /// Waits for the admitted request to fail. Safe to cancel.
    pub async fn failure(&mut self) -> Error {
        self.failures.recv().await.expect("the shared state holds a sender")
    }

    pub fn known_failure(&mut self) -> Option<Error> {
        self.failures.try_recv().ok()
    }
}

fn listen() -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn pass(
    State(shared): State<Arc<Shared>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let admitted = shared.admitted.lock().take();
    let Some(amendments) = admitted else { return refuse() };
    let sent =
        async { shared.provider.send(query.as_deref(), headers, amendments.apply(&body)?).await };
    match shared.closed.run_until_cancelled(sent).await {
        Some(Ok(response)) => stream(response, shared),
        Some(Err(failure)) => {
            let _ = shared.failures.send(failure);
            refuse()
        }
        None => refuse(),
    }
}

/// The one event of an answer that the relay reads.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum StreamFailure {
    Error { error: Value },
}

/// Passes the answer on, and reports an error in its midst.
fn stream(response: reqwest::Response, shared: Arc<Shared>) -> Response {
    let mut headers = response.headers().clone();
    strip_hop_headers(&mut headers);
    let mut decoder = sse::Decoder::default();
    let body = response.bytes_stream().take_until(shared.closed.clone().cancelled_owned());
    let body = body.inspect(move |chunk| {
        let events = chunk.as_ref().map(|chunk| decoder.feed(chunk)).unwrap_or_default();
        for StreamFailure::Error { error } in events {
            let body = json!({ "error": error }).to_string();
            let _ = shared.failures.send(Error::from_provider(None, &body));
        }
    });
    (headers, Body::from_stream(body)).into_response()
}

/// With this status the CLI gives up at once.
fn refuse() -> Response {
    let error = json!({ "type": "rate_limit_error", "message": "the relay admits one request" });
    (StatusCode::TOO_MANY_REQUESTS, Json(json!({ "type": "error", "error": error })))
        .into_response()
}
