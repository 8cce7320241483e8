//! The `chat` transport: one `hermes chat -q` for each turn.

mod args;
mod command;
pub mod events;
mod run;
#[cfg(test)]
mod tests;
mod trial;
pub mod verdict;

use async_trait::async_trait;

pub use args::arguments;
pub(crate) use args::{argument_limit, fits_an_argument};

use super::overlay::Overlay;
use super::{Offers, Opened, Setup, Situation, Transport, Turn, companion};
use crate::hermes::profile::keys;
use crate::hermes::{Error, Reply, Sink};
use command::Command;
use run::Run;

pub struct Chat {
    setup: Setup,
    /// The turn's process. It may have replied, and still be shutting down.
    run: Option<Run>,
}

#[async_trait]
impl Transport for Chat {
    fn offers(situation: &Situation<'_>) -> Option<Offers> {
        let Situation { target, features, prompt, .. } = *situation;
        let moving_key = keys::moving_the_work(&target.config, features).into_iter().next();
        // On a Hermes with a gateway, `chat` would start that gateway with our environment.
        (!features.gateway).then(|| Offers {
            resumes_any: true,
            carries_prompt: prompt.images.is_empty()
                && fits_an_argument(&prompt.text, &target.install.program),
            prompt_limit: Some(argument_limit(&target.install.program)),
            refused_key: moving_key.filter(|_| !Overlay::is_possible(target, features)),
            ..Offers::default()
        })
    }

    fn new(setup: Setup) -> Self {
        Self { setup, run: None }
    }

    async fn open(&mut self) -> Result<Opened, Error> {
        if let Some(bridge) = &self.setup.bridge
            && (self.setup.is_restricted || bridge.has_tools())
        {
            trial::prove_turns_stay(&self.setup, bridge).await?;
        }
        Ok(if self.setup.resume.is_some() { Opened::Resumed } else { Opened::New })
    }

    async fn run(&mut self, turn: Turn<'_>) -> Result<Reply, Error> {
        let command = Command::for_turn(&self.setup, &turn).await?;
        let run = self.run.insert(Run::start(command, &self.setup).await?);
        let outcome = if self.setup.features.stream_json {
            run.follow_events(turn.emit).await
        } else {
            run.follow_text(turn.emit).await
        };
        match &self.setup.bridge {
            Some(bridge) => outcome.map_err(|error| companion::explain(error, bridge)),
            None => outcome,
        }
    }

    async fn cancel(&mut self, emit: Sink<'_>) {
        if let Some(run) = self.run.take() {
            run.stop(emit).await;
        }
    }

    async fn close(&mut self) {
        if let Some(run) = self.run.take() {
            run.wait_for_exit().await;
        }
    }
}
