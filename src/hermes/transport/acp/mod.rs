//! The `acp` transport: one long-lived `hermes acp` for each session.

mod launch;
mod open;
pub(super) mod permission;
mod process;
pub mod protocol;
pub mod stream;
mod titles;
mod turn;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;

use super::chat::Chat;
use super::overlay::Overlay;
use super::{Offers, Opened, Resume, Setup, Situation, Tools, Transport, Turn};
use crate::digest;
use crate::hermes::profile::keys;
use crate::hermes::{EFFORT_WARNING, Error, Event, Prompt, Reply, Sink, with_instructions};
use launch::Prepared;
use process::Process;
use turn::{Agent, End};

/// A Hermes that is slower to answer a ping is busy, not gone.
const PING_WAIT: Duration = Duration::from_secs(1);
const GO_ON: &str = "You have more tool calls now. Go on with the work.";
const SUM_UP: &str = "You have used all the tool calls that this turn allows. Without calling any, \
    say what you have done and what is left.";

pub struct Acp {
    setup: Setup,
    /// From the start of [`Transport::open`] on.
    agent: Option<Agent>,
    overlay: Option<Overlay>,
    /// A digest of the instructions that the session has been given.
    instructions: Option<String>,
    has_effort: bool,
    /// The `chat` that sums up a turn which ran out of model calls.
    summary: Option<Box<Chat>>,
}

#[async_trait]
impl Transport for Acp {
    fn offers(situation: &Situation<'_>) -> Option<Offers> {
        let Situation { target, features, has_companion, .. } = *situation;
        let mut offers = Offers {
            stays_open: true,
            carries_prompt: true,
            takes_servers: features.mcp,
            // ACP's own builder would take the endpoint from the session, and the key afresh.
            resumes_any: has_companion,
            ..<_>::default()
        };
        if !has_companion {
            let (config, reads) = (&target.config, features.acp_reads_profile);
            let can_choose = reads && Overlay::is_possible(target, features);
            offers.ignored_keys = keys::ignored_by_acp(config, reads);
            offers.refused_keys = keys::refused_by_acp(config, reads, can_choose);
        }
        offers.ignored_keys.extend(keys::only_for_chat(&target.config));
        // On a Hermes with a gateway, `acp` would start that gateway with our environment.
        (features.acp && !features.gateway).then_some(offers)
    }

    fn new(setup: Setup) -> Self {
        Self {
            setup,
            agent: None,
            overlay: None,
            instructions: None,
            has_effort: true,
            summary: None,
        }
    }

    async fn open(&mut self) -> Result<Opened, Error> {
        let setup = &self.setup;
        let Prepared { launch, overlay, has_instructions, has_effort } = launch::prepare(setup)?;
        let overlay = self.overlay.insert(overlay);
        let agent = self.agent.insert(Agent::new(Process::start(launch, setup).await?));
        let (session, opened) = open::open(&mut agent.process, setup).await?;
        agent.session = Some(session);
        if setup.tools == Tools::All {
            // Hermes has read it by now, and commands are about to run.
            overlay.give_way();
        }
        self.has_effort = has_effort;
        self.instructions = match (opened, &setup.resume) {
            (Opened::Resumed, Some(resume)) => resume.instructions.clone(),
            _ => has_instructions
                .then(|| digest::stable(&launch::instructions(setup, &setup.instructions))),
        };
        Ok(opened)
    }

    fn session(&self) -> Option<&str> {
        self.agent.as_ref()?.session.as_deref()
    }

    async fn run(&mut self, mut turn: Turn<'_>) -> Result<Reply, Error> {
        if !self.has_effort {
            (turn.emit)(Event::Warning(EFFORT_WARNING.into()));
        }
        let mut prompt = self.with_new_instructions(&turn);
        let agent = self.agent.as_mut().ok_or(Error::Protocol("it was not opened".into()))?;
        let mut rounds_left = self.setup.target.settings.max_turns;
        loop {
            match agent.prompt(&self.setup, &prompt, rounds_left, &mut turn).await? {
                End::Replied(text) => return Ok(Reply { text, limit_reached: false }),
                End::Paused { rounds, .. } if rounds < rounds_left => {
                    rounds_left -= rounds;
                    prompt = Prompt::of_text(GO_ON);
                }
                End::Paused { summary, .. } => {
                    return Ok(Reply { text: summary, limit_reached: true });
                }
                End::OutOfRounds => {
                    agent.cancel(&self.setup, turn.emit).await;
                    return self.sum_up(turn).await;
                }
            }
        }
    }

    async fn cancel(&mut self, emit: Sink<'_>) {
        if let Some(summary) = &mut self.summary {
            summary.cancel(emit).await;
        }
        if let Some(agent) = &mut self.agent {
            agent.cancel(&self.setup, emit).await;
        }
    }

    fn is_reusable(&mut self) -> bool {
        let is_alive = |agent: &mut Agent| agent.process.child.wait().now_or_never().is_none();
        self.agent.as_mut().is_some_and(|agent| agent.is_idle() && is_alive(agent))
    }

    /// The system may not say yet that Hermes has died, but a request finds out.
    async fn responds(&mut self) -> bool {
        let Some(agent) = &mut self.agent else { return false };
        !matches!(tokio::time::timeout(PING_WAIT, agent.process.ping()).await, Ok(Err(_)))
    }

    fn stored_instructions(&self) -> Option<String> {
        self.instructions.clone().filter(|_| self.setup.companion().is_none())
    }

    async fn end_commands(&mut self) -> bool {
        let Some(agent) = &mut self.agent else { return false };
        agent.process.child.stop_descendants().await
    }

    async fn close(&mut self) {
        if let Some(summary) = &mut self.summary {
            summary.close().await;
        }
        if let Some(agent) = &mut self.agent {
            agent.process.child.stop().await;
        }
    }
}

impl Acp {
    /// The prompt, after the instructions if the session has not been given these.
    fn with_new_instructions(&mut self, turn: &Turn<'_>) -> Prompt {
        let instructions = launch::instructions(&self.setup, turn.instructions);
        let digest = digest::stable(&instructions);
        let mut prompt = turn.prompt.clone();
        if self.instructions.as_ref() != Some(&digest) && !instructions.is_empty() {
            prompt.text = with_instructions(&instructions, &prompt.text);
        }
        self.instructions = Some(digest);
        prompt
    }

    /// Only `chat` can take the tools away, as Hermes does for its own summary.
    async fn sum_up(&mut self, turn: Turn<'_>) -> Result<Reply, Error> {
        let id = self.agent.as_ref().and_then(|agent| agent.session.clone());
        let resume = id.map(|id| Resume { id, instructions: None });
        let setup = Setup {
            resume,
            tools: Tools::None,
            link: None,
            may_review: false,
            ..self.setup.clone()
        };
        let chat = self.summary.insert(Box::new(Chat::new(setup)));
        let reply = chat.run(Turn { prompt: &Prompt::of_text(SUM_UP), ..turn }).await?;
        Ok(Reply { limit_reached: true, ..reply })
    }
}
