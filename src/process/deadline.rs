//! The two reasons to stop waiting for a program.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Longer time-outs are as good as none, and would overflow the clock.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Why work was cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    Cancelled,
    TimedOut(Duration),
}

/// A time-out that runs from its creation, and a way to end it early.
#[derive(Clone, Debug)]
pub struct Deadline {
    start: Instant,
    limit: Duration,
    cancel: CancellationToken,
}

impl Deadline {
    pub fn new(limit: Duration, cancel: CancellationToken) -> Self {
        Self { start: Instant::now(), limit, cancel }
    }

    pub fn after(limit: Duration) -> Self {
        Self::new(limit, CancellationToken::new())
    }

    pub async fn reached(&self) -> Interruption {
        let end = self.start + self.limit.min(FOREVER);
        match self.cancel.run_until_cancelled(tokio::time::sleep_until(end)).await {
            Some(()) => Interruption::TimedOut(self.limit),
            None => Interruption::Cancelled,
        }
    }

    /// Runs `work`, dropping it at the deadline. Past the deadline it is never started.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Interruption> {
        tokio::select! {
            biased;
            interruption = self.reached() => Err(interruption),
            value = work => Ok(value),
        }
    }
}
