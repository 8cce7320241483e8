//! The conversation at a terminal.

use std::io::{self, Write};
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio_util::sync::CancellationToken;

use super::person::Person;
use super::screen::Screen;
use crate::blocking::unblock;
use crate::cli::{CtrlC, INTERRUPTED, Outcome};
use crate::hermes::{Cause, Error, Home, Image, Prompt};
use crate::session::Session;

const HISTORY_LINES: usize = 1000;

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
        let prompt = Prompt { images: std::mem::take(&mut images), ..Prompt::of_text(text) };
        let person = Person { show: &|event| screen.show(event), screen: &screen, stop: &stop };
        let outcome = session.prompt(prompt, &person, stop.clone()).await;
        // That ends the claim.
        stop.cancel();
        match outcome {
            Ok(_) => screen.end_line()?,
            Err(Error::Aborted) if interrupt.is_cancelled() => return Ok(INTERRUPTED),
            Err(Error::Aborted) => writeln!(io::stderr(), "\n[stopped]")?,
            Err(error @ Error::BudgetExceeded(_)) => return Err(error.into()),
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
