//! An error that a client is told of. It has OpenAI's shape, unless a wire format gives another.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::coder::model::{self, Kind};

/// What a 429 advises when the CLI keeps the provider's figure to itself.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
    /// The field of the request that is at fault.
    pub param: Option<String>,
    retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string(), param: None, retry_after: None }
    }

    /// `problem` completes a sentence that begins with the field's name.
    pub fn invalid(field: impl Display, problem: impl Display) -> Self {
        let error =
            Self::new(StatusCode::BAD_REQUEST, "invalid_request", format!("`{field}` {problem}"));
        Self { param: Some(field.to_string()), ..error }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// The value of the body's `error`.
    pub fn to_json(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        json!({ "message": self.message, "type": kind, "param": self.param, "code": self.code })
    }

    /// Logs the error, and answers with its status and headers.
    pub fn respond_with(&self, body: Value) -> Response {
        self.log();
        let mut response = (self.status, Json(body)).into_response();
        if let Some(wait) = self.retry_after {
            let seconds = wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into());
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }

    /// The message is kept for `debug`, since it may quote a prompt.
    pub fn log(&self) {
        tracing::warn!(status = self.status.as_u16(), code = self.code, "failed");
        tracing::debug!(cause = self.message, "failed");
    }
}

impl From<model::Error> for ApiError {
    fn from(error: model::Error) -> Self {
        let (status, code) = match error.kind {
            Kind::Unauthenticated => (StatusCode::UNAUTHORIZED, "cli_not_authenticated"),
            Kind::Forbidden => (StatusCode::FORBIDDEN, "permission_denied"),
            Kind::RateLimited => (StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded"),
            Kind::Overflow => (StatusCode::BAD_REQUEST, "context_length_exceeded"),
            Kind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "request_too_large"),
            Kind::UnknownModel => (StatusCode::NOT_FOUND, "model_not_found"),
            Kind::Invalid => (StatusCode::BAD_REQUEST, "invalid_request"),
            Kind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Kind::TimedOut => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
            Kind::Failed => (StatusCode::BAD_GATEWAY, "cli_failed"),
        };
        let default = (error.kind == Kind::RateLimited).then_some(DEFAULT_RETRY_AFTER);
        Self {
            retry_after: error.retry_after.or(default),
            ..Self::new(status, code, error.message)
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        self.respond_with(json!({ "error": self.to_json() }))
    }
}
