//! One try at one prompt: the Hermes that it runs in, the plan for it, and the turn itself.

use std::sync::Arc;

use super::agent::Agent;
use super::budget::Ledger;
use super::calls::HostCalls;
use super::chat_log::{Exchange, HermesSession};
use super::compaction::Compaction;
use super::handler::BridgeHandler;
use super::history::{History, Repair, Trace};
use super::plan::{self, Available, Needs, Plan};
use super::record::TurnRecord;
use super::transcript::RECAP_LIMIT;
use super::{Approvals, Options, Question, instructions, listing, shell};
use crate::hermes::install::remedy;
use crate::hermes::profile::{keys, project_instructions, session_index, store};
use crate::hermes::setup::companion;
use crate::hermes::transport::{self, Opened, Resume, Setup, Situation, Turn};
use crate::hermes::{Cause, Comments, Error, Event, Features, Prompt, Reply, Settings, Target};
use crate::process::Deadline;

pub const LOST: &str = "Hermes had lost the session; a new one was told the conversation so far";

/// The model that a conversation is using.
#[derive(Clone)]
pub struct Model {
    pub settings: Settings,
    /// How hard it should think.
    pub effort: Option<String>,
}

/// What Hermes seemed to have, and turned out not to.
#[derive(Default)]
pub struct FoundMissing {
    /// How it showed that the companion is not there.
    pub companion: Option<String>,
    pub transports: Vec<&'static str>,
}

pub struct Attempt<'a> {
    options: &'a Arc<Options>,
    pub target: Target,
    features: Features,
    pub plan: Plan,
    may_edit_anywhere: bool,
    instructions: String,
    effort: Option<String>,
}

/// What a turn works with, and which outlives the attempt.
pub struct Context<'a, 'host> {
    pub history: &'a mut History,
    pub comments: &'a Comments,
    pub compaction: &'a Compaction,
    pub ledger: &'a Ledger,
    pub calls: &'a mut HostCalls<'host>,
    pub record: &'a TurnRecord<'a>,
    pub deadline: &'a Deadline,
}

impl<'a> Attempt<'a> {
    /// Looks at Hermes as it is now, and chooses the transport for `prompt`.
    pub async fn plan(
        options: &'a Arc<Options>,
        model: Model,
        needs: Needs,
        missing: &FoundMissing,
        prompt: &Prompt,
        deadline: &Deadline,
    ) -> Result<Self, Error> {
        let Model { settings, effort } = model;
        let target = Target::resolve(settings, options.env.clone(), options.cwd.clone());
        let mut target = deadline.run(target).await??;
        if let Some(host_env) = &options.host_env {
            target.host_env = host_env.clone();
        }
        let features = target.install.features(&target.env, deadline).await?;
        let without_companion = match &missing.companion {
            Some(reason) => Some(reason.clone()),
            None => companion::prepare(&target).await.err(),
        };

        let has_companion = without_companion.is_none();
        let situation = Situation { target: &target, features, has_companion, prompt };
        let kinds = transport::ALL.iter().filter(|kind| !missing.transports.contains(&kind.name));
        let offered = kinds.filter_map(|kind| Some((kind.name, (kind.offers)(&situation)?)));
        let available = Available {
            transports: &offered.collect::<Vec<_>>(),
            without_companion: without_companion.as_deref(),
            bypasses_hooks: keys::bypasses_hooks(&target),
            add_extras: &|| remedy::add_extras(&target.install),
        };
        let mut plan = plan::choose(needs, &available, &target.settings)?;
        plan.warnings.extend(keys::remote_terminal(&target.config).map(|backend| {
            format!(
                "the profile's terminal back end is \"{backend}\", so commands and file tools do \
                 not work in the session's folder. Use a profile with `terminal.backend: local`"
            )
        }));
        plan.warnings.extend(target.config.problem.as_ref().map(|problem| {
            format!(
                "the profile's config.yaml cannot be read, so none of its keys may hold: {problem}"
            )
        }));
        // Hermes must not ask again about what the host's policy has allowed.
        let may_act = plan.rules_hold && !options.policy.read_only;
        target.settings.yolo |= may_act && options.has_hosts_verdict();
        let may_edit_anywhere = target.settings.yolo;
        // An approval answers only Hermes's question about a dangerous command.
        target.settings.yolo |= may_act && options.approvals == Approvals::Effects;
        let instructions = instructions::compose(options);
        Ok(Self { options, target, features, plan, may_edit_anywhere, instructions, effort })
    }

