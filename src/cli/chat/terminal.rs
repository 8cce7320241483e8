//! The conversation at a terminal.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio_util::sync::CancellationToken;

use crate::blocking::unblock;
use crate::cli::{CtrlC, INTERRUPTED, Outcome};
use crate::hermes::{Cause, Error, Event, Home, Image, Prompt, ToolCall};
use crate::session::Session;

const HISTORY_LINES: usize = 1000;
/// How much of a tool's command or path is shown, in characters.
const SUBJECT_LIMIT: usize = 100;

/// Runs until the person leaves. `images` go with the first prompt.
pub async fn converse(
    session: &Session,
    mut images: Vec<Image>,
    home: &Home,
    ctrl_c: &CtrlC,
    interrupt: &CancellationToken,
) -> Outcome {
    let mut editor = Editor::open(home)?;
    writeln!(io::stderr(), "Ctrl-C stops a reply. /exit or Ctrl-D leaves.")?;
    loop {
        let read = unblock(move || (editor.next_prompt(), editor));
        let Some((text, same)) = interrupt.run_until_cancelled(read).await else {
            return Ok(INTERRUPTED);
        };
        editor = same;
        let Some(text) = text? else { return Ok(0) };

        let (stop, screen) = (interrupt.child_token(), Screen::default());
        ctrl_c.claim(stop.clone());
        let prompt = Prompt { text, images: std::mem::take(&mut images) };
        let outcome = session.prompt(prompt, &|event| screen.show(event), stop.clone()).await;
        // That ends the claim.
        stop.cancel();
        match outcome {
            Ok(_) => screen.end_line()?,
            Err(Error::Aborted) if interrupt.is_cancelled() => return Ok(INTERRUPTED),
            Err(Error::Aborted) => writeln!(io::stderr(), "\n[stopped]")?,
            Err(error) if error.cause() == Some(Cause::SessionLost) => return Err(error.into()),
            Err(error) => screen.note(&format!("error: {error}"))?,
        }
    }
}

struct Editor {
    lines: DefaultEditor,
    history: PathBuf,
}

impl Editor {
    fn open(home: &Home) -> rustyline::Result<Self> {
        // The editor draws on the terminal itself, so stdout holds nothing but replies.
        let config = Config::builder().behavior(Behavior::PreferTerm);
        let mut lines =
            DefaultEditor::with_config(config.max_history_size(HISTORY_LINES)?.build())?;
        let history = home.own_folder().join("history");
        // Without its file, the history lasts as long as the conversation.
        let _ = std::fs::create_dir(home.own_folder());
        let _ = lines.load_history(&history);
        Ok(Self { lines, history })
    }

    /// `None` when the person leaves. Ctrl-C drops the line that is being typed.
    fn next_prompt(&mut self) -> rustyline::Result<Option<String>> {
        loop {
            let line = match self.lines.readline("> ") {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(None),
                line => line?,
            };
            match line.trim() {
                "" => {}
                "/exit" | "/quit" => return Ok(None),
                _ => {
                    self.lines.add_history_entry(&line)?;
                    let _ = self.lines.append_history(&self.history);
                    return Ok(Some(line));
                }
            }
        }
    }
}

/// Shows a reply as it comes, with each tool and warning on a line of its own.
#[derive(Default)]
struct Screen {
    is_in_line: AtomicBool,
}

impl Screen {
    fn show(&self, event: Event) {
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

    fn note(&self, line: &str) -> io::Result<()> {
        self.end_line()?;
        writeln!(io::stderr(), "{line}")
    }

    fn end_line(&self) -> io::Result<()> {
        if self.is_in_line.swap(false, Ordering::Relaxed) { writeln!(io::stdout()) } else { Ok(()) }
    }
}

/// A call's name and its first text, which is its command or its path where it has one.
fn describe(ToolCall { name, args }: &ToolCall) -> String {
    let subject = args.as_object().and_then(|args| args.values().find_map(|value| value.as_str()));
    let subject: String = subject.unwrap_or_default().chars().take(SUBJECT_LIMIT).collect();
    format!("[{name}] {}", subject.replace(char::is_control, " ")).trim_end().into()
}
