//! One prompt from start to end: its attempts, the recovery between them, and its follow-ups.
//!
//! A prompt is sent again only while nothing has had an effect. After that the same Hermes session
//! is asked to go on, or the error stands.

use std::borrow::Cow;

use super::attempt::{Attempt, LOST};
use super::calls::Calls;
use super::conversation::Conversation;
use super::ledger::Ledger;
use super::serve::Server;
use super::{Host, Question};
use crate::hermes::{Cause, Error, Event, Prompt, Reply};
use crate::process::Deadline;

const RESUME: &str = "The model call failed in the middle of your work. The tool calls above have \
    run: do not repeat them. Go on from there.";

const WITHDRAWN: &str = "[The user cancelled the request above. This one takes its place.]";

pub struct Exchange<'a> {
    pub conversation: &'a mut Conversation,
    pub host: &'a dyn Host,
    pub deadline: &'a Deadline,
}

impl Exchange<'_> {
    pub async fn run(&mut self, mut prompt: Prompt) -> Result<Reply, Error> {
        if prompt.text.trim().is_empty() && prompt.images.is_empty() {
            return Err(Error::EmptyPrompt);
        }
        let mut earlier = self.conversation.comments();
        if self.conversation.has_aborted_prompt().await {
            earlier.insert(0, WITHDRAWN.into());
        }
        earlier.push(prompt.text);
        prompt.text = earlier.join("\n\n");

        let mut calls = Calls::new(self.host);
        loop {
            let reply = self.deliver(&prompt, &mut calls).await?;
            tracing::info!(bytes = reply.text.len(), reply.limit_reached, "Hermes replied");
            self.conversation.history.record(&prompt.text, &reply.text);
            if reply.limit_reached {
                let limit = self.conversation.settings.max_turns;
                self.warn(&format!("the turn stopped at its limit of {limit} model calls; raise `maxTurns` or `taskMaxTurns`"));
                return Ok(reply);
            }
            let mut news = Vec::from_iter(self.deadline.run(calls.undelivered()).await?);
            news.extend(self.conversation.comments());
            if news.is_empty() {
                return Ok(reply);
            }
            self.host.emit(Event::Text("\n\n".into()));
            prompt = Prompt::of_text(news.join("\n\n"));
        }
    }

    async fn deliver(&mut self, prompt: &Prompt, calls: &mut Calls<'_>) -> Result<Reply, Error> {
        let options = std::sync::Arc::clone(&self.conversation.options);
        let ledger = Ledger::new(self.host, &options);
        let mut prompt = Cow::Borrowed(prompt);
        loop {
            let error = match self.attempt(&prompt, &ledger, calls).await {
                Ok(reply) => return Ok(reply),
                Err(error) => in_providers_words(error, ledger.facts().failure.take()),
            };
            tracing::warn!(code = error.code(), %error, "an attempt failed");
            let has_acted = ledger.facts().has_acted;
            let conversation = &mut *self.conversation;
            match error.cause() {
                Some(Cause::SessionLost) if !has_acted && conversation.can_start_over() => {
                    conversation.history.thread = None;
                    self.warn(LOST);
                }
                Some(Cause::NoCompanion) if !has_acted && !conversation.lacks_companion => {
                    conversation.lacks_companion = true;
                    self.warn("Fusion's companion is set up but did not load in Hermes; see `fusion-hermes doctor`");
                }
                Some(Cause::NoAcp) if !conversation.lacks_acp => conversation.lacks_acp = true,
                Some(Cause::Provider | Cause::NotConfigured | Cause::Profile)
                    if self.fall_back(has_acted).await =>
                {
                    if has_acted {
                        prompt = Cow::Owned(Prompt::of_text(RESUME));
                    }
                }
                _ => return Err(error),
            }
        }
    }

    async fn attempt(
        &mut self,
        prompt: &Prompt,
        ledger: &Ledger<'_>,
        calls: &mut Calls<'_>,
    ) -> Result<Reply, Error> {
        let (host, deadline) = (self.host, self.deadline);
        deadline.run(self.conversation.wind_down.wait()).await?;
        let target = deadline.run(self.conversation.target()).await??;
        let plan = self.conversation.plan(&target, prompt, deadline).await?;
        let (transport, companion) = (plan.transport, plan.companion);
        tracing::info!(?transport, companion, profile = target.home.profile, "a turn begins");
        if let Some(warning) = plan.warning {
            self.warn(warning);
        }
        let options = std::sync::Arc::clone(&self.conversation.options);
        let server = Server { host, options: &options, ledger, deadline };
        Attempt { server, target: &target, plan }.run(self.conversation, calls, prompt).await
    }

    /// Switches to the fallback, once. After an effect it must be able to see what was done, and
    /// another profile has another store.
    async fn fall_back(&mut self, has_acted: bool) -> bool {
        let conversation = &mut *self.conversation;
        let can_go_on = |fallback: &mut crate::hermes::Settings| {
            !has_acted
                || fallback.profile == conversation.settings.profile
                    && conversation.history.thread.is_some()
        };
        let Some(fallback) = conversation.fallback.take_if(can_go_on) else { return false };
        conversation.settings = fallback;
        conversation.effort =
            conversation.options.fallback.effort.clone().or(conversation.effort.take());
        let _ = self.host.ask(Question::FellBack(conversation.settings.describe_model())).await;
        true
    }

    fn warn(&self, text: &str) {
        self.host.emit(Event::Warning(text.into()));
    }
}

/// The companion hears the provider directly, while a transport may only know that no reply came.
fn in_providers_words(error: Error, heard: Option<String>) -> Error {
    match (error, heard) {
        (Error::Failed { cause: Cause::NoReply | Cause::Unknown, exit, .. }, Some(words)) => {
            Error::failed(Cause::Provider, exit, &words)
        }
        (error, _) => error,
    }
}
