//! Answers a request to either endpoint, whole or as a stream.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::app::App;
use super::body;
use super::error::ApiError;
use super::exchange::{Exchange, Head, Update};
use super::wire::{Frames, Reply, Request};
use crate::context;

const IDEMPOTENCY_HEADERS: [&str; 3] = ["idempotency-key", "x-idempotency-key", "x-request-id"];

pub async fn respond<R: Reply>(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let (Request { model, stream, mut prompt }, mut reply) = R::parse(&body::read(body).await?)?;
    let model = model.unwrap_or_else(|| app.default_model().into());
    prompt.instruct(&context::render(&headers, &model).unwrap_or_default());
    let key = IDEMPOTENCY_HEADERS.iter().find_map(|name| headers.get(*name)?.to_str().ok());
    let ticket = app.admission.enter(key.filter(|key| !key.is_empty()))?;
    let mut exchange = Exchange::start(Arc::clone(&app), ticket, model.clone(), prompt);

    // Nothing is sent before the first output, so that a failure still gets its own status.
    let patience = if stream { app.options.status_delay() } else { Duration::MAX };
    let head = match timeout(patience, exchange.next()).await.ok().transpose()? {
        Some(Update::Begin(head)) => head,
        _ => Head { model, compacted: false },
    };
    let mut frames = Frames::new(stream);
    reply.begin(&head.model, &mut frames);
    let mut response = if stream {
        streamed(Stream { exchange, reply, ping_interval: app.options.ping_interval() }, frames)
    } else {
        loop {
            match exchange.next().await? {
                Update::Begin(_) => {}
                Update::Piece(piece) => reply.add(piece, &mut frames),
                Update::End(outcome) => {
                    break Json(reply.end(&outcome, &mut frames)).into_response();
                }
            }
        }
    };
    if head.compacted {
        response.headers_mut().insert("x-context-compacted", HeaderValue::from_static("true"));
    }
    Ok(response)
}

struct Stream<R> {
    exchange: Exchange,
    reply: R,
    ping_interval: Duration,
}

impl<R: Reply> Stream<R> {
    /// The next frames, and the stream again unless they are its last.
    async fn advance(mut self) -> (Frames, Option<Self>) {
        let mut frames = Frames::new(true);
        match timeout(self.ping_interval, self.exchange.next()).await {
            Ok(Ok(Update::Begin(head))) => self.reply.rename(&head.model),
            Ok(Ok(Update::Piece(piece))) => self.reply.add(piece, &mut frames),
            Ok(Ok(Update::End(outcome))) => {
                self.reply.end(&outcome, &mut frames);
                return (frames, None);
            }
            Ok(Err(error)) => {
                error.log();
                self.reply.fail(&error, &mut frames);
                return (frames, None);
            }
            Err(_) => {
                frames.raw(": ping\n\n");
                self.reply.idle(&mut frames);
            }
        }
        (frames, Some(self))
    }
}

fn streamed<R: Reply>(rest: Stream<R>, opening: Frames) -> Response {
    // The body is read after the handler, and with it the request's log, has ended.
    let (span, log) = (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone));
    let rest = stream::unfold(Some(rest), move |rest| {
        async { Some(rest?.advance().await) }.instrument(span.clone()).with_subscriber(log.clone())
    });
    let body =
        stream::iter([opening]).chain(rest).map(|frames| Ok::<_, Infallible>(frames.into_text()));
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    (headers, Body::from_stream(body)).into_response()
}
