//! `claude` over stream-json: a process for each conversation, behind a relay unless a cloud answers.

use std::sync::Arc;

use async_trait::async_trait;
use quick_cache::sync::Cache;
use serde_json::{Value, json};

use super::events::Translator;
use super::frames::Frame;
use super::process::{Launcher, Process};
use super::request::Amendments;
use super::spares::{Fit, Spares};
use super::{cloud, history, login};
use crate::coder::model::{
    Backend, Ending, Error, Limits, Login, NameRules, Program, Prompt, SetupError, Sink, Tasks,
};
use crate::digest;

const ALIASES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];

const NAME_RULES: NameRules = NameRules {
    is_reserved: |name| name == "ToolSearch" || name.starts_with("mcp__ide__"),
    restricts_parameters: true,
};

/// Clients choose the names, so those that are remembered need a bound.
const REMEMBERED_MODELS: usize = 64;
/// No current model has less of either.
const SMALLEST: Limits = Limits { window: 200_000, output: 32_000 };

/// What the installed CLI makes of a model's name.
#[derive(Clone)]
struct Resolved {
    id: String,
    window: u64,
}

pub struct Claude {
    launcher: Arc<Launcher>,
    spares: Spares,
    models: Cache<Option<String>, Resolved>,
}

impl Claude {
    pub fn new(program: Arc<Program>, tasks: Tasks) -> Result<Self, SetupError> {
        let launcher = Arc::new(Launcher::new(program, tasks)?);
        let (spares, models) = (Spares::new(Arc::clone(&launcher)), Cache::new(REMEMBERED_MODELS));
        Ok(Self { launcher, spares, models })
    }

    async fn converse(
        &self,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        let id = self.resolve(model).await?.id;
        let same = Fit { conversation: Some(fingerprint(prompt)), ..Fit::new_process(model) };
        let keep = |process, ending| {
            self.spares.keep(process, same.clone());
            Ok(ending)
        };
        if let Some(mut process) = self.spares.take(&same).await {
            match self.ask(&mut process, model, &id, prompt, sink).await {
                Ok(ending) => return keep(process, ending),
                Err(error) if process.has_asked_provider() => return Err(error),
                // It has died, or refuses because of what it remembers. A new one may do.
                Err(_) => {}
            }
        }
        let mut process = self.fresh_process(model).await?;
        process.initialize(&prompt.system, &prompt.tools, prompt.effort).await?;
        let ending = self.ask(&mut process, model, &id, prompt, sink).await?;
        keep(process, ending)
    }

    async fn converse_with_cloud(
        &self,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        let tuning = &self.launcher.program.tuning;
        let mut process = self.fresh_process(model).await?;
        self.prepare(model);
        process.start_log(tuning.raw_log_folder.as_deref()).await;
        cloud::ask(process, prompt, tuning.repair_json, sink).await
    }

    async fn fresh_process(&self, model: Option<&str>) -> Result<Process, Error> {
        let spare = self.spares.take(&Fit::new_process(model)).await;
        spare.map_or_else(|| self.launcher.start(model), Ok)
    }

    /// `model` is the client's name for the model, and `id` the provider's.
    async fn ask(
        &self,
        process: &mut Process,
        model: Option<&str>,
        id: &str,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        let amendments = Amendments::new(prompt, id);
        let mut translator = Translator::new(amendments.is_repeatable().then(|| id.to_owned()));
        process.ask(history::opening(&prompt.messages), amendments).await?;
        process.start_log(self.launcher.program.tuning.raw_log_folder.as_deref()).await;
        // Only once the request is out, so that a start never competes with it for the processor.
        let mut replenish = Some(|| self.prepare(model));
        loop {
            let frame = process.receive().await?;
            sink.pulse();
            match frame {
                Frame::StreamEvent { event } => {
                    if let Some(replenish) = replenish.take() {
                        replenish();
                    }
                    if let Some(ending) = translator.translate(event, sink)? {
                        return Ok(ending);
                    }
                }
                Frame::Result(result) => return Err(process.explain(&result)),
                _ => {}
            }
        }
    }

    async fn resolve(&self, model: Option<&str>) -> Result<Resolved, Error> {
        let ask = async {
            let mut process = self.launcher.start(model)?;
            process.initialize("", &[], None).await?;
            let usage = process.context_usage().await?;
            let id = usage.model.trim_end_matches("[1m]").to_owned();
            Ok(Resolved { id, window: usage.max_tokens.unwrap_or(SMALLEST.window) })
        };
        self.models.get_or_insert_async(&model.map(String::from), ask).await
    }
}

#[async_trait]
impl Backend for Claude {
    async fn names(&self) -> Result<Vec<String>, Error> {
        Ok(ALIASES.map(String::from).into())
    }

    async fn login(&self) -> Result<Login, Error> {
        login::examine(&self.launcher.program, &self.launcher.settings).await
    }

    fn name_rules(&self) -> Option<&'static NameRules> {
        self.launcher.settings.cloud.is_none().then_some(&NAME_RULES)
    }

    fn prepare(&self, model: Option<&str>) {
        self.spares.replenish(model);
    }

    fn quota(&self) -> Option<Value> {
        self.launcher.provider.quota()
    }

    async fn limits(&self, model: Option<&str>) -> Result<Limits, Error> {
        Ok(Limits { window: self.resolve(model).await?.window, ..SMALLEST })
    }

    async fn answer(
        &self,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        match self.launcher.settings.cloud {
            Some(_) => sink.watch(self.converse_with_cloud(model, prompt, sink)).await,
            None => sink.watch(self.converse(model, prompt, sink)).await,
        }
    }
}

/// Stands for all that the CLI itself is told of a prompt.
fn fingerprint(Prompt { system, tools, effort, messages, .. }: &Prompt) -> u64 {
    digest::of(&(system, json!([tools, effort]).to_string(), history::opening(messages)))
}
