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
    let Some(session) = agent.session.clone() else { return };
    let mut parked = PARKED.lock();
    parked.retain(|other| other.agent.session.as_ref() != Some(&session));
    if parked.len() >= CAPACITY {
        parked.remove(0);
    }
    let expiry = tokio::spawn(async move {
        tokio::time::sleep(IDLE_LIMIT).await;
        drop(take(&session));
    });
    parked.push(Parked { agent, _expiry: AbortOnDropHandle::new(expiry) });
}

/// The process that has this Hermes session open. The caller checks its fingerprint.
pub fn take(session: &str) -> Option<WarmAgent> {
    let mut parked = PARKED.lock();
    let index = parked.iter().position(|each| each.agent.session.as_deref() == Some(session))?;
    Some(parked.remove(index).agent)
}

/// Ends every idle process, the spare and those in a review too, and waits until they are gone.
pub async fn drain() {
    let all = std::mem::take(&mut *PARKED.lock());
    let closed = futures_util::future::join_all(all.into_iter().map(|each| each.agent.close()));
    tokio::join!(closed, spare::drain());
    reviews::drain().await;
}
