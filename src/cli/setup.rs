//! `fusion-hermes setup`: shows what it will change in Hermes, asks, and changes it.

use std::io::{self, Write};

use super::{Invocation, Outcome};
use crate::blocking::unblock;
use crate::coder::Profile;
use crate::doctor::{bring_companion_into_gateway, needs_companion_copy, profiles_to_set_up};
use crate::hermes::setup::shim_plugin::Stored;
use crate::hermes::setup::{Plan, SetupRequest, ShimChoice, lock};
use crate::hermes::{Home, Install, Settings, Target, find_home};
use crate::process::{Environment, Lines};
use crate::shim::{self, doctor, on_demand};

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
    /// The profile to set up [default: the active one, or for a Hermes with a gateway all]
    #[arg(short, long)]
    pub profile: Option<String>,
    /// Set up every profile
    #[arg(long, conflicts_with = "profile")]
    all_profiles: bool,
    /// Also replace the Hermes plugin of a running Fusion with this one, and then run the doctor
    #[arg(long)]
    pub fusion: bool,
    /// Fusion's port [default: 4040]
    #[arg(long, requires = "fusion")]
    pub port: Option<u16>,
    /// Also register `fusion-hermes mcp`, through which Hermes supervises coding CLIs
    #[arg(long)]
    pub workers: bool,
    /// Also make a coding CLI the profile's model, behind a shim that Hermes starts when it needs it
    #[arg(long)]
    pub shim: bool,
    /// The CLI that answers [default: the profile's, or else claude]
    #[arg(long, requires = "shim")]
    command: Option<String>,
    /// Its model [default: the CLI's]
    #[arg(long, requires = "shim")]
    model: Option<String>,
    /// Another CLI, which is asked when the first is out of quota
    #[arg(long, value_name = "COMMAND", requires = "shim")]
    fallback_command: Option<String>,
    /// Take away all that setup added, or with --fusion, --workers or --shim only that
    #[arg(long)]
    pub undo: bool,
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
    let homes = if args.all_profiles {
        Home::all(&env)
    } else if args.profile.is_some() || args.workers || args.shim {
        vec![home]
    } else {
        profiles_to_set_up(&settings, &env, home).await
    };
    let undoes_all = args.undo && !args.workers && !args.shim;
    let (mut plans, mut locks) = (Vec::new(), Vec::new());
    for home in &homes {
        let mut settings = settings.clone();
        settings.profile = Some(home.profile.clone());
        let companion = match Target::resolve(settings, env.clone(), None).await {
            Ok(target) if !args.undo && home.is_usable() => needs_companion_copy(&target).await,
            _ => undoes_all,
        };
        let locked = home.clone();
        let lock = interrupt.run_until_cancelled(unblock(move || lock(&locked))).await;
        locks.push(lock.ok_or("nothing was changed")??);
        let shim = if args.shim && !args.undo {
            let choice = interrupt.run_until_cancelled(Box::pin(choose_cli(&args, &env, home)));
            Some(choice.await.ok_or("nothing was changed")??)
        } else {
            (args.shim || undoes_all).then(ShimChoice::default)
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

    if plans.iter().any(|plan| !plan.changes.is_empty()) {
        if !args.yes && !interrupt.run_until_cancelled(confirm()).await.unwrap_or(Ok(false))? {
            return Err("nothing was changed. Answer `y`, or pass --yes".into());
        }
        writeln!(out)?;
        for plan in &plans {
            if let Some(backup) = plan.apply()? {
                writeln!(out, "The old file is kept as {}", backup.display())?;
            }
        }
        writeln!(out, "Done.")?;
    }
    if plans.iter().any(|plan| !plan.obstacles.is_empty()) {
        return Err(
            "a profile was left as it is. Do what is marked with !, and run this again".into()
        );
    }
    let mut is_done = true;
    for home in homes.iter().filter(|_| !args.undo) {
        let profile = &home.profile;
        match bring_companion_into_gateway(&settings, &env, home).await {
            Some(Ok(state)) => writeln!(out, "The companion of \"{profile}\" {state}.")?,
            Some(Err(reason)) => {
                is_done = false;
                writeln!(out, "! The companion of \"{profile}\" does not answer: {reason}")?;
            }
            None => {}
        }
    }
    if !is_done {
        return Err("what is marked with ! is left for you to do".into());
    }
    Ok(0)
}

/// Finds the CLIs, and says who will pay. One that is logged out would leave Hermes without a model.
/// What no flag changes stays as the profile has it.
async fn choose_cli(
    args: &Args,
    env: &Environment,
    home: &Home,
) -> Result<ShimChoice, Box<dyn std::error::Error + Send + Sync>> {
    let earlier = Stored::of(home)?.map(|stored| stored.settings);
    let options = earlier.as_ref().map(on_demand::options).transpose()?.unwrap_or_default();
    let program = |flag: &Option<String>, option| {
        flag.clone().or_else(|| Some(earlier.as_ref()?.program(option)?.into()))
    };
    let options = shim::Options {
        command: program(&args.command, "command"),
        profile: if args.command.is_some() { Profile::Auto } else { options.profile },
        fallback_command: program(&args.fallback_command, "fallbackCommand"),
        models: args.model.iter().cloned().collect(),
        cache_path: None,
        ..options
    };
    let (first, fallback) = doctor::find_clis(options, env).await?;
    let mut needed = earlier.map(|settings| settings.shared_variables).unwrap_or_default();
    for cli in std::iter::once(&first).chain(&fallback) {
        let login = cli
            .login
            .as_ref()
            .map_err(|problem| format!("nothing was changed, because {problem}"))?;
        writeln!(io::stdout(), "CLI: {} ({login})", cli.path.display())?;
        needed.extend(on_demand::variables::needed_by(cli.profile, login));
    }
    let variables = on_demand::variables::select(env, &needed);
    let names: Vec<_> = variables.keys().map(String::as_str).collect();
    writeln!(io::stdout(), "Variables kept for the shim: {}", names.join(", "))?;
    Ok(ShimChoice {
        command: first.path,
        profile: Some(first.profile),
        fallback_command: fallback.map(|cli| cli.path),
        model: args.model.clone(),
        default_model: first.default_model,
        has_vision: !first.is_generic,
        variables: Some(variables),
    })
}

async fn confirm() -> io::Result<bool> {
    write!(io::stdout(), "\nGo ahead? [y/N] ")?;
    io::stdout().flush()?;
    let answer = Lines::new(tokio::io::stdin(), 1 << 10).next().await?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
