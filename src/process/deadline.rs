//! The two reasons to stop waiting for a program.

use std::time::Duration;

use tokio::sync::watch;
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
    /// When the time is up, or `None` during a pause. Clones share it.
    end: watch::Sender<Option<Instant>>,
    limit: Duration,
    cancel: CancellationToken,
}

impl Deadline {
    pub fn new(limit: Duration, cancel: CancellationToken) -> Self {
        Self { end: watch::Sender::new(Some(Instant::now() + limit.min(FOREVER))), limit, cancel }
    }

    pub fn after(limit: Duration) -> Self {
        Self::new(limit, CancellationToken::new())
    }

    pub async fn reached(&self) -> Interruption {
        match self.cancel.run_until_cancelled(self.time_is_up()).await {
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

    /// Runs `wait` with the clock stopped. Cancelling still works.
    pub async fn paused_for<T>(&self, wait: impl Future<Output = T>) -> T {
        let end = self.end.send_replace(None);
        let _pause = end.map(|end| Pause { deadline: self, left: end - Instant::now() });
        wait.await
    }

    async fn time_is_up(&self) {
        let mut ends = self.end.subscribe();
        loop {
            let end = ends.borrow_and_update().unwrap_or_else(|| Instant::now() + FOREVER);
            tokio::select! {
                biased;
                _ = ends.changed() => {}
                () = tokio::time::sleep_until(end) => return,
            }
        }
    }
}

/// Starts the clock again when it is dropped.
struct Pause<'a> {
    deadline: &'a Deadline,
    left: Duration,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.deadline.end.send_replace(Some(Instant::now() + self.left));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_clock_stands_during_a_pause_and_then_runs_on() {
        let limit = Duration::from_millis(20);
        let deadline = Deadline::after(limit);
        let paused = deadline.paused_for(async {
            tokio::select! {
                biased;
                _ = deadline.reached() => false,
                () = tokio::time::sleep(3 * limit) => true,
            }
        });
        assert!(paused.await);
        assert!(matches!(deadline.reached().await, Interruption::TimedOut(_)));
    }
}
