//! What every request passes first. Loopback is not private: any web page can send to it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;
use tracing::{Dispatch, Instrument};

use super::body;
use super::error::ApiError;
use super::options::Options;
use crate::coder::model;
use crate::process::Interruption;

const REQUEST_ID: &str = "x-request-id";

/// What is known of the other end of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// Whether it is another user of the machine. This is looked up only for a shim without a key.
    pub is_stranger: bool,
}

pub struct Guard {
    key: Option<String>,
    /// The name that the user gave to a loopback address. Beyond loopback the names are not
    /// known, and the key protects.
    local_name: Option<String>,
    log: Dispatch,
    closing: CancellationToken,
}

impl Guard {
    pub fn new(
        options: &Options,
        address: SocketAddr,
        log: Dispatch,
        closing: CancellationToken,
    ) -> Self {
        let local_name = address.ip().is_loopback().then(|| options.host.clone());
        Self { key: options.api_key.clone(), local_name, log, closing }
    }

    fn check(&self, caller: Caller, headers: &HeaderMap, path: &str) -> Result<(), ApiError> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text("host").unwrap_or_default();
        if self.local_name.as_ref().is_some_and(|name| !is_local(host, name)) {
            let problem =
                "the Host header names another machine; connect to 127.0.0.1 or localhost";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_host", problem));
        }
        let is_foreign =
            |origin: &str| origin.split_once("://").is_none_or(|(_, from)| from != host);
        if text("origin").is_some_and(is_foreign) || text("sec-fetch-site") == Some("cross-site") {
            let problem = "web pages may not use the shim; call it from a program";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_origin", problem));
        }
        if path == "/health" {
            return Ok(());
        }
        if caller.is_stranger {
            let problem = "this shim serves only the user who runs it; start it with `--api-key` to serve others";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_user", problem));
        }
        let Some(key) = &self.key else { return Ok(()) };
        let bearer = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let mut offers = bearer.map(|(_, token)| token.trim()).into_iter().chain(text("x-api-key"));
        if offers.any(|offer| Sha256::digest(offer).ct_eq(&Sha256::digest(key)).into()) {
            return Ok(());
        }
        let problem = "the key is missing or wrong; send the shim's `--api-key` as `Authorization: Bearer KEY`";
        Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", problem))
    }

    async fn handle(&self, caller: Caller, request: Request, next: Next) -> Response {
        if let Err(refusal) = self.check(caller, request.headers(), request.uri().path()) {
            body::discard(request.into_body().into_data_stream());
            return refusal.into_response();
        }
        let response = self.closing.run_until_cancelled(next.run(request)).await;
        response.unwrap_or_else(|| {
            ApiError::from(model::Error::from(Interruption::Cancelled)).into_response()
        })
    }
}

/// Checks a request, and gives it an id and this shim's log.
pub async fn middleware(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(caller): ConnectInfo<Caller>,
    request: Request,
    next: Next,
) -> Response {
    let id = request.headers().get(REQUEST_ID).cloned().unwrap_or_else(|| {
        HeaderValue::try_from(uuid::Uuid::new_v4().simple().to_string())
            .expect("hex is a valid value")
    });
    let handled = async {
        let (path, id) = (request.uri().path(), id.to_str().unwrap_or_default());
        let span = tracing::warn_span!("request", id, path);
        guard.handle(caller, request, next).instrument(span).await
    };
    let mut response = handled.with_subscriber(guard.log.clone()).await;
    response.headers_mut().entry(REQUEST_ID).or_insert(id);
    response
}

/// A page that has pointed its own name at 127.0.0.1 still sends that name.
fn is_local(host: &str, own_name: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_named = ["localhost", own_name].iter().any(|known| name.eq_ignore_ascii_case(known));
    !host.contains('@') && (is_named || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn loopback_is_known_by_each_of_its_names() {
        for host in ["127.0.0.1:8765", "LOCALHOST", "[::1]:1", "127.0.0.2", "mine:80"] {
            assert!(is_local(host, "mine"), "{host}");
        }
    }

    #[test]
    fn another_user_is_refused_all_but_the_health_check() {
        let address = "127.0.0.1:1".parse().unwrap();
        let guard =
            Guard::new(&Options::default(), address, Dispatch::none(), CancellationToken::new());
        let headers = HeaderMap::from_iter([(header::HOST, HeaderValue::from_static("localhost"))]);
        let refusal = |is_stranger, path| {
            Some(guard.check(Caller { is_stranger }, &headers, path).err()?.code)
        };
        assert_eq!(refusal(true, "/v1/responses"), Some("foreign_user"));
        assert_eq!([refusal(true, "/health"), refusal(false, "/v1/responses")], [None, None]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_name_that_only_contains_a_local_one_is_foreign(
            host in r"(localhost|127\.0\.0\.1)[.@-][a-z]{1,5}\.test(:80)?|[a-z]{1,5}[.@]localhost",
        ) {
            prop_assert!(!is_local(&host, "127.0.0.1"));
        }
    }
}
