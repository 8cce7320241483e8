//! Follows one `hermes chat` until its outcome is known.
//!
//! Hermes spends a quarter of its life after it has replied, on closing things and on Python's own
//! shutdown. Where the outcome is beyond doubt, that part is not waited for.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio_util::task::AbortOnDropHandle;

use super::verdict::{self, Evidence};
use super::{Props, output};
use crate::hermes::store::Record;
use crate::hermes::{Cause, Error, Event, Mark, Reply, Sink, Store};
use crate::process::{Deadline, Exit, Output, Watched};

/// Time for a memory provider to save the turn. After it, Hermes is ended.
const WIND_DOWN_LIMIT: Duration = Duration::from_secs(30);
/// How stderr opens when the turn runs in a gateway.
const GATEWAY_CLIENT: &str = "Session: ";

/// A run whose outcome is known, and whose reply is yet to be told from the rest.
pub struct Run {
    exit: Exit,
    /// Without the session id.
    stdout: String,
    stderr: String,
    record: Option<Record>,
    has_id: bool,
    pub wind_down: WindDown,
}

/// Owns a Hermes that has replied, if there is one. Dropping the last clone ends it.
#[derive(Clone, Default)]
pub struct WindDown(Option<Shared<BoxFuture<'static, ()>>>);

/// The store, and where the session stood in it before the turn.
pub(super) struct Witness {
    pub store: Store,
    pub before: Option<Mark>,
}

impl Witness {
    async fn record(&self, session: &str) -> Option<Record> {
        self.store.turn_since(session, self.before.as_ref()?).await
    }
}

impl Run {
    pub(super) async fn follow(
        mut process: Watched,
        props: Props,
        witness: Witness,
        emit: Sink<'_>,
        deadline: &Deadline,
    ) -> Result<Self, Error> {
        let whole_id = |stderr: &str| output::id_on(stderr.strip_suffix('\n')?);
        if let Ok(Some(id)) = deadline.run(process.spot(whole_id)).await
            && let Some(record) = witness.record(&id).await
            && let (stdout, stderr) = (process.stdout.text(), process.stderr.text())
            && verdict::is_settled(&stdout, &record)
            && !stderr.starts_with(GATEWAY_CLIENT)
        {
            let record = report(id, Some(record), emit);
            let wind_down = WindDown::of(process, props);
            return Ok(Self {
                exit: Exit::Code(0),
                stdout,
                stderr,
                record,
                has_id: true,
                wind_down,
            });
        }

        let Output { end, mut stdout, stdout_is_cut, stderr, child } =
            process.finish(deadline).await;
        if stderr.starts_with(GATEWAY_CLIENT) {
            // This client may have started the gateway, which is the user's and serves others too.
            child.release();
        }
        let mut id = output::id_on(&stderr);
        // Some releases print the id on stdout. After a failure, such a line may be transcript.
        if id.is_none()
            && end == Ok(Exit::Code(0))
            && let Some(parsed) = output::parse(&stdout, "")
        {
            (id, stdout) = (Some(parsed.session_id), parsed.body);
        }
        let (has_id, mut record) = (id.is_some(), None);
        if let Some(id) = id {
            record = witness.record(&id).await;
            record = report(id, record, emit);
        }
        let status = end?;
        if stdout_is_cut {
            return Err(Error::OutputTooLarge);
        }
        Ok(Self { exit: status, stdout, stderr, record, has_id, wind_down: WindDown::default() })
    }

    /// Whether tools may have run that no event told of.
    pub fn is_unaccounted(&self) -> bool {
        self.has_id && self.record.is_none()
    }

    /// `witnessed` is the reply as the companion reported it, if it did.
    pub fn reply(&self, witnessed: Option<&str>) -> Result<Reply, Error> {
        let Self { exit, ref stdout, ref stderr, ref record, has_id, .. } = *self;
        let reply =
            verdict::judge(&Evidence { exit, stdout, stderr, record: record.as_ref(), witnessed })?;
        let doubt = "missing session_id in output. Is `binaryPath` Hermes Agent?";
        if has_id { Ok(reply) } else { Err(Error::failed(Cause::Unknown, None, doubt)) }
    }
}

fn report(id: String, record: Option<Record>, emit: Sink<'_>) -> Option<Record> {
    emit(Event::Session(id));
    let mut record = record?;
    for (call, result) in record.tools.drain(..) {
        emit(Event::ToolStart(call));
        emit(Event::ToolEnd(result));
    }
    emit(Event::Usage(record.usage));
    Some(record)
}

impl WindDown {
    fn of(process: Watched, props: Props) -> Self {
        let task = tokio::spawn(async move {
            process.finish(&Deadline::after(WIND_DOWN_LIMIT)).await.child.stop().await;
            drop(props);
        });
        Self(Some(AbortOnDropHandle::new(task).map(drop).boxed().shared()))
    }

    /// Waits until Hermes, and all that it started, is gone. Safe to cancel.
    pub async fn wait(&mut self) {
        if let Some(ending) = self.0.clone() {
            ending.await;
        }
        self.0 = None;
    }
}
