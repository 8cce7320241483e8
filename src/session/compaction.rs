//! The host's request that Hermes compress the conversation. It is made beside a running turn, and
//! the companion picks it up when Hermes next considers compressing. In a gateway, the next turn does.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::hermes::Error;

#[derive(Default)]
pub struct Compaction {
    is_possible: AtomicBool,
    is_requested: AtomicBool,
}

impl Compaction {
    /// Notes whether the session's turns, as last planned, would pick a request up.
    pub fn set_possible(&self, is_possible: bool) {
        self.is_possible.store(is_possible, Relaxed);
    }

    pub fn request(&self) -> Result<(), Error> {
        if !self.is_possible.load(Relaxed) {
            return Err(Error::unavailable(
                "this Hermes cannot be asked to compress the conversation",
                "turn `compression.enabled` on, and see `fusion-hermes doctor`",
            ));
        }
        self.is_requested.store(true, Relaxed);
        Ok(())
    }

    /// Whether there was a request. It counts once.
    pub fn take(&self) -> bool {
        self.is_requested.swap(false, Relaxed)
    }
}
