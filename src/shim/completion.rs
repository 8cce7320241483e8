//! Answers a request to a model route, whole or as a stream.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::app::App;
use super::compaction::estimate_tokens;
use super::error::ApiError;
use super::generation::Generation;
use super::update::{Head, Update};
use super::wire::{Events, MessagesReply, Reply, Request};
use super::{body, delivery};
use crate::context;

const IDEMPOTENCY_HEADERS: [&str; 3] = ["idempotency-key", "x-idempotency-key", "x-request-id"];

pub async fn respond<R: Reply>(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let response = try_respond::<R>(app, headers, body).await;
    response.unwrap_or_else(|error| error.respond_with(R::error_body(&error)))
}

/// Answers Anthropic's `count_tokens` with an estimate, since no CLI counts a prompt without sending it.
pub async fn count_tokens(State(app): State<Arc<App>>, body: Body) -> Response {
    let count = async {
        let (_permit, body) = body::read_if(app.admission.admit(None), body).await?;
        let (request, _) = MessagesReply::parse(&body, &app.stored_items)?;
        Ok(Json(serde_json::json!({ "input_tokens": estimate_tokens(&request.prompt) }))
            .into_response())
    };
    count
        .await
        .unwrap_or_else(|error: ApiError| error.respond_with(MessagesReply::error_body(&error)))
}

async fn try_respond<R: Reply>(
    app: Arc<App>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let key = IDEMPOTENCY_HEADERS.iter().find_map(|name| headers.get(*name)?.to_str().ok());
    let (permit, body) =
        body::read_if(app.admission.admit(key.filter(|key| !key.is_empty())), body).await?;
    let (Request { model, stream, mut prompt, schema }, mut reply) =
        R::parse(&body, &app.stored_items)?;
    drop(body);
    let model = model.unwrap_or_else(|| app.default_model().into());
    prompt.instruct(&context::render(&headers, &model).unwrap_or_default());
    let permit = Arc::new(permit);
    let mut generation =
        Generation::start(Arc::clone(&app), Arc::clone(&permit), model.clone(), prompt, schema);

    // Nothing is sent before the first output, so that a failure still gets its own status.
    let delay = if stream { app.options.status_delay() } else { Duration::MAX };
    let head = match timeout(delay, generation.next()).await.ok().transpose()? {
        Some(Update::Begin(head)) => head,
        _ => Head { model, compacted: false },
    };
    let mut events = Events::new(stream);
    reply.begin(&head.model, &mut events);
    let mut response = if stream {
        streamed(Stream { generation, reply, ping_interval: app.options.ping_interval() }, events)
    } else {
        loop {
            match generation.next().await? {
                Update::Begin(_) => {}
                Update::Piece(piece) => reply.add(piece, &mut events),
                Update::End(outcome) => {
                    let silent = outcome.silent.then_some([("x-shim-silent", "true")]);
                    break (silent, Json(reply.end(&outcome, &mut events))).into_response();
                }
            }
        }
    };
    if head.compacted {
        response.headers_mut().insert("x-context-compacted", HeaderValue::from_static("true"));
    }
    Ok(delivery::holding(permit, response))
}

struct Stream<R> {
    generation: Generation,
    reply: R,
    ping_interval: Duration,
}

impl<R: Reply> Stream<R> {
    /// The next events, and the stream again unless they are its last.
    async fn advance(mut self) -> (Events, Option<Self>) {
        let mut events = Events::new(true);
        match timeout(self.ping_interval, self.generation.next()).await {
            Ok(Ok(Update::Begin(head))) => self.reply.rename(&head.model),
            Ok(Ok(Update::Piece(piece))) => self.reply.add(piece, &mut events),
            Ok(Ok(Update::End(outcome))) => {
                self.reply.end(&outcome, &mut events);
                return (events, None);
            }
            Ok(Err(error)) => {
                error.log();
                self.reply.fail(&error, &mut events);
                return (events, None);
            }
            Err(_) => {
                events.ping();
                self.reply.idle(&mut events);
            }
        }
        (events, Some(self))
    }
}

fn streamed<R: Reply>(rest: Stream<R>, opening: Events) -> Response {
    // The body is read after the handler, and with it the request's log, has ended.
    let (span, log) = (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone));
    let rest = stream::unfold(Some(rest), move |rest| {
        async { Some(rest?.advance().await) }.instrument(span.clone()).with_subscriber(log.clone())
    });
    let events =
        stream::iter([opening]).chain(rest).flat_map(|events| stream::iter(events.into_vec()));
    Sse::new(events.map(Ok::<_, Infallible>)).into_response()
}
