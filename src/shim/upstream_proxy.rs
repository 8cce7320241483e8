//! `--upstream`: moves `x-hermes-*` headers into the system prompt, and passes all else through.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::stream;
use reqwest::Url;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::admission::{Admission, Permit};
use super::density;
use super::error::ApiError;
use super::options::Options;
use super::start_error::StartError;
use super::{body, routes};
use crate::coder::model::http::{Upstream, strip_hop_headers};
use crate::context::{self, Dialect};
use crate::process::{Deadline, Environment};

const KEY_VARIABLE: &str = "HERMES_SHIM_UPSTREAM_KEY";
const ANTHROPIC_KEY: &str = "x-api-key";

pub struct UpstreamProxy {
    upstream: Upstream,
    /// Replaces the client's.
    key: Option<String>,
    /// Whether the client's key is the shim's own, which must not go further.
    is_guarded: bool,
    admission: Admission,
    idle_timeout: Duration,
    closing: CancellationToken,
}

impl UpstreamProxy {
    pub fn new(
        url: &str,
        options: &Options,
        env: &Environment,
        closing: CancellationToken,
    ) -> Result<Self, StartError> {
        let upstream = Upstream::new(url, env.clone()).ok_or_else(|| {
            StartError::Option(
                "`--upstream` must be a URL, such as https://api.openai.com/v1".into(),
            )
        })?;
        let key = env.setting(KEY_VARIABLE).map(String::from);
        if key.as_ref().is_some_and(|key| HeaderValue::from_str(key).is_err()) {
            return Err(StartError::Option(format!("{KEY_VARIABLE} must be one line of text")));
        }
        Ok(Self {
            upstream,
            key,
            is_guarded: options.api_key.is_some(),
            admission: Admission::new(options.max_concurrent, options.max_queue),
            idle_timeout: Duration::from_secs_f64(options.timeout),
            closing,
        })
    }

    pub fn router(self) -> Router {
        Router::new()
            .route("/health", get(routes::health))
            .fallback(forward)
            .with_state(Arc::new(self))
    }

    /// A base that names a version of its API, as OpenAI's do, takes the place of the client's `/v1`.
    fn target(&self, uri: &Uri) -> Result<Url, ApiError> {
        let base = self.upstream.base().path().trim_end_matches('/');
        let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
        let below_v1 = uri.path().strip_prefix("/v1").filter(|rest| rest.starts_with('/'));
        let path = below_v1.filter(|_| base.split('/').any(is_version)).unwrap_or(uri.path());
        let url = self.upstream.url(path, uri.query());
        let is_below = url.path().strip_prefix(base).is_some_and(|rest| rest.starts_with('/'));
        is_below
            .then_some(url)
            .ok_or_else(|| ApiError::invalid("path", "leads out of `--upstream`"))
    }

    fn authorize(&self, headers: &mut HeaderMap) {
        if self.is_guarded || self.key.is_some() {
            headers.remove(header::AUTHORIZATION);
            headers.remove(ANTHROPIC_KEY);
        }
        let Some(key) = &self.key else { return };
        let (name, value) = if headers.contains_key("anthropic-version") {
            (ANTHROPIC_KEY, key.clone())
        } else {
            ("authorization", format!("Bearer {key}"))
        };
        headers.insert(name, value.try_into().expect("the key was checked at the start"));
    }

    fn deadline(&self) -> Deadline {
        Deadline::new(self.idle_timeout, self.closing.clone())
    }
}

async fn forward(
    State(proxy): State<Arc<UpstreamProxy>>,
    request: Request,
) -> Result<Response, ApiError> {
    let (request, body) = request.into_parts();
    let (url, mut headers) = (proxy.target(&request.uri)?, request.headers);
    let (permit, body) = body::read_if(proxy.admission.admit(None), body).await?;
    let body = with_context(&mut headers, body, request.uri.path());
    context::strip(&mut headers);
    strip_hop_headers(&mut headers);
    proxy.authorize(&mut headers);

    let request = proxy.upstream.client().await?.request(request.method, url);
    let response = proxy.deadline().run(request.headers(headers).body(body).send()).await;
    let response = response.map_err(|_| {
        let problem = "the upstream server did not answer in time; raise `--timeout`";
        ApiError::new(StatusCode::GATEWAY_TIMEOUT, "timeout", problem)
    })?;
    let response = response.map_err(|error| proxy.upstream.unreachable(error))?;
    let (status, mut headers) = (response.status(), response.headers().clone());
    tracing::info!(status = status.as_u16(), "forwarded");
    strip_hop_headers(&mut headers);
    Ok((status, headers, pass_on(proxy, response, permit)).into_response())
}

/// A body with nothing to add to it, or that is no JSON, stays byte for byte as it is.
fn with_context(headers: &mut HeaderMap, body: Vec<u8>, path: &str) -> Vec<u8> {
    let dialect = match path.trim_end_matches('/').trim_end_matches("/count_tokens") {
        _ if !headers.keys().any(|name| context::is_ours(name.as_str())) => return body,
        path if path.ends_with("/chat/completions") => Dialect::ChatCompletions,
        path if path.ends_with("/responses") => Dialect::Responses,
        path if path.ends_with("/messages") => Dialect::Anthropic,
        _ => return body,
    };
    let text = body::text(&body).filter(|text| density::check(&[text]).is_ok());
    let Some(Ok(mut json)) = text.map(context::parse_json::<Value>) else {
        tracing::warn!(
            "the body is no plain JSON, or holds too many values, so it goes without its context"
        );
        return body;
    };
    context::inject(headers, &mut json, dialect);
    serde_json::to_vec(&json).unwrap_or(body)
}

/// A stream that fails or stalls is broken off, so that the client cannot take it for complete.
fn pass_on(proxy: Arc<UpstreamProxy>, response: reqwest::Response, permit: Permit) -> Body {
    let state = (proxy, response, permit);
    Body::from_stream(stream::try_unfold(state, |(proxy, mut response, permit)| async {
        let chunk = proxy.deadline().run(response.chunk()).await;
        let chunk = chunk.map_err(|_| io::ErrorKind::TimedOut)?.map_err(io::Error::other)?;
        io::Result::Ok(chunk.map(|chunk| (chunk, (proxy, response, permit))))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_lands_below_the_upstream_with_one_version() {
        let cases = [
            ("http://up", "/v1/messages?beta=true", Some("http://up/v1/messages?beta=true")),
            ("http://up/v1/", "/v1/responses", Some("http://up/v1/responses")),
            ("http://up/v1", "/responses", Some("http://up/v1/responses")),
            (
                "http://up/v1beta/openai?k=1",
                "/v1/models?a",
                Some("http://up/v1beta/openai/models?k=1&a"),
            ),
            ("http://up/anthropic", "/v1/messages", Some("http://up/anthropic/v1/messages")),
            ("http://up/team", "/../team-b/x", None),
            ("http://up/team", "/%2e%2e/x", None),
        ];
        for (base, path, expected) in cases {
            let (options, env, closing) = Default::default();
            let url = UpstreamProxy::new(base, &options, &env, closing)
                .unwrap()
                .target(&path.parse().unwrap());
            assert_eq!(url.ok().as_ref().map(Url::as_str), expected);
        }
    }
}
