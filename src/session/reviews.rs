//! Hermes processes whose session is closed, and which are finishing their background review.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::agent::Agent;

/// Each holds about 130 MB. The one that has had the most time makes room.
const CAPACITY: usize = 4;

static PENDING: Mutex<Vec<Pending>> = Mutex::new(Vec::new());

/// Dropping it ends the review.
struct Pending {
    task: JoinHandle<()>,
    stop: DropGuard,
}

/// Closes `agent` when its review has ended, or after `limit`. It does not keep the host alive.
pub fn close_when_done(mut agent: Agent, limit: Duration) {
    let stop = CancellationToken::new();
    let stopped = stop.clone();
    let task = tokio::spawn(async move {
        if let Some(bridge) = &agent.bridge {
            let reviewed = tokio::time::timeout(limit, bridge.reviewed());
            if let Some(Err(_)) = stopped.run_until_cancelled(reviewed).await {
                tracing::warn!(?limit, "a background review was cut off; raise `reviewWaitMs`");
            }
        }
        agent.transport.close().await;
    });
    let mut pending = PENDING.lock();
    pending.retain(|other| !other.task.is_finished());
    if pending.len() >= CAPACITY {
        pending.remove(0);
    }
    pending.push(Pending { task, stop: stop.drop_guard() });
}

/// Ends every review, and waits until the processes are gone.
pub async fn drain() {
    let all = std::mem::take(&mut *PENDING.lock());
    let tasks = all.into_iter().map(|Pending { task, stop }| {
        drop(stop);
        task
    });
    futures_util::future::join_all(tasks).await;
}
