//! Background work that a model waits for when it closes.

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use crate::process::Child;

#[derive(Clone, Default)]
pub struct Tasks {
    pub tracker: TaskTracker,
    /// Cancelled when the model begins to close.
    pub closing: CancellationToken,
}

impl Tasks {
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(work.in_current_span().with_current_subscriber());
    }

    /// Ends a process and then removes its folder, without making an answer wait for that.
    pub fn stop(&self, mut child: Child, folder: Option<TempDir>) {
        // While the host's runtime shuts down there is none, and dropping the child ends it.
        if tokio::runtime::Handle::try_current().is_ok() {
            self.tracker.spawn(async move {
                child.stop().await;
                drop(folder);
            });
        }
    }
}
