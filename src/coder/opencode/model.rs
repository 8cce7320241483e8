//! `opencode` through one long-lived `opencode serve`, with a throwaway session for each prompt.
//!
//! Its API takes neither a history nor a client's tools, so both travel as text.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::IgnoredAny;

use super::api::{Api, Question};
use super::catalog::Entry;
use super::events::{Step, Translator};
use super::serve::Endpoint;
use crate::coder::model::text::Transcript;
use crate::coder::model::{
    Backend, Ending, Error, Event, Image, Instance, Kind, Limits, Login, Program, Prompt,
    SharedProcess, Sink, Tasks, sse,
};

/// How long the server gets to stop and delete a session.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(5);

pub struct OpenCode {
    program: Arc<Program>,
    tasks: Tasks,
    server: SharedProcess<Api>,
}

#[async_trait]
impl Backend for OpenCode {
    async fn names(&self) -> Result<Vec<String>, Error> {
        Ok(self.api().await?.catalog.models.iter().map(Entry::name).collect())
    }

    async fn limits(&self, model: Option<&str>) -> Result<Limits, Error> {
        Ok(self.api().await?.catalog.find(model)?.limits())
    }

    async fn answer(
        &self,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        if prompt.images().any(|image| matches!(image, Image::Remote(_))) {
            let problem = "`opencode` takes no image by its address; send it as a `data:` URL";
            return Err(Error::new(Kind::Invalid, problem));
        }
        let api = sink.watch(self.api()).await?;
        let _unfinished = api.sessions.tracker.token();
        let transcript = Transcript::new(prompt);
        let question =
            Question { model: api.catalog.find(model)?, prompt, transcript: &transcript };
        let note = |error: &Error| api.note_failure(error);
        let session = sink.watch(api.create_session(&question)).await.inspect_err(note)?;
        let outcome =
            sink.watch(self.converse(&api, &session, &question, sink)).await.inspect_err(note);
        api.sessions.clone().spawn(async move {
            let _ = tokio::time::timeout(CLEAN_UP_LIMIT, api.discard(&session)).await;
        });
        outcome
    }

    /// It lists only the models of the providers that it can reach.
    async fn login(&self) -> Result<Login, Error> {
        let has_model = self.api().await?.catalog.find(None).is_ok();
        if has_model { Ok(Login::Unknown) } else { Err(self.program.logged_out()) }
    }
}

impl OpenCode {
    pub fn new(program: Arc<Program>, tasks: Tasks) -> Self {
        Self { program, tasks, server: SharedProcess::default() }
    }

    async fn converse(
        &self,
        api: &Api,
        session: &str,
        question: &Question<'_>,
        sink: &Sink,
    ) -> Result<Ending, Error> {
        let mut scanner =
            question.transcript.scanner(question.prompt, self.program.tuning.repair_json);
        let (mut decoder, mut translator) = (sse::Decoder::default(), Translator::default());
        let mut feed = api.subscribe().await?;
        // The first event says that none can be missed from now on.
        while decoder.feed::<IgnoredAny>(&feed.chunk().await?).is_empty() {}
        api.ask(session, question).await?;
        loop {
            for event in decoder.feed(&feed.chunk().await?) {
                let Some(step) = translator.translate(event, session)? else { continue };
                sink.charge(step.size())?;
                match step {
                    Step::Other => {}
                    Step::Thinking(piece) => sink.send(Event::Thinking(piece)),
                    Step::Text(piece) => sink.send_all(scanner.feed(&piece)),
                    Step::End(ending) => {
                        sink.send_all(scanner.finish());
                        return Ok(ending);
                    }
                }
            }
        }
    }

    async fn api(&self) -> Result<Arc<Instance<Api>>, Error> {
        let start = |end| async {
            let sessions = Tasks::default();
            let endpoint =
                Endpoint::start(&self.program, &self.tasks, sessions.tracker.clone(), end);
            Api::discover(endpoint.await?, sessions).await
        };
        let has_its_files = |api: &Api| self.program.scratch.still_holds(api.scratch());
        self.server.get(&self.tasks.closing, has_its_files, start).await
    }
}
