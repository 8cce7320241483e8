//! How one prompt is reported to a script.

use std::io::{self, Write};

use serde::Serialize;

use crate::hermes::{Error, Event};
use crate::session::{Answer, Progress};

/// The last line of `--json`.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Ending<'a> {
    Result(&'a Answer),
    Error {
        code: &'static str,
        message: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<&'a str>,
    },
}

/// Text goes to stdout and the rest to stderr. Scripts may rely on this form.
pub fn show_plainly(event: Event) {
    // A reader that has gone away is noticed when the reply ends.
    let _ = match event {
        Event::Text(text) => write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush()),
        Event::ToolStart(call) => writeln!(io::stderr(), "[{}]", call.name),
        Event::Warning(text) => writeln!(io::stderr(), "warning: {text}"),
        _ => Ok(()),
    };
}

pub fn show_as_json(event: Event) {
    // A reader that has gone away is noticed at the last line.
    let _ = Progress::of(event).map(|progress| write_line(&progress));
}

pub fn end_as_json(outcome: Result<&Answer, &Error>) -> io::Result<()> {
    write_line(&outcome.map_or_else(
        |error| Ending::Error {
            code: error.code(),
            message: error.to_string(),
            text: error.text(),
        },
        Ending::Result,
    ))
}

fn write_line(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(value)?)
}
