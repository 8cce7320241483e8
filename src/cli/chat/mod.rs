//! `fusion-hermes chat`: a session from a terminal or a script.

mod input;
mod screen;
mod terminal;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{INTERRUPTED, Invocation, Outcome};
use crate::hermes::profile::{session_index, store};
use crate::hermes::{Cause, Error, Event, Home, Prompt, Settings, Store, find_home, transport};
use crate::process::Environment;
use crate::session::{Options, Policy, Session, TERMINAL};
use screen::Screen;

/// Talk to Hermes, and print its exact replies.
///
/// Without a PROMPT it reads one from stdin, or, at a terminal, holds a conversation until /exit.
/// Replies go to stdout; tools, warnings and the session id go to stderr. Flags outrank the HERMES_*
/// variables of the same meaning.
#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// What to say. Put `--` first if it starts with a dash
    prompt: Vec<String>,
    /// What to say, as Hermes takes it
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "prompt")]
    query: Option<String>,
    /// Send stdin too, after the prompt
    #[arg(long)]
    stdin: bool,
    /// Attach a PNG, JPEG, GIF or WebP file to the first prompt. It can be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Go on with this session; `fusion-hermes sessions` lists them
    #[arg(short, long, value_name = "ID")]
    resume: Option<String>,
    /// Go on with the latest session that this command began
    #[arg(short, long = "continue", conflicts_with = "resume")]
    continues: bool,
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
    /// How Hermes is reached [default: auto]
    #[arg(long, value_parser = PossibleValuesParser::new(["auto"].into_iter().chain(transport::names())))]
    transport: Option<String>,
}

pub async fn run(args: Args, invocation: Invocation) -> Outcome {
    let Invocation { env, interrupt, ctrl_c, .. } = invocation;
    let text = args.query.clone().or((!args.prompt.is_empty()).then(|| args.prompt.join(" ")));
    let is_typed = text.is_none() && !args.stdin && io::stdin().is_terminal();
    let leaves_stdin = text.is_some() && !args.stdin;
    let mut prompt = Prompt::of_text(text.unwrap_or_default());
    prompt.images = args.image.iter().map(|path| input::image(path)).collect::<Result<_, _>>()?;

    let (settings, mut options) = args.into_session(env).await?;
    let home = find_home(&settings, &mut options.env.clone()).await?;
    options.is_interactive = is_typed && can_stay_open(&home, options.resume.clone()).await;
    let settings = if is_typed { settings } else { settings.without_spare() };
    let session = Session::open(settings, options).await?;
    let outcome = if is_typed {
        terminal::converse(&session, prompt.images, &home, &ctrl_c, &interrupt).await
    } else {
        answer_once(&session, prompt, leaves_stdin, &interrupt).await
    };
    let error = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Error>());
    let is_lost = error.and_then(Error::cause) == Some(Cause::SessionLost);
    if let Some(id) = session.id().await.filter(|_| !is_lost) {
        writeln!(io::stderr(), "session_id: {id}")?;
    }
    session.close().await;
    match outcome {
        Err(error) if is_lost => Err(format!("{error}; see `fusion-hermes sessions`").into()),
        outcome => outcome,
    }
}

impl Args {
    /// A session to go on with is looked for in every profile, unless one is named.
    async fn into_session(self, env: Environment) -> io::Result<(Settings, Options)> {
        let (mut profile, mut resume) = (self.profile, self.resume.filter(|id| !id.is_empty()));
        let (settings, mut located) =
            (Settings::resolve(&json!({ "profile": profile }), &env), env.clone());
        let home = find_home(&settings, &mut located).await.map_err(io::Error::other)?;
        if self.continues {
            let mut sessions = session_index::list(&[home]).await?.into_iter();
            let latest = sessions.rfind(|each| each.entry.purpose.as_deref() == Some(TERMINAL));
            let none = "this profile has no chat to continue; leave `--continue` out to begin one";
            resume = Some(latest.ok_or_else(|| io::Error::other(none))?.entry.id);
        } else if let (Some(id), None) = (&resume, &profile) {
            let sessions = session_index::list(&Home::all(&located)).await.unwrap_or_default();
            profile = sessions.into_iter().find(|each| each.entry.id == *id).map(|it| it.profile);
        }
        let set = json!({
            "profile": profile,
            "model": self.model,
            "provider": self.provider,
            "yolo": self.yolo.then_some(true),
            "maxTurns": self.max_turns,
            "cliTimeoutMs": self.timeout_ms,
            "transport": self.transport,
        });
        let settings = Settings::resolve(&set, &env);
        let options = Options {
            cwd: self.cwd,
            env,
            system_prompt: self.system.unwrap_or_default(),
            policy: Policy::read_only(self.read_only),
            session_purpose: Some(TERMINAL.into()),
            resume,
            ..Options::default()
        };
        Ok((settings, options))
    }
}

/// ACP does not load a session that Hermes's own client began.
async fn can_stay_open(home: &Home, resume: Option<String>) -> bool {
    let Some(id) = resume else { return true };
    let summaries = Store::of(home).summaries(vec![id]).await.into_iter().flatten();
    summaries.flatten().any(|summary| summary.source == store::SOURCE)
}

async fn answer_once(
    session: &Session,
    mut prompt: Prompt,
    leaves_stdin: bool,
    interrupt: &CancellationToken,
) -> Outcome {
    if !leaves_stdin {
        let Some(piped) = interrupt.run_until_cancelled(input::piped()).await else {
            return Ok(INTERRUPTED);
        };
        let parts = [prompt.text, piped?].into_iter().filter(|part| !part.is_empty());
        prompt.text = parts.collect::<Vec<_>>().join("\n\n");
    }
    let screen = io::stdout().is_terminal().then(Screen::default);
    let show = |event| match &screen {
        Some(screen) => screen.show(event),
        None => show_plainly(event),
    };
    let outcome = match session.prompt(prompt, &show, interrupt.clone()).await {
        Ok(_) => writeln!(io::stdout()).map(|()| 0),
        Err(Error::Aborted) => writeln!(io::stderr()).map(|()| INTERRUPTED),
        Err(error) => return Err(error.into()),
    };
    // By now even a slow writer has begun.
    if leaves_stdin && input::is_waiting() {
        writeln!(io::stderr(), "hint: stdin was not read; add --stdin to send it with the prompt")?;
    }
    Ok(outcome?)
}

/// For a script, which may rely on this form.
fn show_plainly(event: Event) {
    // A reader that has gone away is noticed when the reply ends.
    let _ = match event {
        Event::Text(text) => write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush()),
        Event::ToolStart(call) => writeln!(io::stderr(), "[{}]", call.name),
        Event::Warning(text) => writeln!(io::stderr(), "warning: {text}"),
        _ => Ok(()),
    };
}
