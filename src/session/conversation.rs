//! What a session keeps between turns, and how it plans the next one.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use super::history::History;
use super::plan::{self, Needs, Offers, Plan};
use super::resident::{self, Lodging};
use super::{Options, pool};
use crate::hermes::{Error, Prompt, Settings, Target, Transport, chat, companion};
use crate::process::Deadline;

pub struct Conversation {
    pub options: Arc<Options>,
    pub settings: Settings,
    pub effort: Option<String>,
    /// Until it is used.
    pub fallback: Option<Settings>,
    pub history: History,
    pub lodging: Option<Lodging>,
    /// The last `hermes chat`, which has replied and may still be tidying up.
    pub wind_down: chat::WindDown,
    pub steering: UnboundedReceiver<String>,
    pub was_aborted: bool,
    /// What Hermes seemed to have, and turned out not to.
    pub lacks_acp: bool,
    pub lacks_companion: bool,
}

impl Conversation {
    pub async fn target(&self) -> Result<Target, Error> {
        Target::resolve(self.settings.clone(), self.options.env.clone(), self.options.cwd.clone())
            .await
    }

    pub async fn plan(
        &self,
        target: &Target,
        prompt: &Prompt,
        deadline: &Deadline,
    ) -> Result<Plan, Error> {
        let fits = chat::fits_an_argument(&prompt.text, &target.install.program)
            && chat::fits_a_variable(&self.options.system_prompt);
        let is_on_acp = self.lodging.is_some() && target.settings.transport.is_none();
        let needs = Needs {
            prefers_acp: is_on_acp || !fits || !prompt.images.is_empty(),
            ..Needs::of(&self.options)
        };
        let mut offers = Offers {
            acp: false,
            mcp: false,
            companion: !self.lacks_companion && companion::is_enabled(target),
        };
        if needs.wants_acp(&target.settings) {
            let features = target.install.features(&target.env, deadline).await?;
            (offers.acp, offers.mcp) = (features.acp && !self.lacks_acp, features.mcp);
        }
        plan::choose(needs, offers, &target.settings)
    }

    /// A process that fits the plan: the session's own, a parked one, or one that starts now.
    pub fn lodge(&mut self, target: &Target, plan: Plan) -> Lodging {
        let fingerprint = resident::fingerprint(target, &self.options, plan);
        let resume =
            self.history.resumable(target, Transport::Acp).map(|thread| thread.session_id.clone());
        let at_hand = self.lodging.take().or_else(|| pool::take(resume.as_deref()?));
        at_hand
            .and_then(|mut lodging| {
                (lodging.fingerprint == fingerprint && lodging.is_sound()).then_some(lodging)
            })
            .unwrap_or_else(|| {
                Lodging::start(target.clone(), Arc::clone(&self.options), plan, resume, fingerprint)
            })
    }

    /// Whether a new Hermes session could stand in for a lost one. Of one that was only named to
    /// us, nothing can be retold.
    pub fn can_start_over(&self) -> bool {
        self.history.thread.is_some() && (self.options.resume.is_none() || !self.history.is_empty())
    }

    /// Whether Hermes would show the model an aborted prompt as part of the next one.
    pub async fn has_aborted_prompt(&self) -> bool {
        let Some(thread) = self.history.thread.as_ref().filter(|_| self.was_aborted) else {
            return false;
        };
        let Ok(target) = self.target().await else { return false };
        target.store().mark(&thread.session_id).await.is_some_and(|mark| mark.is_unanswered)
    }

    /// The comments that have not reached the model.
    pub fn comments(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.steering.try_recv().ok()).collect()
    }
}
