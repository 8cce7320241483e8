//! Makes a second conversation that begins where the first one stands.

use std::sync::Arc;

use super::{Conversation, OPENING_LIMIT};
use crate::hermes::{Cause, Error, Prompt};
use crate::process::Deadline;
use crate::session::agent::Closing;
use crate::session::attempt::FoundMissing;
use crate::session::history::History;

impl Conversation {
    /// The fork has a copy of the Hermes session. Where there can be none, it is told the conversation.
    pub async fn fork(&mut self) -> Result<Self, Error> {
        // A `hermes chat` that has replied may still be writing to the store.
        self.closing.wait().await;
        let options = Arc::clone(&self.options);
        let mut fork = Self {
            options: Arc::clone(&options),
            model: self.model.clone(),
            fallback: self.fallback.clone(),
            missing: FoundMissing::default(),
            history: History::default(),
            warm: None,
            closing: Closing::default(),
            comments: Arc::default(),
            compaction: Arc::default(),
            ledger: Arc::clone(&self.ledger),
        };
        let deadline = Deadline::after(OPENING_LIMIT);
        let attempt = fork.plan(&options, &Prompt::default(), &deadline).await?;
        let (history, repair) = self.history.fork(attempt.lives_in_store()).await;
        fork.history = history;
        attempt.repair(&mut fork.history, repair).await;
        if let Some(copy) = &mut fork.history.session {
            // The copy is ours, even if the user has named the original.
            copy.began_on.get_or_insert_with(|| attempt.plan.transport.into());
        } else if let Some(id) = &options.resume {
            // Only Hermes knows what a resumed session held at first, so it cannot be retold.
            let words = format!("the session {id} could not be copied");
            return Err(Error::failed(Cause::SessionLost, None, &words));
        }
        if attempt.plan.offers.stays_open {
            fork.open_ahead(&attempt).await;
        }
        Ok(fork)
    }
}
