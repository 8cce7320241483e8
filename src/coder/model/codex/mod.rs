//! `codex` through one long-lived app-server, with a throwaway thread for each prompt.

mod catalog;
mod events;
mod link;
mod thread;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::answer::string;
use super::resident::Resident;
use super::{Ending, Error, Limits, Program, Prompt, Sink, Tasks};
use catalog::Catalog;
use link::Link;

pub struct Codex {
    program: Arc<Program>,
    tasks: Tasks,
    server: Resident<Server>,
}

struct Server {
    link: Link,
    catalog: Catalog,
    /// The user's configuration, as the server has read it.
    config: Value,
}

impl Codex {
    pub fn new(program: Arc<Program>, tasks: Tasks) -> Self {
        Self { program, tasks, server: Resident::default() }
    }

    pub async fn names(&self) -> Result<Vec<String>, Error> {
        Ok(self.server().await?.catalog.listed().map(String::from).collect())
    }

    pub async fn limits(&self, model: Option<&str>) -> Result<Limits, Error> {
        let Server { catalog, config, .. } = &*self.server().await?;
        let listed = catalog.window(model.or(config["model"].as_str()));
        Ok(Limits::new(config["model_context_window"].as_u64().or(listed), None))
    }

    pub fn quota(&self) -> Option<Value> {
        self.server.peek()?.link.quota()
    }

    pub async fn answer(
        &self,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        sink.watch(async {
            let server = self.server().await?;
            let settings = thread::settings(&server.config, self.program.cwd(), model, prompt);
            let (mut thread, started) = server.link.start_thread(settings).await?;
            let model = string(&started["model"]);
            sink.pulse();
            thread
                .call("thread/inject_items", json!({ "items": thread::items(prompt, model) }))
                .await?;
            let effort = prompt.effort.map(|effort| server.catalog.nearest_effort(model, effort));
            let turn = json!({ "input": [], "effort": effort, "summary": "auto" });
            let turn = thread.call("turn/start", turn).await?;
            loop {
                let (method, params) = thread.next().await?;
                sink.pulse();
                // The history is echoed too, as the items of another turn.
                if params.get("turnId").is_none_or(|id| *id == turn["turn"]["id"])
                    && let Some(ending) = events::translate(&method, &params, model, sink)?
                {
                    return Ok(ending);
                }
            }
        })
        .await
    }

    async fn server(&self) -> Result<Arc<Server>, Error> {
        self.server.get(&self.tasks.closing, |end| self.start(end)).await
    }

    async fn start(&self, end: CancellationToken) -> Result<Server, Error> {
        let catalog = Catalog::load(&self.program).await?;
        let path = json!(catalog.path().to_string_lossy());
        let launch = self.program.launch().args(["app-server"]).args(self.program.kept_arguments());
        let launch = launch
            .args(["-c", &format!("model_catalog_json={path}"), "-c", "thread_unload_delay_secs=0"])
            .args(
                thread::FEATURES
                    .iter()
                    .flat_map(|name| ["-c".into(), format!("features.{name}=false")]),
            );
        let link = Link::open(launch.piped_stdin().spawn()?, &self.tasks, end).await?;
        let cwd = self.program.cwd().to_string_lossy();
        let config = link.call("config/read", json!({ "cwd": cwd })).await?["config"].take();
        Ok(Server { link, catalog, config })
    }
}
