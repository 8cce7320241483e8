//! `fusion-hermes doctor`.

use std::io::{self, IsTerminal, Write};

use serde_json::json;

use super::{INTERRUPTED, Invocation, Outcome};
use crate::doctor::{Check, Doctor, Status};
use crate::hermes::Settings;

/// Check Hermes, its profile and the coding CLIs, and say how to mend what is wrong.
///
/// It calls no model unless asked to. The exit code is 1 if a check has failed; a warning marks
/// something optional.
#[derive(clap::Args)]
pub struct Args {
    /// The profile to check [default: the active one]
    #[arg(short, long)]
    profile: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also run one real turn, which costs a model call
    #[arg(long)]
    live: bool,
}

pub async fn run(args: Args, Invocation { env, package, interrupt }: Invocation) -> Outcome {
    let settings = Settings::resolve(&json!({ "profile": args.profile }), &env);
    let doctor = Doctor { settings, env: &env, package: &package, live: args.live };
    let Some(report) = interrupt.run_until_cancelled(doctor.examine()).await else {
        return Ok(INTERRUPTED);
    };
    let mut out = io::stdout();
    if args.json {
        writeln!(out, "{:#}", json!(report))?;
    } else {
        let in_colour = out.is_terminal() && env.setting("NO_COLOR").is_none();
        report.checks.iter().try_for_each(|check| writeln!(out, "{}", line(check, in_colour)))?;
    }
    Ok((!report.ok).into())
}

fn line(Check { name, status, detail, fix }: &Check, in_colour: bool) -> String {
    let (word, colour) = match status {
        Status::Ok => ("ok  ", 32),
        Status::Warning => ("warn", 33),
        Status::Failed => ("FAIL", 31),
    };
    let word = if in_colour { format!("\x1b[{colour}m{word}\x1b[0m") } else { word.into() };
    let fix = fix.as_ref().map(|fix| format!(". Run: {fix}")).unwrap_or_default();
    format!("{word}  {name:<12}  {}{fix}", detail.trim_end_matches('.'))
}
