//! What has gone wrong with the state file without failing a call.

use std::sync::Arc;

use parking_lot::Mutex;

/// The MCP server only logs them, so nothing takes them there.
const CAPACITY: usize = 16;

/// Its clones share the list.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    /// Logs a warning, and keeps it for a host that has no log of ours.
    pub fn add(&self, warning: String) {
        tracing::warn!("{warning}");
        let mut kept = self.0.lock();
        if kept.len() < CAPACITY && !kept.contains(&warning) {
            kept.push(warning);
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}
