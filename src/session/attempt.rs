//! One try at one prompt: the Hermes that it runs in, the plan for it, and the turn itself.

use tokio::sync::mpsc::UnboundedReceiver;

use super::agent::Agent;
use super::calls::HostCalls;
use super::chat_log::HermesSession;
use super::compaction::Compaction;
use super::handler::BridgeHandler;
use super::history::{History, RECAP_LIMIT};
use super::plan::{self, Means, Needs, Plan};
use super::record::TurnRecord;
use super::{Options, Question, instructions};
use crate::blocking::unblock;
use crate::bridge::Progress;
use crate::hermes::install::remedy;
use crate::hermes::profile::{keys, project_instructions, session_index, store};
use crate::hermes::transport::{self, Opened, Resume, Setup, Situation, Turn};
use crate::hermes::{Cause, Error, Event, Features, Prompt, Reply, Settings, Target, companion};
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
pub struct Lacks {
    /// How it showed that the companion is not there.
    pub companion: Option<String>,
    pub transports: Vec<&'static str>,
}

pub struct Attempt<'a> {
    options: &'a Options,
    pub target: Target,
    features: Features,
    pub plan: Plan,
    instructions: String,
    effort: Option<String>,
    /// Whether the user's own setting lets Hermes do whatever it asks about.
    is_users_yolo: bool,
}

/// What a turn works with, and which outlives the attempt.
pub struct Context<'a, 'host> {
    pub history: &'a mut History,
    pub steering: &'a mut UnboundedReceiver<String>,
    pub compaction: &'a Compaction,
    pub calls: &'a mut HostCalls<'host>,
    pub record: &'a TurnRecord<'a>,
    pub deadline: &'a Deadline,
}

impl<'a> Attempt<'a> {
    /// Looks at Hermes as it is now, and chooses the transport for `prompt`.
    pub async fn plan(
        options: &'a Options,
        model: Model,
        needs: Needs,
        lacks: &Lacks,
        prompt: &Prompt,
        deadline: &Deadline,
    ) -> Result<Self, Error> {
        let Model { mut settings, effort } = model;
        let is_users_yolo = settings.yolo;
        // Hermes must not ask again about what the host's policy has allowed.
        settings.yolo |= options.has_hosts_verdict() && !needs.read_only;
        let target = Target::resolve(settings, options.env.clone(), options.cwd.clone());
        let mut target = deadline.run(target).await??;
        if let Some(host_env) = &options.host_env {
            target.host_env = host_env.clone();
        }
        let features = target.install.features(&target.env, deadline).await?;
        let has_companion = lacks.companion.is_none() && is_companion_ready(&target).await;

        let system_prompt = &options.system_prompt;
        let situation =
            Situation { target: &target, features, has_companion, prompt, system_prompt };
        let kinds = transport::ALL.iter().filter(|kind| !lacks.transports.contains(&kind.name));
        let offered = kinds.filter_map(|kind| Some((kind.name, (kind.offers)(&situation)?)));
        let means = Means {
            transports: &offered.collect::<Vec<_>>(),
            companion: has_companion,
            companion_failure: lacks.companion.as_deref(),
            bypasses_hooks: keys::bypasses_hooks(&target),
            add_extras: &|| remedy::add_extras(&target.install),
        };
        let mut plan = plan::choose(needs, &means, &target.settings)?;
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
        let instructions = instructions::compose(options, plan.companion_instructs());
        Ok(Self { options, target, features, plan, instructions, effort, is_users_yolo })
    }

    /// Equal only where an agent that was made for one attempt would do for the other.
    pub fn fingerprint(&self) -> u64 {
        let (Options { tools, servers, policy, .. }, plan) = (self.options, &self.plan);
        let effort = self.effort.as_ref().filter(|_| !plan.companion_instructs());
        let route = (plan.transport, plan.companion, effort, self.is_users_yolo);
        let route = (route, self.may_review());
        crate::digest::of(&(self.target.digest(), tools, servers, policy, route))
    }

    pub fn can_compact(&self) -> bool {
        self.plan.companion_instructs() && self.target.config.get("compression.enabled") != false
    }

