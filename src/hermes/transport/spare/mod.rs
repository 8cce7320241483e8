//! Starts Hermes in a spare: a Python that has done ahead of time what each start would do.
//!
//! A host keeps at most one, which serves one start. Whatever stands in the way of using it leads
//! to a cold start, and never to an error.

mod order;
mod python;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Setup;
use crate::process::{Launch, Running, SpawnError, until_at_rest};
use order::Order;
use python::Python;

/// How long a start has the processor to itself. A warm one is left alone only until it waits for
/// the model, while a cold one has pauses of its own.
const START_TIME: Duration = Duration::from_secs(4);
const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);

static SLOT: Mutex<Option<Slot>> = Mutex::new(None);

/// A spare that waits, or is yet to be made. Dropping the slot ends it.
struct Slot {
    /// The [`Python::digest`] that it is made for.
    digest: u64,
    spare: Arc<Mutex<Option<Running>>>,
    keeper: JoinHandle<Option<()>>,
    stop: DropGuard,
}

/// Does what `launch.spawn()` would, and sees to it that the next start finds a spare.
pub async fn start(launch: &Launch, setup: &Setup) -> Result<Running, SpawnError> {
    if let Some(python) = Python::of(setup)
        && let Some(order) = Order::of(launch, &python, &setup.target)
        && let Some(spare) = take_and_replace(python)
        && let Ok(running) = order.give_to(spare).await
    {
        tracing::debug!(pid = running.child.id(), "started in a spare");
        return Ok(running);
    }
    launch.spawn()
}

/// Ends the spare, and waits until it is gone.
pub async fn drain() {
    let slot = SLOT.lock().take();
    if let Some(Slot { keeper, stop, .. }) = slot {
        drop(stop);
        let _ = keeper.await;
    }
}

fn take_and_replace(python: Python) -> Option<Running> {
    let (mut slot, digest) = (SLOT.lock(), python.digest());
    let fitting = slot.as_ref().filter(|slot| slot.digest == digest && !slot.keeper.is_finished());
    let taken = match fitting {
        // One that is still being made is left for a later start.
        Some(fitting) => Some(fitting.spare.lock().take()?),
        None => None,
    };
    let starting = taken.as_ref().map(|spare| spare.child.id());
    let (spare, stop) = (Arc::default(), CancellationToken::new());
    let keeper = tokio::spawn(keep(python, starting, Arc::clone(&spare), stop.clone()));
    *slot = Some(Slot { digest, spare, keeper, stop: stop.drop_guard() });
    taken
}

/// Makes a spare once its predecessor is done `starting`, and ends it unless it is taken in time.
async fn keep(
    python: Python,
    starting: Option<u32>,
    place: Arc<Mutex<Option<Running>>>,
    stop: CancellationToken,
) -> Option<()> {
    let has_started = async {
        match starting {
            Some(id) => drop(timeout(START_TIME, until_at_rest(id)).await),
            None => sleep(START_TIME).await,
        }
    };
    stop.run_until_cancelled(has_started).await?;
    let spare = python.start_spare(&stop).await?;
    *place.lock() = Some(spare);
    stop.run_until_cancelled(sleep(IDLE_LIMIT)).await;
    let mut unused = place.lock().take()?;
    unused.child.stop().await;
    Some(())
}
