//! `fusion-hermes doctor`.

use std::io::{self, IsTerminal, Write};

use serde_json::json;

use super::{INTERRUPTED, Invocation, Outcome};
use crate::doctor::conformance::Conformance;
use crate::doctor::{Check, Doctor, Status};
use crate::hermes::Settings;
use crate::process::Environment;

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
    /// Instead, run this Hermes through each promise of this package, in a scratch home and on a
    /// scripted model. It takes a minute or two
    #[arg(long, conflicts_with_all = ["profile", "live"])]
    conformance: bool,
}

pub async fn run(args: Args, Invocation { env, package, interrupt, .. }: Invocation) -> Outcome {
    let settings = Settings::resolve(&json!({ "profile": args.profile }), &env);
    let show = |check: &Check| {
        if !args.json {
            show(check, &env);
        }
    };
    let report = if args.conformance {
        Box::pin(Conformance { settings, env: &env, show: &show }.run(&interrupt)).await?
    } else {
        let doctor =
            Doctor { settings, env: &env, package: &package, live: args.live, asks_fusion: true };
        let report = interrupt.run_until_cancelled(doctor.examine()).await;
        report.inspect(|report| report.checks.iter().for_each(show))
    };
    let Some(report) = report else { return Ok(INTERRUPTED) };
    if args.json {
        writeln!(io::stdout(), "{:#}", json!(report))?;
    }
    Ok((!report.ok).into())
}

pub(super) fn show(check: &Check, env: &Environment) {
    let in_colour = io::stdout().is_terminal() && env.setting("NO_COLOR").is_none();
    // With stdout closed, the exit code still tells the result.
    let _ = writeln!(io::stdout(), "{}", line(check, in_colour));
}

fn line(Check { name, status, detail, fix }: &Check, in_colour: bool) -> String {
    let (word, colour) = match status {
        Status::Ok => ("ok  ", 32),
        Status::Warning => ("warn", 33),
        Status::Failed => ("FAIL", 31),
    };
    let word = if in_colour { format!("\x1b[{colour}m{word}\x1b[0m") } else { word.into() };
    let fix = fix.as_ref().map(|fix| format!(". Run: {fix}")).unwrap_or_default();
    format!("{word}  {name:<16}  {}{fix}", detail.trim_end_matches('.'))
}
