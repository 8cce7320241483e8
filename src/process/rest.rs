//! Tells when a program has stopped working and is waiting for something.

use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::blocking::unblock;

const INTERVAL: Duration = Duration::from_millis(100);
/// The most processor time in one interval that still counts as waiting, in milliseconds.
const IDLE_TIME: u64 = 20;

/// Waits until the program with this id is idle, or gone.
pub async fn until_at_rest(id: u32) {
    let mut earlier = processor_time(id).await;
    while let Some(then) = earlier {
        tokio::time::sleep(INTERVAL).await;
        earlier = processor_time(id).await.filter(|now| now.saturating_sub(then) > IDLE_TIME);
    }
}

async fn processor_time(id: u32) -> Option<u64> {
    unblock(move || {
        let (mut system, id) = (System::new(), Pid::from_u32(id));
        let details = ProcessRefreshKind::nothing().without_tasks().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, details);
        Some(system.process(id)?.accumulated_cpu_time())
    })
    .await
}