    /// Equal only where an agent that was made for one attempt would do for the other.
    pub fn fingerprint(&self) -> u64 {
        let (Options { tools, servers, policy, .. }, plan) = (&**self.options, &self.plan);
        let effort = self.effort.as_ref().filter(|_| !plan.companion_instructs());
        let route = (plan.transport, plan.companion, effort);
        let Options { approvals, budget, .. } = &**self.options;
        let policy = (policy, approvals, budget.is_set(), self.may_edit_anywhere);
        crate::digest::of(&(self.target.digest(), tools, servers, policy, route))
    }

    pub fn can_compact(&self) -> bool {
        (self.plan.companion_instructs() || self.plan.offers.compresses_between_turns)
            && self.target.config.get("compression.enabled") != false
    }

    pub fn lives_in_store(&self) -> bool {
        transport::lives_in_store(self.plan.transport)
    }

    /// The session of Hermes that this attempt can go on with.
    pub fn resumable<'h>(&self, history: &'h History) -> Option<&'h HermesSession> {
        history.session.as_ref().filter(|session| {
            let began_here = session.began_on.as_deref().is_none_or(|on| on == self.plan.transport);
            session.is_in(&self.target.home) && (began_here || self.plan.offers.resumes_any)
        })
    }

    /// Makes the repair that the history's session needs. No process may have that session open.
    pub async fn repair(&self, history: &mut History, repair: Repair) {
        let kind = transport::named(self.plan.transport);
        let id = match (repair, self.resumable(history), kind) {
            (Repair::Nothing, ..) => return,
            (Repair::Cut(cut), Some(session), Ok(kind)) => {
                (kind.end_at)(&self.target, &session.session_id, &cut).await
            }
            (Repair::Retell, Some(_), _) => {
                history.is_lost = true;
                None
            }
            _ => None,
        };
        history.note_cut(id).await;
    }

    pub async fn new_agent(&self, history: &History) -> Result<Agent, Error> {
        let Self { options, plan, .. } = self;
        let resume = self.resumable(history).map(|session| Resume {
            id: session.session_id.clone(),
            is_named: session.began_on.is_none(),
            instructions: session.instructions.clone(),
        });
        let setup = Setup {
            target: self.target.clone(),
            features: self.features,
            resume,
            tools: options.policy.tools(),
            lists_briefly: options.is_work(),
            is_restricted: Needs::of(options).rule.is_some(),
            may_edit_anywhere: self.may_edit_anywhere,
            instructions: self.transports_instructions().into(),
            effort: self.effort.clone().filter(|_| !plan.companion_instructs()),
            servers: options.servers.iter().map(Into::into).collect(),
            bridge: None,
            source: if options.is_unlisted { store::UNLISTED_SOURCE } else { store::SOURCE },
            title: options.title(),
        };
        Agent::new(plan, setup, options).await
    }

    /// Runs the turn. If it is cut short, nothing of it is left running.
    pub async fn run(
        &self,
        agent: &mut Agent,
        prompt: &Prompt,
        mut context: Context<'_, '_>,
    ) -> Result<Reply, Error> {
        let Context { record, deadline, .. } = context;
        let turn = deadline.run(self.turn(agent, prompt, &mut context));
        let outcome = tokio::select! {
            biased;
            error = record.refused() => Err(error),
            outcome = turn => outcome.map_err(Error::from),
        };
        if outcome.is_err() {
            agent.transport.cancel(&|event| record.add_transport_event(event)).await;
        }
        let configured = self.target.settings.model.as_deref().or(self.target.config.model());
        let outcome = record.conclude(outcome.and_then(|outcome| outcome), configured);
        let session = self.session_of_turn(agent, record, context.history).await;
        let mut exchange =
            Exchange { prompt: Some(prompt.text.clone()), outcome: record.take_tools() };
        let trace = match &outcome {
            Ok(reply) => {
                exchange.outcome.push(("assistant", reply.text.clone()));
                Trace::Answer(exchange)
            }
            Err(_) if record.has_acted() => Trace::Effects(exchange),
            Err(_) => Trace::Nothing,
        };
        context.history.note_turn(session, trace, self.lives_in_store()).await;
        outcome
    }

    /// The session in which the turn has run. A new one is filed and given its title.
    async fn session_of_turn(
        &self,
        agent: &mut Agent,
        record: &TurnRecord<'_>,
        history: &mut History,
    ) -> Option<HermesSession> {
        let earlier =
            self.resumable(history).filter(|_| agent.opened == Some(Opened::Resumed)).cloned();
        let Some(id) = record.session_id() else { return earlier };
        if earlier.is_none() {
            self.warn_of_lost_instructions(&id, record).await;
        }
        self.file_session(&id, history).await;
        let title = self.options.title().filter(|_| self.lives_in_store());
        if let Some(title) = title {
            self.target.store().name(&id, &title).await;
        }
        agent.opened = Some(Opened::Resumed);
        let mut session = earlier.unwrap_or_else(|| {
            HermesSession::new(&id, Some(self.plan.transport), &self.target.home)
        });
        // Hermes may have moved the conversation to a session of another id.
        if session.session_id != id {
            (session.session_id, session.point) = (id, None);
        }
        session.instructions = agent.transport.stored_instructions().or(session.instructions);
        Some(session)
    }

    async fn turn(
        &self,
        agent: &mut Agent,
        prompt: &Prompt,
        context: &mut Context<'_, '_>,
    ) -> Result<Reply, Error> {
        let Context { history, comments, compaction, ledger, calls, record, .. } = context;
        let mut prompt = prompt.clone();
        let opened = agent.open().await?;
        if opened == Opened::New {
            if let Some(id) = self.options.resume.as_ref().filter(|_| history.transcript.is_empty())
            {
                let words = format!("Session not found over {}: {id}", self.plan.transport);
                return Err(Error::failed(Cause::SessionLost, None, &words));
            }
            if std::mem::take(&mut history.is_lost) || self.resumable(history).is_some() {
                history.session = None;
                record.add_transport_event(Event::Warning(LOST.into()));
            }
        }
        if let Some(id) = agent.transport.session() {
            self.file_session(id, history).await;
            let mut session = HermesSession::new(id, Some(self.plan.transport), &self.target.home);
            session.instructions = agent.transport.stored_instructions();
            if let Some(known) = self.resumable(history).cloned() {
                (session.point, session.rows_id) = (known.point, known.rows_id);
            }
            if let Some(checkpoint) = history.checkpoint_before_prompt(session, opened) {
                let _ = record.host.ask(Question::Begin(checkpoint)).await;
            }
        }
        if self.plan.offers.compresses_between_turns && compaction.take() {
            agent.transport.compress(&|event| record.add_transport_event(event)).await?;
        }
        let first_prompt = history.transcript.first_prompt.as_ref().unwrap_or(&prompt.text);
        let also_listed = listing::named_in(first_prompt, self.options);
        let room = self.plan.offers.prompt_limit.unwrap_or(RECAP_LIMIT + prompt.text.len());
        prompt.text = history.transcript.recap(&prompt.text, opened, room);
        let Agent { transport, bridge, .. } = agent;
        let (instructions, emit) =
            (self.transports_instructions(), &|event| record.add_transport_event(event));
        let turn = transport.run(Turn { prompt: &prompt, instructions, comments, emit });
        let Some(bridge) = bridge else { return turn.await };
        let has_hosts_variables = self.options.is_work() || self.options.host_env.is_some();
        let shell_prelude = if has_hosts_variables {
            shell::restoring_variables(&self.target)
        } else {
            String::new()
        };
        let handler = BridgeHandler {
            options: self.options,
            settings: &self.target.settings,
            comments,
            hermes_home: &self.target.home.folder,
            record,
            compaction,
            ledger,
            is_without_tools: prompt.is_without_tools,
            may_edit_instructions: self.may_edit_anywhere,
            instructions: &self.instructions,
            effort: self.effort.as_deref().unwrap_or_default(),
            may_review: self.plan.may_review(self.options, &self.target.settings),
            also_listed: &also_listed,
            shell_prelude: &shell_prelude,
        };
        handler.serve_during(bridge, calls, turn).await
    }

    /// Adds a session to the index of ours, unless the conversation came with it.
    async fn file_session(&self, id: &str, history: &mut History) {
        if !self.options.is_unlisted && history.filed.replace(id.into()).as_deref() != Some(id) {
            let entry = session_index::Entry {
                id: id.into(),
                task_id: self.options.task_id.clone(),
                purpose: self.options.purpose().map(Into::into),
                cwd: self.target.folder(),
            };
            session_index::add(&self.target.home, entry).await;
        }
    }

    async fn warn_of_lost_instructions(&self, session: &str, record: &TurnRecord<'_>) {
        let Some(prompt) = self.target.store().system_prompt(session).await else { return };
        for warning in project_instructions::warnings(&prompt, self.target.cwd.as_deref()) {
            record.add_transport_event(Event::Warning(warning));
        }
    }

    /// The instructions, unless the companion brings them.
    fn transports_instructions(&self) -> &str {
        if self.plan.companion_instructs() { "" } else { &self.instructions }
    }
}
