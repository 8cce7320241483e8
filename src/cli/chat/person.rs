//! The person at the terminal, as the host of a prompt.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::screen::Screen;
use crate::blocking::unblock;
use crate::hermes::Event;
use crate::session::{ApprovalRequest, Host, Question};

/// Is shown the events, and is asked before a dangerous command.
pub struct Person<'a> {
    pub show: &'a (dyn Fn(Event) + Sync),
    pub screen: &'a Screen,
    /// Stops the prompt. While a question is open, Ctrl-C is a key and raises no signal.
    pub stop: &'a CancellationToken,
}

impl Host for Person<'_> {
    fn emit(&self, event: Event) {
        (self.show)(event);
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, String>> {
        async move {
            let Question::Approve(request) = question else { return Ok(Value::Null) };
            self.screen.note(&describe(&request)).map_err(|error| error.to_string())?;
            let typed = unblock(read_answer).await;
            if matches!(typed, Err(ReadlineError::Interrupted)) {
                self.stop.cancel();
            }
            Ok(typed.is_ok_and(|line| matches!(&*line.trim().to_lowercase(), "y" | "yes")).into())
        }
        .boxed()
    }
}

fn read_answer() -> rustyline::Result<String> {
    let config = Config::builder().behavior(Behavior::PreferTerm).build();
    DefaultEditor::with_config(config)?.readline("Run it? [y/N] ")
}

/// Shows the whole command. A character that could hide a part of it is spelt out.
fn describe(ApprovalRequest { args, danger, .. }: &ApprovalRequest) -> String {
    let visible = |text: &str| -> String {
        let spelt = text.chars().map(|sign| match sign {
            '\n' => "\n  ".into(),
            '"' | '\'' | '\\' => sign.to_string(),
            _ => sign.escape_debug().to_string(),
        });
        spelt.collect()
    };
    let (danger, command) = (danger.as_deref(), args["command"].as_str());
    let [danger, command] = [danger, command].map(|text| visible(text.unwrap_or_default()));
    format!("Hermes finds this command dangerous ({danger}):\n  {command}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_command_can_be_hidden() {
        let args = serde_json::json!({ "command": "rm -r 'é'\r\u{1b}[2K\u{202e}ls\npwd" });
        let request = ApprovalRequest { name: String::new(), args, danger: Some("delete".into()) };
        let shown = "(delete):\n  rm -r 'é'\\r\\u{1b}[2K\\u{202e}ls\n  pwd";
        assert!(describe(&request).ends_with(shown), "{}", describe(&request));
    }
}
