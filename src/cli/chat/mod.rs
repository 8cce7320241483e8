//! `fusion-hermes chat`: a session from a terminal or a script.

mod input;
mod person;
mod report;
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
use crate::session::{Answer, Approvals, Options, Policy, Session, TERMINAL};
use person::Person;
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
    /// Print each event as a line of JSON, and last the result or the error
    #[arg(long)]
    json: bool,
    /// Have the answer fit the JSON Schema in this file, and print only that JSON
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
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
    /// Run dangerous commands without asking. Away from a terminal they are otherwise refused
    #[arg(long)]
    yolo: bool,
    /// The most model calls for one prompt [default: 12]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// The most time for one prompt [default: 300000]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout_ms: Option<u64>,
    /// Stop once this many US dollars are spent, by Hermes's estimate
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_usd: Option<f64>,
    /// How Hermes is reached [default: auto]
    #[arg(long, value_parser = PossibleValuesParser::new(["auto"].into_iter().chain(transport::names())))]
    transport: Option<String>,
}

pub async fn run(args: Args, invocation: Invocation) -> Outcome {
    let is_json = args.json;
    let failure = match chat(args, invocation).await {
        Ok(code) => return Ok(code),
        Err(failure) => failure,
    };
    // What fails outside the session is a flag, a file or stdin.
    let error = failure
        .downcast()
        .map_or_else(|other| Error::InvalidInput(other.to_string()), |error| *error);
    if is_json {
        report::end_as_json(Err(&error))?;
    }
    match error {
        Error::Aborted => Ok(INTERRUPTED),
        lost if lost.cause() == Some(Cause::SessionLost) => {
            Err(format!("{lost}; see `fusion-hermes sessions`").into())
        }
        error => Err(error.into()),
    }
}

async fn chat(args: Args, invocation: Invocation) -> Outcome {
    let Invocation { env, interrupt, ctrl_c, .. } = invocation;
    let text = args.query.clone().or((!args.prompt.is_empty()).then(|| args.prompt.join(" ")));
    let form = match (args.json, &args.schema) {
        (true, _) => Form::Events,
        (false, Some(_)) => Form::Output,
        (false, None) => Form::Reply,
    };
    let is_typed = text.is_none() && !args.stdin && io::stdin().is_terminal();
    if is_typed && form != Form::Reply {
        return Err("`--json` and `--schema` are for one prompt; give it as an argument".into());
    }
    let leaves_stdin = text.is_some() && !args.stdin;
    let mut prompt = Prompt::of_text(text.unwrap_or_default());
    prompt.images = args.image.iter().map(|path| input::image(path)).collect::<Result<_, _>>()?;
    prompt.schema = args.schema.as_deref().map(input::schema).transpose()?;

    let (settings, mut options) = args.into_session(env).await?;
    let home = find_home(&settings, &mut options.env.clone()).await?;
    options.is_interactive = is_typed && can_stay_open(&home, options.resume.clone()).await;
    if io::stdin().is_terminal() && io::stderr().is_terminal() && !options.policy.read_only {
        options.approvals = Approvals::DangerousCommands;
    }
    let settings = if is_typed { settings } else { settings.without_spare() };
    let session = Session::open(settings, options).await?;
    let outcome = if is_typed {
        terminal::converse(&session, prompt.images, &home, &ctrl_c, &interrupt).await
    } else {
        answer_once(&session, prompt, form, leaves_stdin, &interrupt).await
    };
    let error = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Error>());
    if matches!(error, Some(Error::Aborted)) {
        writeln!(io::stderr())?;
    }
    let is_lost = error.and_then(Error::cause) == Some(Cause::SessionLost);
    if let Some(id) = session.id().await.filter(|_| !is_lost) {
        writeln!(io::stderr(), "session_id: {id}")?;
    }
    session.close().await;
    outcome
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0);
    amount.ok_or("give a number above 0, such as 0.5")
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
            "budgetUsd": self.budget_usd,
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

/// What goes to stdout.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Reply,
    /// Only the JSON that fits the schema, so that no earlier text or answer spoils it.
    Output,
    Events,
}

async fn answer_once(
    session: &Session,
    mut prompt: Prompt,
    form: Form,
    leaves_stdin: bool,
    interrupt: &CancellationToken,
) -> Outcome {
    if !leaves_stdin {
        let piped = interrupt.run_until_cancelled(input::piped()).await.ok_or(Error::Aborted)?;
        let parts = [prompt.text, piped?].into_iter().filter(|part| !part.is_empty());
        prompt.text = parts.collect::<Vec<_>>().join("\n\n");
    }
    let (screen, is_watched) = (Screen::default(), io::stdout().is_terminal());
    let show = |event| match (form, event) {
        (Form::Events, event) => report::show_as_json(event),
        (Form::Output, Event::Text(_)) => {}
        (_, event) if is_watched => screen.show(event),
        (_, event) => report::show_plainly(event),
    };
    let person = Person { show: &show, screen: &screen, stop: interrupt };
    let outcome = session.prompt(prompt, &person, interrupt.clone()).await;
    match (form, outcome) {
        (Form::Events, Ok(answer)) => report::end_as_json(Ok(&answer))?,
        (_, Ok(Answer { output: Some(output), .. })) => writeln!(io::stdout(), "{output}")?,
        (_, Ok(_)) => writeln!(io::stdout())?,
        (Form::Output, Err(Error::InvalidOutput { problem, text })) => {
            return Err(format!("{problem}. It was:\n{text}").into());
        }
        (_, Err(error)) => return Err(error.into()),
    }
    // By now even a slow writer has begun.
    if leaves_stdin && input::is_waiting() {
        writeln!(io::stderr(), "hint: stdin was not read; add --stdin to send it with the prompt")?;
    }
    Ok(0)
}
