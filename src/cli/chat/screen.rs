//! What a person at a terminal sees of a turn.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::hermes::{Event, ToolCall};

/// How much of a tool's command or path is shown, in characters.
const SUBJECT_LIMIT: usize = 100;

/// Shows a reply as it comes, with each tool and warning on a line of its own.
#[derive(Default)]
pub struct Screen {
    is_in_line: AtomicBool,
}

impl Screen {
    pub fn show(&self, event: Event) {
        // A terminal that has gone away is noticed at the next prompt.
        let _ = match event {
            Event::Text(text) => {
                self.is_in_line.store(!text.ends_with('\n'), Ordering::Relaxed);
                write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush())
            }
            Event::ToolStart(call) => self.note(&describe(&call)),
            Event::ToolEnd(end) if end.is_error => self.note(&format!("[{} failed]", end.name)),
            Event::Warning(text) => self.note(&format!("warning: {text}")),
            _ => Ok(()),
        };
    }

    pub fn note(&self, line: &str) -> io::Result<()> {
        self.end_line()?;
        writeln!(io::stderr(), "{line}")
    }

    pub fn end_line(&self) -> io::Result<()> {
        if self.is_in_line.swap(false, Ordering::Relaxed) { writeln!(io::stdout()) } else { Ok(()) }
    }
}

/// A call's name and its first text, which is its command or its path where it has one.
fn describe(ToolCall { name, args }: &ToolCall) -> String {
    let subject = args.as_object().and_then(|args| args.values().find_map(|value| value.as_str()));
    let subject: String = subject.unwrap_or_default().chars().take(SUBJECT_LIMIT).collect();
    format!("[{name}] {}", subject.replace(char::is_control, " ")).trim_end().into()
}
