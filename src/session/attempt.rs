//! One try at one prompt, on the transport that the plan names.

use std::path::Path;

use super::calls::Calls;
use super::conversation::Conversation;
use super::history::{RECAP_LIMIT, Thread};
use super::ledger::Ledger;
use super::plan::Plan;
use super::resident::{self, Lodging, Resident};
use super::serve::Server;
use super::{instructions, pool};
use crate::digest;
use crate::hermes::acp::{self, End, Permissions};
use crate::hermes::chat::{self, Tools};
use crate::hermes::{
    Cause, EFFORT_WARNING, Error, Event, Prompt, Reply, Target, Transport, with_instructions,
};

const GO_ON: &str = "You have more tool calls now. Go on with the work.";
const SUM_UP: &str = "You have used all the tool calls that this turn allows. Without calling any, \
    say what you have done and what is left.";
pub const LOST: &str = "Hermes had lost the session; a new one was told the conversation so far";

pub struct Attempt<'a> {
    pub server: Server<'a>,
    pub target: &'a Target,
    pub plan: Plan,
}

impl Attempt<'_> {
    pub async fn run(
        &self,
        conversation: &mut Conversation,
        calls: &mut Calls<'_>,
        prompt: &Prompt,
    ) -> Result<Reply, Error> {
        let outcome = match self.plan.transport {
            Transport::Chat => {
                let tools =
                    if self.server.options.policy.read_only { Tools::Reading } else { Tools::All };
                self.over_chat(conversation, calls, prompt, tools).await
            }
            Transport::Acp => Box::pin(self.over_acp(conversation, calls, prompt)).await,
        };
        self.ledger().close(outcome.is_err(), |_| true);
        outcome
    }

    async fn over_chat(
        &self,
        conversation: &mut Conversation,
        calls: &mut Calls<'_>,
        prompt: &Prompt,
        tools: Tools,
    ) -> Result<Reply, Error> {
        let Self { target, plan, server: Server { options, deadline, host, .. } } = *self;
        let thread = conversation.history.resumable(target, Transport::Chat).cloned();
        let resume = thread.as_ref().map(|thread| thread.session_id.as_str());
        // A resident would not know of this turn.
        drop((conversation.lodging.take(), resume.map(pool::take)));

        let mut prompt = prompt.clone();
        if thread.is_none() {
            prompt.text = conversation
                .history
                .recap(&prompt.text, chat::argument_limit(&target.install.program));
        }
        let bridge = match tools {
            Tools::None => None,
            Tools::All | Tools::Reading => resident::open_bridge(target, options, plan).await?,
        };
        let turn = chat::Turn {
            instructions: &instructions::compose(options, plan),
            tools,
            effort: conversation.effort.as_deref(),
            companion: resident::link(bridge.as_ref(), options, plan),
            ..chat::Turn::plain(target, &prompt, resume)
        };
        let emit = |event| self.ledger().hear_transport(event, bridge.as_ref());
        let run =
            self.server.during(bridge.as_ref(), calls, Box::pin(turn.run(&emit, deadline))).await;

        let mut facts = self.ledger().facts();
        if let Some(session_id) = facts.session_id.take() {
            let thread = thread.unwrap_or_else(|| Thread::new("", Transport::Chat, target));
            conversation.history.thread = Some(Thread { session_id, ..thread });
        }
        let mut run = run?;
        conversation.wind_down = std::mem::take(&mut run.wind_down);
        facts.has_acted |=
            run.is_unaccounted() && !bridge.is_some_and(|bridge| bridge.is_greeted());
        let reply = run.reply(facts.reply.take().as_deref())?;
        drop(facts);
        self.ledger().close(false, |_| true);
        host.emit(Event::Text(reply.text.clone()));
        Ok(reply)
    }

    async fn over_acp(
        &self,
        conversation: &mut Conversation,
        calls: &mut Calls<'_>,
        prompt: &Prompt,
    ) -> Result<Reply, Error> {
        let Self { target, plan, server: Server { options, deadline, .. } } = *self;
        let lodging = conversation.lodge(target, plan);
        let (fingerprint, was_idle) = (lodging.fingerprint, lodging.session().is_some());
        let mut resident = deadline.run(lodging.resident()).await??;
        if was_idle && resident.agent.is_gone().await {
            resident = deadline.run(conversation.lodge(target, plan).resident()).await??;
        }
        if let Some(id) = options
            .resume
            .as_ref()
            .filter(|_| conversation.history.is_empty() && !resident.agent.is_resumed)
        {
            return Err(Error::failed(
                Cause::SessionLost,
                None,
                &format!("Session not found over ACP: {id}"),
            ));
        }
        let mut prompt = self.introduce(conversation, &resident.agent, prompt);

        let mut rounds_left = target.settings.max_turns;
        let outcome = loop {
            match self.prompt(conversation, calls, &mut resident, &prompt, rounds_left).await {
                Ok(End::Replied(reply)) => break Ok(reply),
                Ok(End::Paused { rounds, .. }) if rounds < rounds_left => {
                    rounds_left -= rounds;
                    prompt = Prompt::of_text(GO_ON);
                }
                Ok(End::Paused { summary, .. }) => {
                    break Ok(Reply { text: summary, limit_reached: true });
                }
                Ok(End::OutOfRounds) => {
                    // Only `chat` can take the tools away, as Hermes does for its own summary.
                    let summary = self
                        .over_chat(conversation, calls, &Prompt::of_text(SUM_UP), Tools::None)
                        .await;
                    break summary.map(|reply| Reply { limit_reached: true, ..reply });
                }
                Err(error) => break Err(error),
            }
        };
        if resident.agent.is_sound() {
            conversation.lodging = Some(Lodging::of(resident, fingerprint));
        } else {
            resident.agent.stop().await;
        }
        outcome
    }

    /// Notes the agent's session, and puts before the prompt what that session has not been told.
    fn introduce(
        &self,
        conversation: &mut Conversation,
        agent: &acp::Agent,
        prompt: &Prompt,
    ) -> Prompt {
        let Self { target, plan, server: Server { options, host, .. } } = *self;
        let instructions = instructions::compose(options, plan);
        let digest = Some(digest::stable(&instructions));
        let known = conversation.history.resumable(target, Transport::Acp).cloned();
        let mut prompt = prompt.clone();
        let is_told = match known {
            Some(thread) if thread.session_id == agent.session() => thread.instructions == digest,
            lost => {
                if lost.is_some() {
                    host.emit(Event::Warning(LOST.into()));
                }
                prompt.text =
                    conversation.history.recap(&prompt.text, RECAP_LIMIT + prompt.text.len());
                agent.is_instructed
            }
        };
        if !is_told && !instructions.is_empty() {
            prompt.text = with_instructions(&instructions, &prompt.text);
        }
        if conversation.effort.is_some() {
            host.emit(Event::Warning(EFFORT_WARNING.into()));
        }
        conversation.history.thread = Some(Thread {
            instructions: digest,
            ..Thread::new(agent.session(), Transport::Acp, target)
        });
        host.emit(Event::Session(agent.session().into()));
        prompt
    }

    async fn prompt(
        &self,
        conversation: &mut Conversation,
        calls: &mut Calls<'_>,
        Resident { agent, bridge }: &mut Resident,
        prompt: &Prompt,
        max_rounds: u64,
    ) -> Result<End, Error> {
        let Self { target, server: Server { options, deadline, .. }, .. } = *self;
        let turn = acp::Turn {
            prompt,
            max_rounds,
            permissions: Permissions {
                read_only: options.policy.read_only,
                yolo: target.settings.yolo,
                cwd: &std::path::absolute(target.cwd.as_deref().unwrap_or(Path::new(".")))
                    .unwrap_or_default(),
                is_approved: &|command| {
                    self.ledger().facts().approved.iter().any(|approved| approved == command)
                },
            },
            steering: &mut conversation.steering,
            store: &target.store(),
            emit: &|event| self.ledger().hear_transport(event, bridge.as_ref()),
        };
        self.server.during(bridge.as_ref(), calls, agent.prompt(turn, deadline)).await
    }

    fn ledger(&self) -> &Ledger<'_> {
        self.server.ledger
    }
}