    /// The session of Hermes that this attempt can go on with.
    pub fn resumable<'h>(&self, history: &'h History) -> Option<&'h HermesSession> {
        history.session.as_ref().filter(|session| {
            let began_here = session.began_on.as_deref().is_none_or(|on| on == self.plan.transport);
            session.is_in(&self.target.home) && (began_here || self.plan.offers.resumes_any)
        })
    }

    pub async fn new_agent(&self, history: &History) -> Result<Agent, Error> {
        let Self { options, plan, .. } = self;
        let resume = self.resumable(history).map(|session| Resume {
            id: session.session_id.clone(),
            instructions: session.instructions.clone(),
        });
        let needs = Needs::of(options);
        let setup = Setup {
            target: self.target.clone(),
            features: self.features,
            resume,
            tools: options.policy.tools(),
            // With the companion, the policy has judged each edit before Hermes asks.
            may_edit_anywhere: self.is_users_yolo || self.target.settings.yolo && plan.companion,
            is_restricted: needs.rule().is_some(),
            instructions: self.transports_instructions().into(),
            effort: self.effort.clone().filter(|_| !plan.companion_instructs()),
            servers: options.servers.iter().map(Into::into).collect(),
            link: None,
            source: store::SOURCE,
            title: options.title(),
            may_review: self.may_review(),
            may_start_warm: self.target.settings.cold_start != Some(true),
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
            agent.transport.cancel(&|event| record.add_transports(event)).await;
        }
        if let Some(session_id) = record.session_id() {
            let earlier =
                self.resumable(context.history).filter(|_| agent.opened == Some(Opened::Resumed));
            let mut session = earlier.cloned().unwrap_or_else(|| {
                HermesSession::new(&session_id, Some(self.plan.transport), &self.target.home)
            });
            if earlier.is_none() {
                self.warn_of_lost_instructions(&session_id, record).await;
            }
            self.file_session(&session_id, context.history).await;
            if let Some(title) =
                self.options.title().filter(|_| transport::lives_in_store(self.plan.transport))
            {
                self.target.store().name(&session_id, &title).await;
            }
            session.session_id = session_id;
            session.instructions = agent.transport.stored_instructions().or(session.instructions);
            context.history.move_to(session);
            agent.opened = Some(Opened::Resumed);
        }
        let progress =
            agent.link.as_ref().map_or(Progress::Absent, |link| link.bridge().progress());
        let configured = self.target.settings.model.as_deref().or(self.target.config.model());
        record.conclude(outcome.and_then(|outcome| outcome), progress, configured)
    }

    async fn turn(
        &self,
        agent: &mut Agent,
        prompt: &Prompt,
        context: &mut Context<'_, '_>,
    ) -> Result<Reply, Error> {
        let Context { history, steering, compaction, calls, record, .. } = context;
        let mut prompt = prompt.clone();
        let opened = agent.open().await?;
        if opened == Opened::New {
            if let Some(id) = self.options.resume.as_ref().filter(|_| history.is_empty()) {
                let words = format!("Session not found over {}: {id}", self.plan.transport);
                return Err(Error::failed(Cause::SessionLost, None, &words));
            }
            if self.resumable(history).is_some() {
                record.add_transports(Event::Warning(LOST.into()));
            }
        }
        if let Some(id) = agent.transport.session() {
            self.file_session(id, history).await;
            let mut session = HermesSession::new(id, Some(self.plan.transport), &self.target.home);
            session.instructions = agent.transport.stored_instructions();
            if let Some(checkpoint) = history.checkpoint_before_prompt(session, opened).await {
                let _ = record.host.ask(Question::Begin(checkpoint)).await;
            }
        }
        let room = self.plan.offers.prompt_limit.unwrap_or(RECAP_LIMIT + prompt.text.len());
        prompt.text = history.recap(&prompt.text, opened, room);
        let Agent { transport, link, .. } = agent;
        let (instructions, emit) =
            (self.transports_instructions(), &|event| record.add_transports(event));
        let turn = transport.run(Turn { prompt: &prompt, instructions, steering, emit });
        let Some(link) = link else { return turn.await };
        let handler = BridgeHandler {
            options: self.options,
            record,
            compaction,
            instructions: &self.instructions,
            effort: self.effort.as_deref().unwrap_or_default(),
            may_review: self.may_review(),
        };
        handler.serve_during(link.bridge(), calls, turn).await
    }

    /// A review needs a process that outlasts the turn. After `dispose` that is a chat's, which is
    /// parked, or one whose companion tells us when the review has ended.
    fn may_review(&self) -> bool {
        let is_parked = self.options.log.is_some() && !self.options.is_work();
        self.options.learns(&self.target.settings)
            && self.plan.offers.stays_open
            && (self.plan.companion || is_parked || self.options.is_interactive)
    }

    /// Adds a session to the index of ours, unless the conversation came with it.
    async fn file_session(&self, id: &str, history: &mut History) {
        if history.filed.replace(id.into()).as_deref() != Some(id) {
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
            record.add_transports(Event::Warning(warning));
        }
    }

    /// The instructions, unless the companion brings them.
    fn transports_instructions(&self) -> &str {
        if self.plan.companion_instructs() { "" } else { &self.instructions }
    }
}

/// Whether the companion is set up. The files of another release are replaced first, since they
/// would not speak this one's protocol.
async fn is_companion_ready(target: &Target) -> bool {
    let home = target.home.clone();
    companion::is_enabled(target) && unblock(move || companion::refresh(&home)).await.is_ok()
}
