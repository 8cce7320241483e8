//! One shim's log. It is no global subscriber, because the host may run several shims.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::options::{LogFormat, LogLevel};

/// Beyond this many unwritten lines, new ones are dropped: a stalled reader stalls no request.
const BACKLOG: usize = 4096;
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

enum Entry {
    Line(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

pub struct Log {
    dispatch: Dispatch,
    writer: Writer,
}

#[derive(Clone)]
struct Writer(SyncSender<Entry>);

impl Log {
    pub fn new(level: LogLevel, format: LogFormat) -> Self {
        let (sender, entries) = mpsc::sync_channel(BACKLOG);
        // Without the thread there is no log, and the shim works all the same.
        let _ = std::thread::Builder::new().name("shim-log".into()).spawn(move || {
            for entry in entries {
                match entry {
                    Entry::Line(line) => drop(io::stderr().write_all(&line)),
                    Entry::Flush(done) => drop(done),
                }
            }
        });
        let level = match level {
            LogLevel::Off => LevelFilter::OFF,
            LogLevel::Warn => LevelFilter::WARN,
            LogLevel::Info => LevelFilter::INFO,
            LogLevel::Debug => LevelFilter::DEBUG,
        };
        // The libraries' own events may hold headers.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let writer = Writer(sender);
        let shared = writer.clone();
        let builder = tracing_subscriber::fmt().with_max_level(level).with_target(false);
        let builder = builder.with_writer(move || shared.clone());
        let dispatch = match format {
            LogFormat::Text => builder.finish().with(ours).into(),
            LogFormat::Json => {
                builder.json().flatten_event(true).with_span_list(false).finish().with(ours).into()
            }
        };
        Self { dispatch, writer }
    }

    pub fn dispatch(&self) -> Dispatch {
        self.dispatch.clone()
    }

    /// Waits a moment for the lines so far to be written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        let _ = self.writer.0.try_send(Entry::Flush(done));
        let _ = tokio::time::timeout(FLUSH_LIMIT, written).await;
    }
}

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(Entry::Line(line.into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
