//! What a session keeps between turns, and the course of one prompt: its attempts, the recovery
//! between them, and its follow-ups.

mod fork;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::agent::{Agent, Closing, WarmAgent};
use super::attempt::{Attempt, Context, FoundMissing, LOST, Model};
use super::budget::Ledger;
use super::calls::HostCalls;
use super::chat_log::HermesSession;
use super::compaction::Compaction;
use super::history::{History, Repair};
use super::host::FallbackUsed;
use super::limits::Limits;
use super::plan::Needs;
use super::record::TurnRecord;
use super::recovery::{self, AfterFailure, Fallback, Missing, Next};
use super::{Host, Options, Question, pool};
use crate::hermes::{
    Cause, Comments, Error, Event, PROMPT_LIMIT, Prompt, Reply, Settings, find_home,
};
use crate::process::Deadline;

/// How long opening may spend on asking Hermes what it can do. It cannot be cancelled.
const OPENING_LIMIT: Duration = Duration::from_secs(10);
const GO_ON: &str = "The model call failed in the middle of your work. The tool calls above have \
    run: do not repeat them. Go on from there.";

pub struct Conversation {
    pub options: Arc<Options>,
    model: Model,
    /// The model to switch to after a provider's failure. `None` once it has taken over.
    fallback: Option<Model>,
    missing: FoundMissing,
    pub history: History,
    pub warm: Option<WarmAgent>,
    pub closing: Closing,
    pub comments: Arc<Comments>,
    pub compaction: Arc<Compaction>,
    pub ledger: Arc<Ledger>,
}

/// A failed attempt.
struct Failure {
    error: Error,
    has_acted: bool,
    /// The transport, and whether it was to have the companion. `None` if nothing was planned.
    route: Option<(&'static str, bool)>,
}

impl Conversation {
    /// Takes up the host's log, and starts Hermes while the host is still writing its prompt.
    pub async fn open(
        settings: Settings,
        fallback: Option<Settings>,
        mut options: Options,
    ) -> Result<Self, Error> {
        let mut history = match options.log.as_mut().map(std::mem::take) {
            Some(log) => History::from_log(log).await,
            None => History::default(),
        };
        if let Some(id) = &options.resume {
            let home = find_home(&settings, &mut options.env.clone()).await;
            history.session = home.ok().map(|home| HermesSession::new(id, None, &home));
            history.filed = Some(id.clone());
        }
        let effort = options.model.effort.clone();
        let fallback = fallback.map(|settings| Model {
            settings,
            effort: options.fallback.effort.clone().or(effort.clone()),
        });
        let options = Arc::new(options);
        let mut conversation = Self {
            options: Arc::clone(&options),
            model: Model { settings, effort },
            fallback,
            missing: FoundMissing::default(),
            history,
            warm: None,
            closing: Closing::default(),
            comments: Arc::default(),
            compaction: Arc::default(),
            ledger: Arc::new(Ledger::new(options.budget)),
        };
        let deadline = Deadline::after(OPENING_LIMIT);
        match conversation.plan(&options, &Prompt::default(), &deadline).await {
            Ok(attempt) if attempt.plan.offers.stays_open => {
                conversation.open_ahead(&attempt).await;
            }
            Err(error @ Error::Unenforceable { .. }) => return Err(error),
            _ => {}
        }
        Ok(conversation)
    }

    /// Runs a prompt, and then whatever reached the host too late for the model to see.
    pub async fn answer(
        &mut self,
        mut prompt: Prompt,
        host: &dyn Host,
        deadline: &Deadline,
    ) -> Result<Reply, Error> {
        if prompt.is_empty() {
            return Err(Error::EmptyPrompt);
        }
        if prompt.bytes() > PROMPT_LIMIT {
            return Err(Error::PromptTooLarge);
        }
        self.ledger.admit(None)?;
        prompt.text = self.comments.before(prompt.text);

        let mut calls = HostCalls::new(host);
        loop {
            let reply = self.deliver(&prompt, host, &mut calls, deadline).await?;
            tracing::info!(bytes = reply.text.len(), reply.limit_reached, "Hermes replied");
            if reply.limit_reached {
                Limits::of(&self.options).report_turns(self.model.settings.max_turns, host);
                return Ok(reply);
            }
            let mut news = Vec::from_iter(deadline.run(calls.undelivered()).await?);
            news.extend(self.comments.take_all());
            if news.is_empty() {
                return Ok(reply);
            }
            prompt = Prompt::of_text(news.join("\n\n"));
            let checkpoint = self.history.checkpoint();
            let follow_up =
                Question::FollowUp { reply: reply.text, checkpoint, prompt: prompt.text.clone() };
            let _ = host.ask(follow_up).await;
            host.emit(Event::Text("\n\n".into()));
        }
    }

