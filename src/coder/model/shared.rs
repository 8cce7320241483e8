//! A CLI's server, which all prompts share. It is started on first use and again after it has died.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::error::Error;

pub struct SharedProcess<T>(Mutex<Option<(Arc<T>, CancellationToken)>>);

impl<T> Default for SharedProcess<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> SharedProcess<T> {
    /// The running server, or the one that `start` makes. `start` is given a token that stands for
    /// the server's end: cancelling it stops the server, and a server that dies cancels it.
    pub async fn get<F: Future<Output = Result<T, Error>>>(
        &self,
        closing: &CancellationToken,
        start: impl FnOnce(CancellationToken) -> F,
    ) -> Result<Arc<T>, Error> {
        let mut current = self.0.lock().await;
        if let Some((server, _)) = current.as_ref().filter(|(_, end)| !end.is_cancelled()) {
            return Ok(Arc::clone(server));
        }
        let end = closing.child_token();
        let unless_started = end.clone().drop_guard();
        let server = Arc::new(start(end).await?);
        *current = Some((Arc::clone(&server), unless_started.disarm()));
        Ok(server)
    }

    /// The latest server, unless one is just starting.
    pub fn peek(&self) -> Option<Arc<T>> {
        self.0.try_lock().ok()?.as_ref().map(|(server, _)| Arc::clone(server))
    }
}
