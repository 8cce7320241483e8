//! `fusion-hermes chat`: a session from a terminal.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::{INTERRUPTED, Invocation, Outcome};
use crate::hermes::{Cause, Error, Event, Prompt, REPLY_LIMIT, Settings, transport};
use crate::process::Lines;
use crate::session::{Options, Policy, Session};

/// Talk to Hermes, and print its exact replies.
///
/// Only without a PROMPT does it read one from stdin, or, at a terminal, one for each line until Ctrl-D.
/// Replies go to stdout; tools, warnings and the session id go to stderr. Flags outrank the HERMES_*
/// variables of the same meaning.
#[derive(clap::Args)]
pub struct Args {
    /// What to say. Put `--` first if it starts with a dash
    prompt: Vec<String>,
    /// Go on with this session
    #[arg(short, long, value_name = "ID")]
    resume: Option<String>,
    /// The Hermes profile [default: the active one]
    #[arg(short, long)]
    profile: Option<String>,
    /// The model [default: the profile's]
    #[arg(short, long)]
    model: Option<String>,
    /// The provider [default: the profile's]
    #[arg(long)]
    provider: Option<String>,
    /// Text to add to Hermes's system prompt
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The folder to work in [default: this one]
    #[arg(long, value_name = "FOLDER")]
    cwd: Option<PathBuf>,
    /// Write no files and run no commands
    #[arg(long)]
    read_only: bool,
    /// Run dangerous commands too
    #[arg(long)]
    yolo: bool,
    /// The most model calls for one prompt [default: 12]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// The most time for one prompt [default: 300000]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout_ms: Option<u64>,
    /// `acp` streams, and answers follow-ups at once [default: auto]
    #[arg(long, value_parser = PossibleValuesParser::new(["auto"].into_iter().chain(transport::names())))]
    transport: Option<String>,
}

pub async fn run(args: Args, Invocation { env, interrupt, .. }: Invocation) -> Outcome {
    let set = json!({
        "profile": args.profile,
        "model": args.model,
        "provider": args.provider,
        "yolo": args.yolo.then_some(true),
        "maxTurns": args.max_turns,
        "cliTimeoutMs": args.timeout_ms,
        "transport": args.transport,
    });
    let settings = Settings::resolve(&set, &env);
    let mut prompts = Prompts::new(&args.prompt);
    let is_one_shot = !matches!(prompts, Prompts::Typed(_));
    let settings = if is_one_shot { settings.without_spare() } else { settings };
    let options = Options {
        cwd: args.cwd,
        env,
        system_prompt: args.system.unwrap_or_default(),
        policy: Policy::read_only(args.read_only),
        resume: args.resume,
        ..Options::default()
    };
    let session = Session::open(settings, options).await?;

    let outcome = loop {
        let text = match interrupt.run_until_cancelled(prompts.next()).await.transpose()? {
            Some(Some(text)) => text,
            Some(None) => break Ok(0),
            None => break Ok(INTERRUPTED),
        };
        match session.prompt(Prompt::of_text(text), &show, interrupt.clone()).await {
            Ok(_) => writeln!(io::stdout())?,
            Err(Error::Aborted) => {
                break writeln!(io::stderr()).map(|()| INTERRUPTED).map_err(Into::into);
            }
            Err(error) if error.cause() == Some(Cause::SessionLost) => return Err(error.into()),
            Err(error) if matches!(prompts, Prompts::Typed(_)) => {
                writeln!(io::stderr(), "error: {error}")?;
            }
            Err(error) => break Err(error.into()),
        }
    };
    if let Some(id) = session.id().await {
        writeln!(io::stderr(), "session_id: {id}")?;
    }
    session.close().await;
    outcome
}

enum Prompts {
    Given(Option<String>),
    Piped,
    Typed(Lines<tokio::io::Stdin>),
}

impl Prompts {
    fn new(words: &[String]) -> Self {
        match words {
            [] if io::stdin().is_terminal() => {
                Self::Typed(Lines::new(tokio::io::stdin(), REPLY_LIMIT))
            }
            [] => Self::Piped,
            words => Self::Given(Some(words.join(" "))),
        }
    }

    async fn next(&mut self) -> io::Result<Option<String>> {
        match self {
            Self::Given(prompt) => Ok(prompt.take()),
            Self::Piped => {
                *self = Self::Given(None);
                let mut text = String::new();
                if tokio::io::stdin().take(REPLY_LIMIT as u64 + 1).read_to_string(&mut text).await?
                    > REPLY_LIMIT
                {
                    return Err(io::Error::other(format!(
                        "the prompt is longer than {} MiB",
                        REPLY_LIMIT >> 20
                    )));
                }
                Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
            }
            Self::Typed(lines) => loop {
                write!(io::stderr(), "> ")?;
                match lines.next().await? {
                    Some(line) if line.trim().is_empty() => {}
                    line => return Ok(line),
                }
            },
        }
    }
}

fn show(event: Event) {
    // A reader that has gone away is noticed when the reply ends.
    let _ = match event {
        Event::Text(text) => write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush()),
        Event::ToolStart(call) => writeln!(io::stderr(), "[{}]", call.name),
        Event::Warning(text) => writeln!(io::stderr(), "warning: {text}"),
        _ => Ok(()),
    };
}
