//! `claude` over stream-json: a fresh process for each prompt, behind a relay.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::events::Translator;
use super::frames::Frame;
use super::history::{self, Turn};
use super::process::{Launcher, Process};
use super::request::Amendments;
use super::spares::Spares;
use crate::coder::model::{
    Backend, Ending, Error, Limits, Program, Prompt, SetupError, Sink, Tasks,
};

const ALIASES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];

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
    models: Mutex<HashMap<Option<String>, Arc<OnceCell<Resolved>>>>,
}

impl Claude {
    pub fn new(program: Arc<Program>, tasks: Tasks) -> Result<Self, SetupError> {
        let launcher = Arc::new(Launcher::new(program, tasks)?);
        Ok(Self { spares: Spares::new(Arc::clone(&launcher)), launcher, models: Mutex::default() })
    }

    async fn read(
        &self,
        mut process: Process,
        model: Option<&str>,
        mut translator: Translator,
        sink: &Sink,
    ) -> Result<Ending, Error> {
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
        let cell = {
            let mut models = self.models.lock().unwrap_or_else(PoisonError::into_inner);
            if models.len() >= REMEMBERED_MODELS {
                models.clear();
            }
            Arc::clone(models.entry(model.map(String::from)).or_default())
        };
        let ask = || async {
            let mut process = self.launcher.start(model)?;
            process.initialize("", &[]).await?;
            let usage = process.context_usage().await?;
            let id = usage.model.trim_end_matches("[1m]").to_owned();
            Ok(Resolved { id, window: usage.max_tokens.unwrap_or(SMALLEST.window) })
        };
        cell.get_or_try_init(ask).await.cloned()
    }
}

#[async_trait]
impl Backend for Claude {
    async fn names(&self) -> Result<Vec<String>, Error> {
        Ok(ALIASES.map(String::from).into())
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
        sink.watch(async {
            let resolved = self.resolve(model).await?;
            let mut process = match self.spares.take(model).await {
                Some(process) => process,
                None => self.launcher.start(model)?,
            };
            submit(&mut process, &resolved.id, prompt, sink).await?;
            self.read(process, model, Translator::new(resolved.id), sink).await
        })
        .await
    }
}

/// Replays the history, and sends its last turn as the question.
async fn submit(
    process: &mut Process,
    model: &str,
    prompt: &Prompt,
    sink: &Sink,
) -> Result<(), Error> {
    process.initialize(&prompt.system, &prompt.tools).await?;
    if let Some(effort) = prompt.effort {
        process.set_effort(effort).await?;
    }
    let (earlier, question) = history::turns(&prompt.messages, model);
    for turn in earlier {
        match turn {
            Turn::User(content) => process.replay_user(content).await?,
            Turn::Assistant(content) => process.replay_assistant(content, model).await?,
        }
        sink.pulse();
    }
    process.ask(Amendments::new(prompt, question)).await
}
