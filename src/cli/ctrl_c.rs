//! Lets Ctrl-C stop one piece of work instead of the whole command.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Its clones share the claim.
#[derive(Clone, Default)]
pub struct CtrlC(Arc<Mutex<Option<CancellationToken>>>);

impl CtrlC {
    /// Has the next press cancel `work`. One after that is the command's end again.
    pub fn claim(&self, work: CancellationToken) {
        *self.0.lock() = Some(work);
    }

    /// Whether it has stopped any work.
    pub fn press(&self) -> bool {
        let work = self.0.lock().take();
        work.filter(|work| !work.is_cancelled()).inspect(CancellationToken::cancel).is_some()
    }
}
