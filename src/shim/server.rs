//! Starts and stops the listening server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;

use super::app::App;
use super::delivery::Listener;
use super::guard::{self, Caller, Guard};
use super::options::Options;
use super::start_error::StartError;
use super::upstream_proxy::UpstreamProxy;
use super::{peer, routes};
use crate::log::{Log, LogLevel};
use crate::process::Environment;

/// How long a closing shim waits for clients to take their last bytes.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// A listening server. Dropping it closes it, without waiting.
pub struct Shim {
    url: String,
    /// The model that a client should name, unless this is a gateway.
    model: Option<String>,
    /// Weak, so that a closed shim holds no file while JavaScript has yet to collect it.
    app: Weak<App>,
    closing: CancellationToken,
    closed: CancellationToken,
}

impl Shim {
    pub async fn start(options: Options, env: Environment) -> Result<Self, StartError> {
        Self::start_with(options, env, Router::new()).await
    }

    /// Also serves `open_routes`, for which a caller needs no key.
    pub(super) async fn start_with(
        options: Options,
        env: Environment,
        open_routes: Router,
    ) -> Result<Self, StartError> {
        let options = options.resolve(&env).map_err(StartError::Option)?;
        let log = Log::new(options.log_level.unwrap_or(LogLevel::Warn), options.log_format);
        let dispatch = log.dispatch();
        Self::open(options, env, open_routes, log).with_subscriber(dispatch).await
    }

    async fn open(
        options: Options,
        env: Environment,
        open_routes: Router,
        log: Log,
    ) -> Result<Self, StartError> {
        let (closing, closed) = (CancellationToken::new(), CancellationToken::new());
        let (router, app) = if let Some(upstream) = &options.upstream {
            (UpstreamProxy::new(upstream, &options, &env, closing.clone())?.router(), None)
        } else {
            let app = Arc::new(App::new(options.clone(), &env)?);
            (routes::router(Arc::clone(&app)), Some(app))
        };
        let (listener, address) = listen(&options).await?;
        let model = app.as_deref().map(App::warm_up);
        let guard = Guard::new(&options, address, log.dispatch(), closing.clone());
        let router =
            router.layer(middleware::from_fn_with_state(Arc::new(guard), guard::middleware));
        let service = router.merge(open_routes).into_make_service_with_connect_info::<Caller>();

        let url = format!("http://{}", reachable(address));
        tracing::info!(url, "listening");
        let checks_user = options.api_key.is_none() && peer::can_tell(address);
        if options.api_key.is_none() && !checks_user {
            tracing::info!(
                "every user of this machine can use the shim; `--api-key` prevents that"
            );
        }
        let listener =
            Listener::new(listener, Duration::from_secs_f64(options.timeout), checks_user);
        let server = axum::serve(listener, service)
            .with_graceful_shutdown(closing.clone().cancelled_owned());
        let server = AbortOnDropHandle::new(tokio::spawn(server.into_future()));
        let weak = app.as_ref().map(Arc::downgrade).unwrap_or_default();
        let (asked, done) = (closing.clone(), closed.clone().drop_guard());
        let lifetime = async move {
            if let Some(app) = &app {
                asked.run_until_cancelled(app.log_login()).await;
            }
            asked.cancelled().await;
            if let Some(app) = app {
                app.close().await;
            }
            let _ = tokio::time::timeout(DRAIN_LIMIT, server).await;
            log.flush().await;
            drop(done);
        };
        tokio::spawn(lifetime.with_current_subscriber());
        Ok(Self { url, model, app: weak, closing, closed })
    }

    /// The origin, without `/v1`.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Whether the model can be sent images.
    pub fn has_vision(&self) -> bool {
        self.app.upgrade().is_some_and(|app| !app.model.program().is_generic())
    }

    /// A function that tells how long the CLI has had nothing to answer, unless it is busy.
    pub(super) fn idle_time(&self) -> impl Fn() -> Option<Duration> + use<> {
        let app = self.app.clone();
        move || app.upgrade()?.admission.idle_time()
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

pub(super) async fn listen(options: &Options) -> Result<(TcpListener, SocketAddr), StartError> {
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
