//! Hands an answer to its client. Until that is done, the request keeps its place in the queue.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::connect_info::Connected;
use axum::http::header;
use axum::response::Response;
use axum::serve::IncomingStream;
use futures_util::{TryStreamExt, stream};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;

use super::admission::Permit;
use super::guard::Caller;
use super::peer;

/// The server takes another piece only when the client has read most of the earlier ones.
const PIECE_SIZE: usize = 64 << 10;
/// A client that reads nothing for this long is cut off, or sooner if `--timeout` is shorter.
const STALL_LIMIT: Duration = Duration::from_secs(60);

/// Keeps `permit` until the last piece of `response` is taken, or its connection is closed.
pub fn holding(permit: Arc<Permit>, mut response: Response) -> Response {
    if let Some(length) = response.body().size_hint().exact() {
        response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    }
    response.map(|body| {
        let pieces = body.into_data_stream().map_ok(move |chunk| {
            let _held = &permit;
            // They are copies, since a slice that waits to be written would keep the whole chunk.
            let starts = (0..chunk.len()).step_by(PIECE_SIZE);
            stream::iter(starts.map(move |start| {
                let end = chunk.len().min(start + PIECE_SIZE);
                Ok::<_, axum::Error>(Bytes::copy_from_slice(&chunk[start..end]))
            }))
        });
        Body::from_stream(pieces.try_flatten())
    })
}

/// Accepts connections, and closes each one whose client has stopped reading.
pub struct Listener {
    socket: TcpListener,
    stall_limit: Duration,
    /// Whether it finds out who connects.
    checks_user: bool,
}

impl Listener {
    pub fn new(socket: TcpListener, timeout: Duration, checks_user: bool) -> Self {
        Self { socket, stall_limit: timeout.min(STALL_LIMIT), checks_user }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Pin<Box<TimeoutWriter<TcpStream>>>;
    type Addr = Caller;

    async fn accept(&mut self) -> (Self::Io, Caller) {
        let (stream, address) = axum::serve::Listener::accept(&mut self.socket).await;
        let is_stranger = self.checks_user
            && !stream.local_addr().is_ok_and(|server| peer::is_own_user(address, server));
        // Without it a stream's small events only come later.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.stall_limit));
        (Box::pin(stream), Caller { is_stranger })
    }

    fn local_addr(&self) -> io::Result<Caller> {
        Ok(Caller { is_stranger: false })
    }
}

impl Connected<IncomingStream<'_, Listener>> for Caller {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        *stream.remote_addr()
    }
}
