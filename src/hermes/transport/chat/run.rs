//! Follows one `hermes chat` until its outcome is known.
//!
//! Hermes spends a quarter of its life after it has replied, on closing things and on Python's own
//! shutdown. Where the outcome is beyond doubt, that part is not waited for.

use std::time::Duration;

use super::command::{Command, TemporaryFiles};
use super::events::{Line, Summary};
use super::verdict::{self, Evidence};
use crate::hermes::exit;
use crate::hermes::profile::store::Record;
use crate::hermes::transport::{Setup, spare};
use crate::hermes::{Cause, Error, Event, Mark, REPLY_LIMIT, Reply, Sink, Store, output};
use crate::process::{Deadline, Exit, Watched};

/// Time for a memory provider to save the turn. After it, Hermes is ended.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(30);

pub struct Run {
    process: Watched,
    store: Store,
    /// Where the session stood in the store before the turn, if that could be read.
    before: Option<Mark>,
    is_resuming: bool,
    /// Whether tool calls have been reported as they happened.
    is_streaming: bool,
    _files: TemporaryFiles,
}

impl Run {
    pub async fn start(command: Command, setup: &Setup) -> Result<Self, Error> {
        let store = setup.target.store();
        let before = match &setup.resume {
            Some(resume) => store.mark(&resume.id).await,
            None => Some(Mark::default()),
        };
        Ok(Self {
            process: spare::start(&command.launch, setup).await?.watch(&command.input, REPLY_LIMIT),
            store,
            before,
            is_resuming: setup.resume.is_some(),
            is_streaming: setup.features.stream_json,
            _files: command.files,
        })
    }

    /// Reads a reply that is printed at the end, between whatever else Hermes prints.
    pub async fn follow_text(&mut self, emit: Sink<'_>) -> Result<Reply, Error> {
        let whole_id = |stderr: &str| output::id_on(stderr.strip_suffix('\n')?);
        if let Some(id) = self.process.spot(whole_id).await
            && let Some(record) = self.record(&id).await
            && let (stdout, stderr) = (&self.process.stdout.text(), &self.process.stderr.text())
            && verdict::is_settled(stdout, &record)
        {
            self.report(id, Some(&record), emit);
            let (status, record) = (Exit::Code(0), Some(&record));
            return verdict::judge(&Evidence { exit: status, stdout, stderr, record });
        }

        let (status, mut stdout, stderr) = self.wait().await;
        let mut id = output::id_on(&stderr);
        // Some releases print the id on stdout. After a failure, such a line may be transcript.
        if id.is_none()
            && status.success()
            && let Some(parsed) = output::parse(&stdout, "")
        {
            (id, stdout) = (Some(parsed.session_id), parsed.body);
        }
        let (has_id, mut record) = (id.is_some(), None);
        if let Some(id) = id {
            record = self.record(&id).await;
            self.report(id, record.as_ref(), emit);
        }
        if self.process.stdout.is_cut() {
            return Err(Error::OutputTooLarge);
        }
        let (stdout, stderr, record) = (&stdout, &stderr, record.as_ref());
        let reply = verdict::judge(&Evidence { exit: status, stdout, stderr, record })?;
        let doubt = "missing session_id in output. Is `binaryPath` Hermes Agent?";
        if has_id { Ok(reply) } else { Err(Error::failed(Cause::Unknown, None, doubt)) }
    }

    /// Reads the events of `--format stream-json`, the last of which has the reply.
    pub async fn follow_events(&mut self, emit: Sink<'_>) -> Result<Reply, Error> {
        let (mut bytes, mut notices) = (0, String::new());
        while let Some(lines) = self.process.lines().await {
            bytes += lines.len();
            if bytes > REPLY_LIMIT || self.process.stdout.is_cut() {
                self.process.child.stop().await;
                return Err(Error::OutputTooLarge);
            }
            for line in lines.split_inclusive('\n') {
                match Line::parse(line) {
                    Line::Event(event) => emit(event),
                    Line::End(summary) => return self.conclude(summary, &notices, emit).await,
                    Line::Notice => notices.push_str(line),
                    Line::Other => {}
                }
            }
        }
        let (status, _, stderr) = self.wait().await;
        Err(exit::explain(status, &notices, &stderr))
    }

    /// Ends Hermes in mid-turn, and reports what it has stored of that turn.
    pub async fn stop(mut self, emit: Sink<'_>) {
        self.process.child.stop().await;
        if let Some(id) = output::id_on(&self.process.stderr.finish().await) {
            let record = self.record(&id).await;
            self.report(id, record.as_ref(), emit);
        }
    }

    /// Gives Hermes its time to shut down, and then ends whatever is left.
    pub async fn wait_for_exit(self) {
        self.process.finish(&Deadline::after(SHUTDOWN_LIMIT)).await.child.stop().await;
    }

    async fn conclude(
        &mut self,
        summary: Summary,
        notices: &str,
        emit: Sink<'_>,
    ) -> Result<Reply, Error> {
        if summary.is_failed_start() {
            // Hermes says why in the user's language, so the store is asked too.
            if self.is_resuming && self.before.as_ref().is_some_and(Mark::is_empty) {
                let words = format!("Session not found: {}", summary.session_id);
                return Err(Error::failed(Cause::SessionLost, None, &words));
            }
            let (status, _, stderr) = self.wait().await;
            return Err(match exit::explain(status, notices, &stderr) {
                Error::Failed { cause: Cause::Unknown, exit: status, words } => {
                    Error::Failed { cause: Cause::NoAgent, exit: status, words }
                }
                known => known,
            });
        }
        let record = self.record(&summary.session_id).await;
        self.report(summary.session_id.clone(), record.as_ref(), emit);
        if record.is_none() {
            emit(Event::Usage(summary.usage()));
        }
        summary.verdict(record.as_ref())
    }

    async fn wait(&mut self) -> (Exit, String, String) {
        let Watched { child, stdout, stderr, .. } = &mut self.process;
        let status = child.wait().await;
        let (stdout, stderr) = tokio::join!(stdout.finish(), stderr.finish());
        (status, stdout, stderr)
    }

    fn record(&self, session: &str) -> impl Future<Output = Option<Record>> + use<> {
        let (store, before, session) =
            (self.store.clone(), self.before.clone(), session.to_owned());
        async move { store.turn_since(&session, &before?).await }
    }

    /// Reports the session's id, and from the store what has not been told as it happened.
    fn report(&self, id: String, record: Option<&Record>, emit: Sink<'_>) {
        emit(Event::Session(id));
        match record {
            Some(record) => {
                for (call, result) in record.tools.iter().filter(|_| !self.is_streaming) {
                    emit(Event::ToolStart(call.clone()));
                    emit(Event::ToolEnd(result.clone()));
                }
                emit(Event::Usage(record.usage));
            }
            None if self.is_streaming => {}
            None => emit(Event::ToolsUnknown),
        }
    }
}
