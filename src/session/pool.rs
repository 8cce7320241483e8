//! Idle Hermes processes, kept for the next message of their chats.

use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::agent::WarmAgent;
use super::reviews;
use crate::hermes::transport::spare;

/// Each holds about 130 MB. The one that has waited longest makes room.
const CAPACITY: usize = 4;
const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);

static PARKED: Mutex<Vec<Parked>> = Mutex::new(Vec::new());

struct Parked {
    agent: WarmAgent,
    _expiry: AbortOnDropHandle<()>,
}

pub fn park(agent: WarmAgent) {
    let Some(session) = agent.session_id().map(str::to_owned) else { return };
    let mut parked = PARKED.lock();
    let outdated = parked.iter().position(|other| other.agent.session_id() == Some(&session));
    if let Some(index) = outdated.or((parked.len() >= CAPACITY).then_some(0)) {
        tokio::spawn(parked.remove(index).agent.close());
    }
    let expiry = tokio::spawn(async move {
        tokio::time::sleep(IDLE_LIMIT).await;
        // Taking the agent aborts this task, so another one closes it.
        take(&session).map(|agent| tokio::spawn(agent.close()));
    });
    parked.push(Parked { agent, _expiry: AbortOnDropHandle::new(expiry) });
}

/// The process that has this Hermes session open. The caller checks its fingerprint.
pub fn take(session: &str) -> Option<WarmAgent> {
    let mut parked = PARKED.lock();
    let index = parked.iter().position(|each| each.agent.session_id() == Some(session))?;
    Some(parked.remove(index).agent)
}

/// Ends every idle process, the spare and those in a review too, and waits until they are gone.
pub async fn drain() {
    let all = std::mem::take(&mut *PARKED.lock());
    let closed = futures_util::future::join_all(all.into_iter().map(|each| each.agent.close()));
    tokio::join!(closed, spare::drain());
    reviews::drain().await;
}
