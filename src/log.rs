//! Logs on stderr, which neither block nor show a secret.
//!
//! No event holds a prompt, a reply or an environment. Redaction is for what others put in errors.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use clap::ValueEnum;
use regex::Regex;
use serde::Deserialize;
use tokio::sync::oneshot;
use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::process::Environment;

/// Beyond this many unwritten lines, new ones are dropped: a stalled reader stalls no request.
const BACKLOG: usize = 4096;
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, ValueEnum, Deserialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Off,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, ValueEnum, Deserialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

impl LogLevel {
    /// What `HERMES_RUNTIME_LOG` asks for. A value that names no level, such as `1`, means all.
    pub fn from_env(env: &Environment) -> Option<Self> {
        let value =
            env.setting("HERMES_RUNTIME_LOG").filter(|value| !matches!(*value, "0" | "false"))?;
        Some(Self::from_str(value, true).unwrap_or(Self::Debug))
    }
}

static GLOBAL: OnceLock<Log> = OnceLock::new();

/// Starts the log of the whole process, unless it runs already. A shim has a log of its own.
pub fn start(level: Option<LogLevel>) {
    let Some(level) = level else { return };
    GLOBAL.get_or_init(|| {
        let log = Log::new(level, LogFormat::Text);
        // Nothing else in this library sets one.
        let _ = tracing::dispatcher::set_global_default(log.dispatch());
        log
    });
}

pub async fn flush() {
    if let Some(log) = GLOBAL.get() {
        log.flush().await;
    }
}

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
        let _ = std::thread::Builder::new().name("fusion-hermes-log".into()).spawn(move || {
            for entry in entries {
                match entry {
                    Entry::Line(line) => drop(
                        io::stderr().write_all(redact(&String::from_utf8_lossy(&line)).as_bytes()),
                    ),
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

fn redact(line: &str) -> Cow<'_, str> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let labelled = r#"((?:bearer |(?:api[_-]?key|token|secret|password)\\?["']?[=:] ?\\?["']?))[\w.~+/=-]{6,}"#;
        let in_url = r"(://)[\w.%~+-]+:[\w.%~+!-]+@";
        let known = r"\b(?:sk-|gh[pousr]_|xox[a-z]-|AIza|eyJ)[\w.-]{10,}";
        Regex::new(&format!("(?i-u){labelled}|{in_url}|{known}")).expect("it is valid")
    });
    SECRET.replace_all(line, "${1}${2}[redacted]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        let cases = [
            ("Incorrect key: sk-proj-abc123def456.", "Incorrect key: [redacted]"),
            ("Authorization: Bearer abc.def-123 sent", "Authorization: Bearer [redacted] sent"),
            (r#"{"api_key": "hunter22"}"#, r#"{"api_key": "[redacted]"}"#),
            (
                "GH_TOKEN=abcdefgh https://ada:pw@host/",
                "GH_TOKEN=[redacted] https://[redacted]host/",
            ),
            ("input_tokens=1234567 task-specification", "input_tokens=1234567 task-specification"),
        ];
        for (line, redacted) in cases {
            assert_eq!(redact(line), redacted);
        }
    }
}
