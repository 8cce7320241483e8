//! A view of a running job.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::job::Job;

/// The job runs on without it.
#[derive(Clone)]
pub struct Handle {
    job: watch::Receiver<Job>,
    cancel: CancellationToken,
}

impl Handle {
    pub fn new(job: watch::Receiver<Job>, cancel: CancellationToken) -> Self {
        Self { job, cancel }
    }

    pub fn current(&self) -> Job {
        self.job.borrow().clone()
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub async fn finished(&self) -> Job {
        let is_abandoned = self.job.clone().wait_for(|job| !job.is_running()).await.is_err();
        let mut job = self.current();
        if is_abandoned {
            job.interrupt();
        }
        job
    }
}
