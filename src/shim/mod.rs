//! An OpenAI-compatible server in front of a coding CLI, or a gateway in front of another server.
//!
//! A request passes the [`guard`], is parsed by [`wire`], and becomes an [`exchange`] with the
//! model, which [`completion`] delivers whole or as a stream.

mod admission;
mod app;
mod body;
mod cache;
mod commands;
mod compaction;
mod completion;
pub mod doctor;
mod error;
mod exchange;
mod gateway;
mod guard;
mod options;
mod routes;
mod silence;
mod stats;
mod wire;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::middleware;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;

pub use options::{API_KEY_VARIABLE, Options};
pub use {commands::Conversation, compaction::compact, options::Compaction, silence::*, wire::*};

use crate::coder::model::SetupError;
use crate::log::{Log, LogLevel};
use crate::process::Environment;
use app::App;
use gateway::Gateway;
use guard::Guard;

/// How long a closing shim waits for clients to take their last bytes.
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Option(String),
    #[error(transparent)]
    Program(#[from] SetupError),
    #[error(transparent)]
    Cache(#[from] cache::OpenError),
    #[error(
        "{host} can be reached from other machines; set `--api-key` or {API_KEY_VARIABLE}, or listen on 127.0.0.1"
    )]
    Exposed { host: String },
    #[error("cannot listen on {host}, port {port} ({source}); choose another `--host` or `--port`")]
    Listen { host: String, port: u16, source: io::Error },
}

impl StartError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Program(SetupError::NotInstalled { .. }) => "NOT_INSTALLED",
            Self::Listen { .. } => "CANNOT_LISTEN",
            _ => "INVALID_OPTIONS",
        }
    }
}

/// A listening server. Dropping it closes it, without waiting.
pub struct Shim {
    url: String,
    /// The model that a client should name, unless this is a gateway.
    model: Option<String>,
    closing: CancellationToken,
    closed: CancellationToken,
}

impl Shim {
    pub async fn start(options: Options, env: Environment) -> Result<Self, StartError> {
        let options = options.settle(&env).map_err(StartError::Option)?;
        let log = Log::new(options.log_level.unwrap_or(LogLevel::Warn), options.log_format);
        let dispatch = log.dispatch();
        Self::open(options, env, log).with_subscriber(dispatch).await
    }

    async fn open(options: Options, env: Environment, log: Log) -> Result<Self, StartError> {
        let (closing, closed) = (CancellationToken::new(), CancellationToken::new());
        let (router, app) = if let Some(upstream) = &options.upstream {
            (Gateway::new(upstream, &options, &env, closing.clone())?.router(), None)
        } else {
            let app = Arc::new(App::new(options.clone(), &env)?);
            (routes::router(Arc::clone(&app)), Some(app))
        };
        let (listener, address) = listen(&options).await?;
        let model = app.as_deref().map(App::warm_up);
        let guard = Guard::new(&options, address, log.dispatch(), closing.clone());
        let router = router.layer(middleware::from_fn_with_state(Arc::new(guard), guard::admit));

        let url = format!("http://{}", reachable(address));
        tracing::info!(url, "listening");
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server =
            axum::serve(listener, router).with_graceful_shutdown(closing.clone().cancelled_owned());
        let server = AbortOnDropHandle::new(tokio::spawn(server.into_future()));
        let (asked, done) = (closing.clone(), closed.clone().drop_guard());
        tokio::spawn(async move {
            asked.cancelled().await;
            if let Some(app) = app {
                app.model.close().await;
            }
            let _ = tokio::time::timeout(FAREWELL_LIMIT, server).await;
            log.flush().await;
            drop(done);
        });
        Ok(Self { url, model, closing, closed })
    }

    /// The origin, without `/v1`.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Ends every request, and begins to stop every process.
    pub fn close(&self) {
        self.closing.cancel();
    }

    /// Completes once the port is free and all processes are gone.
    pub fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.closed.clone().cancelled_owned()
    }
}

impl Drop for Shim {
    fn drop(&mut self) {
        self.close();
    }
}

async fn listen(options: &Options) -> Result<(TcpListener, SocketAddr), StartError> {
    let (host, port) = (options.host.trim_matches(['[', ']']), options.port);
    let failed = |source| StartError::Listen { host: host.into(), port, source };
    let addresses: Vec<_> = tokio::net::lookup_host((host, port)).await.map_err(failed)?.collect();
    if options.api_key.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
        return Err(StartError::Exposed { host: host.into() });
    }
    let listener = TcpListener::bind(addresses.as_slice()).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    Ok((listener, address))
}

/// An address that a client on this machine can connect to.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}
