//! `codex` through one long-lived app-server, with a throwaway thread for each prompt.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::catalog::Catalog;
use super::link::Link;
use super::request::{self, UserConfig};
use super::{login, tools};
use crate::coder::model::{
    Backend, Ending, Error, Instance, Limits, Login, NameRules, Program, Prompt, SharedProcess,
    Sink, Tasks, is_enforceable,
};

pub struct Codex {
    program: Arc<Program>,
    tasks: Tasks,
    app_server: SharedProcess<AppServer>,
}

/// A running `codex app-server`, and what it was started with.
struct AppServer {
    link: Link,
    catalog: Catalog,
    config: UserConfig,
    uses_key_variable: bool,
}

#[derive(Deserialize)]
struct ReadConfig {
    config: UserConfig,
}

#[async_trait]
impl Backend for Codex {
    async fn names(&self) -> Result<Vec<String>, Error> {
        Ok(self.app_server().await?.catalog.listed().map(String::from).collect())
    }

    async fn limits(&self, model: Option<&str>) -> Result<Limits, Error> {
        let server = self.app_server().await?;
        let listed = server.catalog.window(model.or(server.config.model.as_deref()));
        Ok(Limits::new(server.config.model_context_window.or(listed), None))
    }

    async fn answer(
        &self,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        let server = sink.watch(self.app_server()).await?;
        let outcome = sink.watch(self.converse(&server, model, prompt, sink)).await;
        outcome.inspect_err(|error| server.note_failure(error))
    }

    async fn login(&self) -> Result<Login, Error> {
        let server = self.app_server().await?;
        login::examine(&self.program, &server.link, &server.config, server.uses_key_variable).await
    }

    fn name_rules(&self) -> Option<&'static NameRules> {
        Some(&tools::NAME_RULES)
    }

    fn quota(&self) -> Option<Value> {
        self.app_server.peek()?.link.quota()
    }
}

impl Codex {
    pub fn new(program: Arc<Program>, tasks: Tasks) -> Self {
        Self { program, tasks, app_server: SharedProcess::default() }
    }

    async fn converse(
        &self,
        server: &AppServer,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        let settings = request::settings(&server.config, &self.program.cwd(), model, prompt);
        let mut conversation = server.link.start_conversation(settings).await?;
        let model = conversation.model.clone();
        sink.pulse();
        let effort = prompt.effort.map(|effort| server.catalog.nearest_effort(&model, effort));
        let schema = prompt.schema.as_ref().filter(|schema| is_enforceable(schema));
        let turn = [
            ("effort", json!(effort)),
            ("summary", json!("auto")),
            ("outputSchema", json!(schema)),
        ];
        let turn = turn.map(|(name, value)| (name.to_owned(), value));
        conversation.ask(request::items(prompt, &model), Map::from_iter(turn)).await?;
        loop {
            let notification = conversation.next().await?;
            sink.pulse();
            if let Some(ending) = notification.translate(&model, sink)? {
                return Ok(ending);
            }
        }
    }

    async fn app_server(&self) -> Result<Arc<Instance<AppServer>>, Error> {
        let has_its_files =
            |server: &AppServer| self.program.scratch.still_holds(server.catalog.path());
        self.app_server.get(&self.tasks.closing, has_its_files, |end| self.start(end)).await
    }

    async fn start(&self, end: CancellationToken) -> Result<AppServer, Error> {
        let catalog = Catalog::load(&self.program).await?;
        let path = json!(catalog.path().to_string_lossy());
        let launch = self.program.launch().args(["app-server"]).args(self.program.kept_arguments());
        let launch = launch
            .args(["-c", &format!("model_catalog_json={path}"), "-c", "thread_unload_delay_secs=0"])
            .args(
                request::FEATURES
                    .iter()
                    .flat_map(|name| ["-c".into(), format!("features.{name}=false")]),
            );
        let key = login::key_to_hand_over(&self.program).await;
        let launch = launch.args(key.map(|_| login::STORE_NOTHING));
        let link = Link::open(launch.piped_stdin().spawn()?, &self.tasks, end).await?;
        if let Some(key) = key {
            login::hand_over(&link, key).await?;
        }
        let cwd = self.program.cwd().to_string_lossy().into_owned();
        let ReadConfig { config } = link.call("config/read", json!({ "cwd": cwd })).await?;
        Ok(AppServer { link, catalog, config, uses_key_variable: key.is_some() })
    }
}
