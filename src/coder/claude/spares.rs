//! Processes that wait for a prompt, which hides their start-up.
//!
//! A new one can take any prompt for its model. One that has answered can take the next prompt of
//! the same conversation, which spares the processor a start too.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::process::{Launcher, Process};

/// New processes: one for the next request, and one for a side job or a request that follows at once.
const PER_MODEL: usize = 2;
/// Used processes, over all models. Many conversations never go on, and each process takes memory.
const USED_LIMIT: usize = 4;

/// Which prompts a process can take.
#[derive(Clone, PartialEq)]
pub struct Fit {
    pub model: Option<String>,
    /// A fingerprint of what the CLI has been told, or `None` for a new process.
    pub conversation: Option<u64>,
}

/// A claim on a process, which a task of its own looks after. Dropping it ends the process.
struct Spare {
    fit: Fit,
    claim: oneshot::Sender<oneshot::Sender<Process>>,
}

pub struct Spares {
    launcher: Arc<Launcher>,
    /// Oldest first.
    waiting: Mutex<Vec<Spare>>,
}

impl Fit {
    pub fn new_process(model: Option<&str>) -> Self {
        Self { model: model.map(String::from), conversation: None }
    }
}

impl Spares {
    pub fn new(launcher: Arc<Launcher>) -> Self {
        Self { launcher, waiting: Mutex::default() }
    }

    pub async fn take(&self, fit: &Fit) -> Option<Process> {
        loop {
            let spare = self.waiting().extract_if(.., |spare| spare.fit == *fit).next()?;
            let (deliver, delivery) = oneshot::channel();
            // If the process has died or expired, nothing is delivered.
            let _ = spare.claim.send(deliver);
            if let Ok(process) = delivery.await
                && process.has_its_files(&self.launcher.program)
            {
                return Some(process);
            }
        }
    }

    /// Starts new processes for `model`, unless enough of them wait.
    pub fn replenish(&self, model: Option<&str>) {
        let (fit, mut waiting) = (Fit::new_process(model), self.waiting());
        let ready = waiting.iter().filter(|spare| spare.fit == fit).count();
        for _ in ready..PER_MODEL.min(self.limit()) {
            let (launcher, model) = (Arc::clone(&self.launcher), fit.model.clone());
            // A process that cannot start is reported by the request that needs one.
            let start = async move { launcher.start(model.as_deref()).ok() };
            self.add(&mut waiting, fit.clone(), start);
        }
    }

    /// Keeps a process that has answered, if it comes to a clean end of its turn.
    pub fn keep(&self, mut process: Process, fit: Fit) {
        let finish = async move { process.finish_turn().await.then_some(process) };
        self.add(&mut self.waiting(), fit, finish);
    }

    fn add(
        &self,
        waiting: &mut Vec<Spare>,
        fit: Fit,
        ready: impl Future<Output = Option<Process>> + Send + 'static,
    ) {
        let (claim, claimed) = oneshot::channel::<oneshot::Sender<Process>>();
        let lifetime = self.launcher.program.tuning.spare_lifetime;
        let wait = async move {
            let mut process = ready.await?;
            tokio::select! {
                biased;
                () = tokio::time::sleep(lifetime) => None,
                _ = process.ended() => None,
                claim = claimed => claim.ok()?.send(process).ok(),
            }
        };
        let closing = self.launcher.tasks.closing.clone();
        self.launcher.tasks.spawn(async move {
            closing.run_until_cancelled(wait).await;
        });
        waiting.push(Spare { fit, claim });
        let fits: Vec<_> = waiting.iter().map(|spare| &spare.fit).collect();
        if let Some(place) = surplus(&fits, self.limit()) {
            waiting.remove(place);
        }
    }

    fn limit(&self) -> usize {
        self.launcher.program.tuning.spare_limit
    }

    /// Without those that have died or expired.
    fn waiting(&self) -> MutexGuard<'_, Vec<Spare>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|spare| !spare.claim.is_closed());
        waiting
    }
}

/// Which process must go, now that the last of `fits` has come. It is the oldest, but the new
/// processes of the model in use stay, since they serve any conversation.
fn surplus(fits: &[&Fit], limit: usize) -> Option<usize> {
    let is_used = |fit: &&Fit| fit.conversation.is_some();
    if fits.iter().copied().filter(is_used).count() > USED_LIMIT {
        return fits.iter().position(is_used);
    }
    let model = &fits.last()?.model;
    let oldest = fits.iter().position(|fit| is_used(fit) || fit.model != *model);
    (fits.len() > limit).then(|| oldest.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter stands for a model, and is a capital for a used process.
    #[test]
    fn a_model_that_is_out_of_use_leaves_room_for_a_conversation() {
        let fit = |letter: char| Fit {
            model: Some(letter.to_ascii_lowercase().into()),
            conversation: letter.is_uppercase().then_some(1),
        };
        let cases = [
            ("aabB", 4, None),
            ("aabbB", 4, Some(0)),
            ("aaAAA", 4, Some(2)),
            ("aA", 1, Some(1)),
            ("A", 0, Some(0)),
            ("bAAAAA", 9, Some(1)),
        ];
        for (letters, limit, expected) in cases {
            let fits: Vec<_> = letters.chars().map(fit).collect();
            assert_eq!(surplus(&fits.iter().collect::<Vec<_>>(), limit), expected, "{letters}");
        }
    }
}
