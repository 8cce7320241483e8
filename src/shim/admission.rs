//! Decides which requests run, which wait, and which are refused.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::error::ApiError;

const RETRY_AFTER: Duration = Duration::from_secs(1);

type Keys = Arc<Mutex<HashSet<String>>>;

pub struct Admission {
    /// A permit for each request that waits, runs or is being sent its answer.
    admitted: Arc<Semaphore>,
    /// A permit for each request that runs.
    running: Semaphore,
    /// How many of the admitted requests no longer wait.
    begun: Arc<AtomicUsize>,
    capacity: usize,
    keys: Keys,
    last_answer: Arc<Mutex<Instant>>,
}

/// One request's place, from its arrival to the end of its answer. Dropping it makes room for another.
pub struct Permit {
    _admitted: OwnedSemaphorePermit,
    key: Option<(Keys, String)>,
    begun: Arc<AtomicUsize>,
    has_begun: AtomicBool,
    last_answer: Arc<Mutex<Instant>>,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub running: usize,
    pub waiting: usize,
}

impl Admission {
    pub fn new(concurrent: usize, queue: usize) -> Self {
        let capacity = concurrent + queue;
        let (admitted, running) = (Arc::new(Semaphore::new(capacity)), Semaphore::new(concurrent));
        Self {
            admitted,
            running,
            begun: Arc::default(),
            capacity,
            keys: Keys::default(),
            last_answer: Arc::new(Mutex::new(Instant::now())),
        }
    }

    /// No two requests in flight have the same `key`.
    pub fn admit(&self, key: Option<&str>) -> Result<Permit, ApiError> {
        let admitted = Arc::clone(&self.admitted).try_acquire_owned().map_err(|_| {
            let problem = format!(
                "the shim already holds {} requests; try again, or raise `--max-concurrent` or `--max-queue`",
                self.capacity
            );
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", problem).retry_after(RETRY_AFTER)
        })?;
        let mut keys = self.keys.lock();
        if key.is_some_and(|key| !keys.insert(key.into())) {
            let problem = "a request with this idempotency key is in flight; wait for its answer";
            return Err(ApiError::new(StatusCode::CONFLICT, "duplicate_request", problem));
        }
        Ok(Permit {
            _admitted: admitted,
            key: key.map(|key| (Arc::clone(&self.keys), key.into())),
            begun: Arc::clone(&self.begun),
            has_begun: AtomicBool::new(false),
            last_answer: Arc::clone(&self.last_answer),
        })
    }

    /// Requests run in the order of their arrival.
    pub async fn wait_to_run(&self, permit: &Permit) -> SemaphorePermit<'_> {
        let running = self.running.acquire().await.expect("the semaphore is never closed");
        permit.has_begun.store(true, Ordering::Relaxed);
        self.begun.fetch_add(1, Ordering::Relaxed);
        running
    }

    /// The time since the last request ended, unless one is in flight.
    pub fn idle_time(&self) -> Option<Duration> {
        let is_idle = self.admitted.available_permits() == self.capacity;
        is_idle.then(|| self.last_answer.lock().elapsed())
    }

    pub fn load(&self) -> Load {
        let running = self.begun.load(Ordering::Relaxed);
        let held = self.capacity - self.admitted.available_permits();
        Load { running, waiting: held.saturating_sub(running) }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.begun.fetch_sub((*self.has_begun.get_mut()).into(), Ordering::Relaxed);
        *self.last_answer.lock() = Instant::now();
        if let Some((keys, key)) = &self.key {
            keys.lock().remove(key);
        }
    }
}