    /// Tries a prompt until it has a reply, or [`recovery::next`] gives up.
    async fn deliver(
        &mut self,
        prompt: &Prompt,
        host: &dyn Host,
        calls: &mut HostCalls<'_>,
        deadline: &Deadline,
    ) -> Result<Reply, Error> {
        let (mut prompt, mut has_acted) = (Cow::Borrowed(prompt), false);
        // The primary model, its session and its error, while the fallback is being tried.
        let mut primary: Option<(Model, Option<HermesSession>, Error)> = None;
        loop {
            let failure = match self.attempt(&prompt, host, calls, deadline).await {
                Ok(reply) => {
                    if let Some((.., error)) = primary {
                        let used = FallbackUsed::new(&self.model.settings, &error);
                        let _ = host.ask(Question::FellBack(used)).await;
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let Failure { error, route, .. } = failure;
            tracing::warn!(code = error.code(), %error, "an attempt failed");
            has_acted |= failure.has_acted;
            let used_companion = route.is_some_and(|(_, companion)| companion);
            match recovery::next(error.cause(), self.situation(has_acted, used_companion)) {
                Next::Retry(Missing::Companion) => self.missing.companion = Some(error.to_string()),
                Next::Retry(Missing::Transport) => match route {
                    Some((transport, _)) => self.missing.transports.push(transport),
                    None => return Err(error),
                },
                Next::Retell => {
                    self.history.session = None;
                    host.emit(Event::Warning(LOST.into()));
                }
                next @ (Next::FallBack | Next::GoOn) => {
                    let Some(fallback) = self.fallback.take() else { return Err(error) };
                    let model = std::mem::replace(&mut self.model, fallback);
                    primary = Some((model, self.history.session.clone(), error));
                    if next == Next::GoOn {
                        prompt = Cow::Owned(Prompt::of_text(GO_ON));
                    }
                }
                Next::GiveUp => {
                    let error = self.in_terms_of_rules(error);
                    let Some((model, session, first)) = primary else { return Err(error) };
                    self.return_to(model, session);
                    // Fusion decides by the first error's words whether to wait and try again.
                    let is_own_fault = error.cause().is_some()
                        || matches!(
                            error,
                            Error::BadProfile { .. } | Error::Protocol(_) | Error::Gateway(_)
                        );
                    if !is_own_fault {
                        return Err(error);
                    }
                    host.emit(Event::Warning(format!("the fallback failed too: {error}")));
                    return Err(first);
                }
            }
        }
    }

    async fn attempt(
        &mut self,
        prompt: &Prompt,
        host: &dyn Host,
        calls: &mut HostCalls<'_>,
        deadline: &Deadline,
    ) -> Result<Reply, Failure> {
        let unplanned = |error| Failure { error, has_acted: false, route: None };
        let options = Arc::clone(&self.options);
        let attempt = self.plan(&options, prompt, deadline).await.map_err(unplanned)?;
        let (transport, companion) = (attempt.plan.transport, attempt.plan.companion);
        tracing::info!(
            transport,
            companion,
            profile = attempt.target.home.profile,
            "a turn begins"
        );
        for warning in &attempt.plan.warnings {
            host.emit(Event::Warning(warning.clone()));
        }

        let mut agent = self.agent_for(&attempt, deadline).await.map_err(unplanned)?;
        let record = &TurnRecord::new(host, &options, companion);
        let Self { history, comments, compaction, ledger, .. } = self;
        let context = Context { history, comments, compaction, ledger, calls, record, deadline };
        let outcome = Box::pin(attempt.run(&mut agent, prompt, context)).await;
        // A process remembers a prompt that has failed, and Hermes's store may lack what it remembers.
        let is_kept = outcome.is_ok() || record.has_acted();
        if is_kept && self.history.session.is_some() && agent.transport.is_reusable() {
            let session = self.history.session.clone();
            self.warm = Some(WarmAgent::idle(agent, attempt.fingerprint(), session));
        } else {
            self.closing.add(agent.close());
        }
        if !is_kept {
            // The next prompt may come from another host, which could not tell whose this one was.
            self.closing.wait().await;
            self.repair_session(&attempt).await;
        }
        let route = Some((transport, companion));
        outcome.map_err(|error| Failure { error, has_acted: record.has_acted(), route })
    }

    async fn plan<'a>(
        &self,
        options: &'a Arc<Options>,
        prompt: &Prompt,
        deadline: &Deadline,
    ) -> Result<Attempt<'a>, Error> {
        let learns = options.learns(&self.model.settings);
        let mut needs = Needs::of(options);
        needs.rule = needs.rule.or(prompt.is_without_tools.then_some("a turn without tools"));
        // A conversation stays in the process that it has, and a review needs one that stays.
        needs.prefers_open |= self.warm.is_some() || learns;
        let attempt =
            Attempt::plan(options, self.model.clone(), needs, &self.missing, prompt, deadline)
                .await?;
        self.compaction.set_possible(attempt.can_compact());
        Ok(attempt)
    }

    async fn open_ahead(&mut self, attempt: &Attempt<'_>) {
        self.repair_session(attempt).await;
        self.warm = self.take_warm(attempt);
        if self.warm.is_none()
            && let Ok(agent) = attempt.new_agent(&self.history).await
        {
            let session = attempt.resumable(&self.history).cloned();
            self.warm = Some(WarmAgent::opening(agent, attempt.fingerprint(), session));
        }
    }

    /// A warm agent if one fits and still answers, or else a new one.
    async fn agent_for(
        &mut self,
        attempt: &Attempt<'_>,
        deadline: &Deadline,
    ) -> Result<Agent, Error> {
        self.repair_session(attempt).await;
        let warm = self.take_warm(attempt);
        // Two processes must not have one session open.
        deadline.run(self.closing.wait()).await?;
        if let Some(warm) = warm
            && let Some(agent) = warm.ready(deadline).await
        {
            return Ok(agent);
        }
        attempt.new_agent(&self.history).await
    }

    /// Brings Hermes's session back to where the conversation stands.
    async fn repair_session(&mut self, attempt: &Attempt<'_>) {
        let repair = self.history.needed_repair(attempt.lives_in_store()).await;
        if !matches!(repair, Repair::Nothing) {
            if let Some(warm) = self.take_any_warm() {
                self.closing.add(warm.close());
            }
            self.closing.wait().await;
            attempt.repair(&mut self.history, repair).await;
        }
    }

    fn take_any_warm(&mut self) -> Option<WarmAgent> {
        let parked = || pool::take(&self.history.session.as_ref()?.session_id);
        self.warm.take().or_else(parked)
    }

    /// The conversation's own agent or a parked one, if it fits. One that was made for other
    /// settings, or has missed a turn that ran elsewhere, is closed.
    fn take_warm(&mut self, attempt: &Attempt<'_>) -> Option<WarmAgent> {
        let (warm, session) = (self.take_any_warm()?, attempt.resumable(&self.history));
        if warm.fingerprint == attempt.fingerprint() && warm.session.as_ref() == session {
            return Some(warm);
        }
        self.closing.add(warm.close());
        None
    }

    fn situation(&self, has_acted: bool, used_companion: bool) -> AfterFailure {
        let fallback = self.fallback.as_ref().map(|fallback| {
            let is_same = fallback.settings.profile == self.model.settings.profile;
            if is_same { Fallback::SameProfile } else { Fallback::OtherProfile }
        });
        AfterFailure {
            has_acted,
            has_session: self.history.session.is_some(),
            can_retell: self.can_retell(),
            used_companion,
            fallback,
        }
    }

    /// A turn without its proof is, for a session with rules, a rule that cannot be enforced.
    fn in_terms_of_rules(&self, error: Error) -> Error {
        match (Needs::of(&self.options).rule, error) {
            (Some(rule), Error::Failed { cause: Cause::NoCompanion, words, .. }) => {
                Error::unenforceable(rule, words)
            }
            (_, error) => error,
        }
    }

    /// Goes back to the primary model after its fallback has failed, which stays for next time.
    fn return_to(&mut self, primary: Model, session: Option<HermesSession>) {
        if primary.settings.profile != self.model.settings.profile {
            self.history.session = session;
        }
        self.fallback = Some(std::mem::replace(&mut self.model, primary));
    }

    /// Of a session that was only named to us, nothing is known that could be retold.
    fn can_retell(&self) -> bool {
        self.options.resume.is_none() || !self.history.transcript.is_empty()
    }
}
