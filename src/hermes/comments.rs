//! What the user has said during a turn, until it reaches the model.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Comments {
    queue: Mutex<VecDeque<String>>,
    added: Notify,
}

impl Comments {
    pub fn add(&self, comment: String) {
        self.queue.lock().push_back(comment);
        self.added.notify_one();
    }

    /// Returns comments that were taken and did not reach the model to the front of the queue.
    pub fn put_back(&self, comments: Vec<String>) {
        let mut queue = self.queue.lock();
        comments.into_iter().rev().for_each(|comment| queue.push_front(comment));
    }

    pub fn take_all(&self) -> Vec<String> {
        self.queue.lock().drain(..).collect()
    }

    /// Takes every comment, and puts them in front of `prompt`.
    pub fn before(&self, prompt: String) -> String {
        let mut parts = self.take_all();
        parts.push(prompt);
        parts.join("\n\n")
    }

    /// Waits for a comment, and takes it. Safe to cancel.
    pub async fn next(&self) -> String {
        loop {
            if let Some(comment) = self.queue.lock().pop_front() {
                return comment;
            }
            self.added.notified().await;
        }
    }
}
