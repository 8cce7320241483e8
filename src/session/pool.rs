//! Idle Hermes processes, kept for the next message of their chats.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::resident::Lodging;

/// Each holds about 130 MB. The one that has waited longest makes room.
const CAPACITY: usize = 4;
const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);

static PARKED: Mutex<Vec<Parked>> = Mutex::new(Vec::new());

struct Parked {
    lodging: Lodging,
    _expiry: AbortOnDropHandle<()>,
}

pub fn park(lodging: Lodging) {
    let Some(session) = lodging.session().map(str::to_owned) else { return };
    let mut parked = parked();
    parked.retain(|other| other.lodging.session() != Some(&session));
    if parked.len() >= CAPACITY {
        parked.remove(0);
    }
    let expiry = tokio::spawn(async move {
        tokio::time::sleep(IDLE_LIMIT).await;
        drop(take(&session));
    });
    parked.push(Parked { lodging, _expiry: AbortOnDropHandle::new(expiry) });
}

/// The process that has this Hermes session open. The caller checks its fingerprint.
pub fn take(session: &str) -> Option<Lodging> {
    let mut parked = parked();
    let index = parked.iter().position(|each| each.lodging.session() == Some(session))?;
    Some(parked.remove(index).lodging)
}

/// Ends every idle process, and waits until they are gone.
pub async fn drain() {
    let all = std::mem::take(&mut *parked());
    futures_util::future::join_all(all.into_iter().map(|each| each.lodging.stop())).await;
}

fn parked() -> MutexGuard<'static, Vec<Parked>> {
    PARKED.lock().unwrap_or_else(PoisonError::into_inner)
}
