//! Processes that are started ahead of their prompt, which hides their start-up.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::oneshot;

use super::process::{Launcher, Process};

/// One for the next request, and one for a side job or a request that follows at once.
const PER_MODEL: usize = 2;

/// A claim on a process, which a task of its own looks after. Dropping it ends the process.
struct Spare {
    model: Option<String>,
    claim: oneshot::Sender<oneshot::Sender<Process>>,
}

pub struct Spares {
    launcher: Arc<Launcher>,
    /// Oldest first.
    waiting: Mutex<VecDeque<Spare>>,
}

impl Spares {
    pub fn new(launcher: Arc<Launcher>) -> Self {
        Self { launcher, waiting: Mutex::default() }
    }

    pub async fn take(&self, model: Option<&str>) -> Option<Process> {
        loop {
            let spare = {
                let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
                let oldest = waiting.iter().position(|spare| spare.model.as_deref() == model)?;
                waiting.remove(oldest)?
            };
            let (deliver, delivery) = oneshot::channel();
            // If the process has died or expired, nothing is delivered.
            let _ = spare.claim.send(deliver);
            if let Ok(process) = delivery.await {
                return Some(process);
            }
        }
    }

    pub fn replenish(&self, model: Option<&str>) {
        let limit = self.launcher.program.tuning.spare_limit;
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|spare| !spare.claim.is_closed());
        let ready = waiting.iter().filter(|spare| spare.model.as_deref() == model).count();
        waiting.extend((ready..PER_MODEL.min(limit)).map(|_| self.start(model)));
        let excess = waiting.len().saturating_sub(limit);
        waiting.drain(..excess);
    }

    fn start(&self, model: Option<&str>) -> Spare {
        let (claim, claimed) = oneshot::channel();
        let spare = Spare { model: model.map(String::from), claim };
        let (launcher, model) = (Arc::clone(&self.launcher), spare.model.clone());
        self.launcher.tasks.spawn(async move {
            // A process that cannot start is reported by the request that needs one.
            let Ok(mut process) = launcher.start(model.as_deref()) else { return };
            tokio::select! {
                biased;
                () = launcher.tasks.closing.cancelled() => {}
                () = tokio::time::sleep(launcher.program.tuning.spare_lifetime) => {}
                _ = process.ended() => {}
                claim = claimed => if let Ok(deliver) = claim {
                    let _ = deliver.send(process);
                },
            }
        });
        spare
    }
}
