//! `fusion-hermes setup`: shows what it will change in Hermes, asks, and changes it.

use std::io::{self, Write};

use super::{Invocation, Outcome};
use crate::doctor::needs_companion_copy;
use crate::hermes::setup::{Plan, SetupRequest, ShimChoice};
use crate::hermes::{Home, Install, Settings, Target, find_home};
use crate::process::{Environment, Lines};
use crate::shim::{self, doctor};

/// Add to a Hermes profile what a session cannot bring along.
///
/// That is Fusion's skill, and for a Hermes with a gateway the companion plugin. The flags add more.
/// A backup of config.yaml is kept if it is edited. `HERMES_BIN` and `HERMES_HOME` are honoured.
#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Args {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// The profile to set up [default: the active one]
    #[arg(short, long)]
    profile: Option<String>,
    /// Set up every profile
    #[arg(long, conflicts_with = "profile")]
    all_profiles: bool,
    /// Also register `fusion-hermes mcp`, through which Hermes supervises coding CLIs
    #[arg(long)]
    workers: bool,
    /// Also make a coding CLI the profile's model, behind a shim that Hermes starts when it needs it
    #[arg(long)]
    shim: bool,
    /// The CLI that answers [default: claude]
    #[arg(long, requires = "shim")]
    command: Option<String>,
    /// Its model [default: the CLI's]
    #[arg(long, requires = "shim")]
    model: Option<String>,
    /// Another CLI, which is asked when the first is out of quota
    #[arg(long, value_name = "COMMAND", requires = "shim")]
    fallback_command: Option<String>,
    /// Take away all that setup added, or with --workers or --shim only that
    #[arg(long)]
    undo: bool,
}

pub async fn run(
    args: Args,
    Invocation { mut env, package, interrupt, .. }: Invocation,
) -> Outcome {
    let settings = Settings::resolve(&serde_json::json!({ "profile": args.profile }), &env);
    let mut out = io::stdout();
    if !args.undo {
        writeln!(out, "Hermes: {}", Install::find(&settings.binary_path, &env)?.program.display())?;
    }
    let home = find_home(&settings, &mut env).await?;
    let homes = if args.all_profiles { Home::all(&env) } else { vec![home] };
    let undoes_all = args.undo && !args.workers && !args.shim;
    let shim = if args.shim && !args.undo {
        let choice = interrupt.run_until_cancelled(Box::pin(choose_cli(&args, &env))).await;
        Some(choice.ok_or("nothing was changed")??)
    } else {
        (args.shim || undoes_all).then(ShimChoice::default)
    };
    let mut plans = Vec::new();
    for home in &homes {
        let mut settings = settings.clone();
        settings.profile = Some(home.profile.clone());
        let companion = match Target::resolve(settings, env.clone(), None).await {
            Ok(target) if !args.undo && home.is_usable() => needs_companion_copy(&target).await,
            _ => undoes_all,
        };
        let request = SetupRequest {
            package: &package,
            env: &env,
            undo: args.undo,
            skill: !args.undo || undoes_all,
            companion,
            workers: args.workers || undoes_all,
            shim: shim.as_ref(),
        };
        plans.push(Plan::new(home, &request));
    }

    for (home, plan) in homes.iter().zip(&plans) {
        writeln!(out, "\nProfile \"{}\" ({})", home.profile, home.folder.display())?;
        plan.changes.iter().try_for_each(|change| writeln!(out, "  - {change}"))?;
        plan.notes.iter().chain(&plan.obstacles).try_for_each(|text| {
            writeln!(out, "  ! {}", text.replace('\n', "\n      ").trim_end())
        })?;
        if plan.changes.is_empty() && plan.obstacles.is_empty() {
            writeln!(out, "  Nothing to change.")?;
        }
    }

    let changes: Vec<_> = plans.iter().flat_map(|plan| &plan.changes).collect();
    if !changes.is_empty() {
        if !args.yes && !interrupt.run_until_cancelled(confirm()).await.unwrap_or(Ok(false))? {
            return Err("nothing was changed. Answer `y`, or pass --yes".into());
        }
        writeln!(out)?;
        for change in changes {
            let backup =
                change.apply().map_err(|error| format!("could not {change}\nbecause {error}"))?;
            backup
                .iter()
                .try_for_each(|path| writeln!(out, "The old file is kept as {}", path.display()))?;
        }
        writeln!(out, "Done.")?;
    }
    if plans.iter().any(|plan| !plan.obstacles.is_empty()) {
        return Err("what is marked with ! is left for you to do".into());
    }
    Ok(0)
}

/// Finds the CLIs, and says who will pay. One that is logged out would leave Hermes without a model.
async fn choose_cli(
    args: &Args,
    env: &Environment,
) -> Result<ShimChoice, Box<dyn std::error::Error + Send + Sync>> {
    let options = shim::Options {
        command: args.command.clone(),
        fallback_command: args.fallback_command.clone(),
        models: args.model.iter().cloned().collect(),
        ..shim::Options::default()
    };
    let (first, fallback) = doctor::find_clis(options, env).await?;
    for cli in std::iter::once(&first).chain(&fallback) {
        let login = cli
            .login
            .as_ref()
            .map_err(|problem| format!("nothing was changed, because {problem}"))?;
        writeln!(io::stdout(), "CLI: {} ({login})", cli.path.display())?;
    }
    Ok(ShimChoice {
        command: first.path,
        profile: first.profile.into(),
        fallback_command: fallback.map(|cli| cli.path),
        model: args.model.clone(),
        default_model: first.default_model,
        has_vision: !first.is_generic,
    })
}

async fn confirm() -> io::Result<bool> {
    write!(io::stdout(), "\nGo ahead? [y/N] ")?;
    io::stdout().flush()?;
    let answer = Lines::new(tokio::io::stdin(), 1 << 10).next().await?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
