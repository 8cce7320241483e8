//! A CLI's server, which all prompts share. It is started on first use, and again after it has
//! died, hung or lost its files.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::{Error, Kind};

pub struct SharedProcess<T>(Mutex<Option<Arc<Instance<T>>>>);

/// One start of the server. It is stopped once it has been replaced and its last user is done.
pub struct Instance<T> {
    server: T,
    end: CancellationToken,
    may_hang: AtomicBool,
    _stop: DropGuard,
}

impl<T> Default for SharedProcess<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> SharedProcess<T> {
    /// The running server if it `has_its_files`, or else the one that `start` makes. `start` is given
    /// a token that stands for the server's end: cancelling it stops the server, and a server that
    /// dies cancels it.
    pub async fn get<F: Future<Output = Result<T, Error>>>(
        &self,
        closing: &CancellationToken,
        has_its_files: impl FnOnce(&T) -> bool,
        start: impl FnOnce(CancellationToken) -> F,
    ) -> Result<Arc<Instance<T>>, Error> {
        let mut current = self.0.lock().await;
        current.take_if(|it| {
            it.end.is_cancelled() || it.may_hang.load(Ordering::Relaxed) || !has_its_files(it)
        });
        if let Some(instance) = &*current {
            return Ok(Arc::clone(instance));
        }
        let end = closing.child_token();
        let stop = end.clone().drop_guard();
        let server = start(end.clone()).await?;
        let instance = Instance { server, end, may_hang: false.into(), _stop: stop };
        Ok(Arc::clone(current.insert(Arc::new(instance))))
    }

    /// The latest server, unless one is just starting.
    pub fn peek(&self) -> Option<Arc<Instance<T>>> {
        self.0.try_lock().ok()?.clone()
    }
}

impl<T> Instance<T> {
    /// After a time-out, later prompts get a new server. A slow provider cannot be told from a
    /// server that hangs, so the answers under way are left to finish.
    pub fn note_failure(&self, error: &Error) {
        self.may_hang.fetch_or(error.kind == Kind::TimedOut, Ordering::Relaxed);
    }
}

impl<T> Deref for Instance<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.server
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_server_that_timed_out_is_replaced_and_stopped_after_its_last_user() {
        let (shared, closing) = (SharedProcess::default(), CancellationToken::new());
        let get = async || shared.get(&closing, |_| true, async |end| Ok(end)).await.unwrap();
        let first = get().await;
        first.note_failure(&Error::new(Kind::RateLimited, ""));
        assert!(Arc::ptr_eq(&first, &get().await));

        first.note_failure(&Error::new(Kind::TimedOut, ""));
        let (second, first_end) = (get().await, CancellationToken::clone(&first));
        assert!(!Arc::ptr_eq(&first, &second) && !first_end.is_cancelled());
        drop(first);
        assert!(first_end.is_cancelled() && !second.is_cancelled());
    }
}
