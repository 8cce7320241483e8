//! HTTP clients that go by a given environment, and what a forwarded request must leave behind.

use std::time::Duration;

use reqwest::header::{self, HeaderMap};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url, redirect};
use tokio::sync::OnceCell;

use super::error::{Error, Kind};
use crate::process::Environment;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// A server of the user's choosing, reached through the user's proxy.
pub struct Upstream {
    base: Url,
    env: Environment,
    /// Made on first use, since loading the system's certificates takes a while.
    client: OnceCell<Client>,
}

impl Upstream {
    /// `None` unless `base` is an http or https URL.
    pub fn new(base: &str, env: Environment) -> Option<Self> {
        let base = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some(Self { base, env, client: OnceCell::new() })
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    /// `path` below the base, with `query` after the base's own.
    pub fn url(&self, path: &str, query: Option<&str>) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        let queries: Vec<_> = self.base.query().into_iter().chain(query).collect();
        url.set_query(Some(queries.join("&").as_str()).filter(|query| !query.is_empty()));
        url
    }

    pub async fn client(&self) -> Result<&Client, Error> {
        self.client.get_or_try_init(|| async { self.build() }).await
    }

    /// Names the host alone: the rest of a URL may hold a key.
    pub fn unreachable(&self, error: reqwest::Error) -> Error {
        let (host, cause) = (self.base.host_str().unwrap_or_default(), root_cause(error));
        let remedy = "check the network, the base URL and the proxy";
        Error::new(
            Kind::Unavailable,
            format!("the connection to {host} failed ({cause}); {remedy}"),
        )
    }

    fn build(&self) -> Result<Client, Error> {
        let unusable = |what: &str, cause: String| {
            Error::new(
                Kind::Failed,
                format!("{what} cannot be used ({cause}); correct or unset it"),
            )
        };
        let secure = self.base.scheme() == "https";
        let names: &[_] = if secure {
            &["https_proxy", "http_proxy", "all_proxy"]
        } else {
            &["http_proxy", "https_proxy", "all_proxy"]
        };
        let proxy = names.iter().find_map(|name| variable(&self.env, name));
        let mut builder = builder();
        if let Some(proxy) = proxy {
            let exceptions = variable(&self.env, "no_proxy").and_then(NoProxy::from_string);
            let proxy =
                Proxy::all(proxy).map_err(|error| unusable("the proxy", root_cause(error)))?;
            builder = builder.proxy(proxy.no_proxy(exceptions));
        }
        if !secure && !proxy.is_some_and(|proxy| proxy.starts_with("https:")) {
            builder = builder.tls_certs_only([]);
        } else if let Some(path) = self.env.setting("NODE_EXTRA_CA_CERTS") {
            let extra =
                certificates(path).map_err(|cause| unusable("NODE_EXTRA_CA_CERTS", cause))?;
            builder = builder.tls_certs_merge(extra);
        }
        builder.build().map_err(no_client)
    }
}

/// A client for a server of our own.
pub fn loopback_client() -> Result<Client, Error> {
    builder().tls_certs_only([]).build().map_err(no_client)
}

/// Keeps a program's own loopback traffic away from the user's proxy.
pub(in crate::coder) fn exempt_loopback(env: &mut Environment) {
    let list = match variable(env, "no_proxy") {
        Some("*") => "*".into(),
        Some(list) => format!("{list},127.0.0.1"),
        None => "127.0.0.1".into(),
    };
    env.set("no_proxy", &list);
    env.set("NO_PROXY", list);
}

/// Removes the headers that describe one connection, and not the message.
pub fn strip_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get(header::CONNECTION).and_then(|names| names.to_str().ok());
    let listed = listed.unwrap_or_default().to_owned();
    let always = "connection,keep-alive,proxy-authenticate,proxy-authorization,proxy-connection,\
        te,trailer,transfer-encoding,upgrade,expect,host,content-length";
    for name in listed.split(',').chain(always.split(',')) {
        headers.remove(name.trim());
    }
}

/// The innermost cause, which says what happened and holds no URL.
pub(in crate::coder) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

fn builder() -> ClientBuilder {
    // Fails when it is installed already.
    #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would carry the user's key to a host that the user never named.
    Client::builder().no_proxy().redirect(redirect::Policy::none()).connect_timeout(CONNECT_LIMIT)
}

fn no_client(error: reqwest::Error) -> Error {
    let cause = root_cause(error);
    Error::new(Kind::Failed, format!("no HTTP client ({cause}); check the system's certificates"))
}

fn certificates(path: &str) -> Result<Vec<Certificate>, String> {
    let pem = std::fs::read(path).map_err(|error| error.to_string())?;
    Certificate::from_pem_bundle(&pem).map_err(root_cause)
}

fn variable<'a>(env: &'a Environment, lower_case: &str) -> Option<&'a str> {
    env.setting(lower_case).or_else(|| env.setting(&lower_case.to_uppercase()))
}
