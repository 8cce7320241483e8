//! The checks of a Hermes profile: its settings, and what `setup` puts into it.

use std::path::Path;

use super::{Check, PATIENCE, gateway, last_line};
use crate::bridge::Findings;
use crate::hermes::profile::keys::{self, HOOKLESS_RUNTIME, MANAGED_WORKERS};
use crate::hermes::setup::companion::{self, Files};
use crate::hermes::setup::skill::{self, Occupant, Skill};
use crate::hermes::setup::workers;
use crate::hermes::transport::gateway::companion::{self as in_gateway, Presence};
use crate::hermes::{Cause, Features, Home, Target, transport};
use crate::process::Deadline;

pub fn check_profile(Target { home, config, .. }: &Target) -> Check {
    let name = &home.profile;
    if !home.is_usable() {
        Check::failed(
            "profile",
            format!("\"{name}\" does not exist"),
            format!("hermes -p default profile create {name}"),
        )
    } else if let Some(problem) = &config.problem {
        Check::failed(
            "profile",
            format!("{}: {}", home.config_path().display(), last_line(problem)),
            home.command("config edit"),
        )
    } else {
        Check::ok("profile", format!("{name} at {}", home.folder.display()))
    }
}

/// A check that rests on `config.yaml`. While that cannot be read, its finding would mislead.
pub fn unless_unreadable(check: Check, Target { home, config, .. }: &Target) -> Check {
    if config.problem.is_none() {
        return check;
    }
    Check::warning(check.name, "not known while config.yaml is broken", home.command("config edit"))
}

/// What the profile names. Only a model call could tell whether a key is still good.
pub fn check_provider(Target { settings, home, config, env, .. }: &Target) -> Check {
    let chosen = settings
        .provider
        .as_deref()
        .or_else(|| config.text("model.provider"))
        .filter(|name| *name != "auto");
    let is_key = |name: &str| name.ends_with("_API_KEY") || name == "ANTHROPIC_TOKEN";
    let has_key = env.iter().any(|(name, value)| is_key(name) && !value.is_empty())
        || config.variables().any(is_key);
    let has_login = || home.folder.join("auth.json").is_file();
    if chosen.is_none() && config.text("model.base_url").is_none() && !has_key && !has_login() {
        return Check::failed("provider", "none is configured", home.command("model"));
    }
    let model = settings.model.as_deref().or_else(|| config.model()).unwrap_or("its default model");
    Check::ok("provider", format!("{}, with {model}", chosen.unwrap_or("chosen by Hermes")))
}

/// A warning for each setting of the profile that works against a session, and nothing otherwise.
pub fn check_conflicts(target: &Target) -> impl Iterator<Item = Check> {
    let home = &target.home;
    let terminal = keys::remote_terminal(&target.config).map(|backend| {
        let detail = format!("the back end \"{backend}\" cannot see a session's working folder");
        Check::warning("terminal", detail, home.command("config set terminal.backend local"))
    });
    let runtime = keys::bypasses_hooks(target).then(|| {
        let detail = format!(
            "`{HOOKLESS_RUNTIME}` bypasses Hermes's hooks, so a session with Fusion's rules or tools \
             is refused; take it out of `api_mode` or `openai_runtime`"
        );
        Check::warning("runtime", detail, home.command("config edit"))
    });
    let workers = (target.config.get(MANAGED_WORKERS) == true).then(|| {
        let detail = format!("with `{MANAGED_WORKERS}`, a gateway refuses every turn of Fusion's");
        Check::warning(
            "gateway",
            detail,
            home.command(&format!("config set {MANAGED_WORKERS} false")),
        )
    });
    terminal.into_iter().chain(runtime).chain(workers)
}

/// The checks of the provider and of the companion, which has Hermes build an agent as a session does.
pub async fn check_agent(target: &Target) -> [Check; 2] {
    const NAME: &str = "companion";
    const UPDATE: &str = "update this package, or go back to the earlier Hermes";
    let (home, as_configured) = (&target.home, check_provider(target));
    let findings = match try_companion(target).await {
        Ok(Tried::InOwnProcess(findings)) => findings,
        Ok(Tried::InGateway(Presence::Answers { is_outdated: true })) => {
            let detail = "answers, but the gateway runs Hermes as it was before its last update";
            return [as_configured, Check::warning(NAME, detail, home.command("gateway restart"))];
        }
        Ok(Tried::InGateway(presence)) => {
            return [as_configured, Check::ok(NAME, gateway::describe(presence))];
        }
        Err(reason) => return [as_configured, without_companion(home, &reason)],
    };
    let Findings { problem, moved, moved_optional } = findings;
    let provider = match problem.filter(|_| moved.is_empty()) {
        Some(problem) if Cause::of(&problem) == Some(Cause::NotConfigured) => {
            Check::failed("provider", problem, home.command("model"))
        }
        Some(problem) => Check::failed("provider", problem, home.command("config edit")),
        None => as_configured,
    };
    let gone = |names: &[String]| format!("this Hermes no longer has {}", names.join(", "));
    let companion = match (&*moved, &*moved_optional) {
        ([], []) => Check::ok(NAME, "loads"),
        ([], names) => Check::warning(NAME, gone(names), UPDATE),
        (names, _) => Check::failed(NAME, gone(names), UPDATE),
    };
    [provider, companion]
}

enum Tried {
    InOwnProcess(Findings),
    InGateway(Presence),
}

/// The features come first, because they tell how the companion can be brought in.
async fn prepare_companion(target: &Target, deadline: &Deadline) -> Result<Features, String> {
    let features = target.install.features(&target.env, deadline).await;
    let features = features.map_err(|error| error.to_string())?;
    companion::prepare(target).await.map(|()| features)
}

async fn try_companion(target: &Target) -> Result<Tried, String> {
    let deadline = Deadline::after(PATIENCE);
    let features = prepare_companion(target, &deadline).await?;
    let tried = if features.gateway {
        deadline
            .run(in_gateway::presence(target))
            .await
            .unwrap_or_else(|late| Err(late.into()))
            .map(Tried::InGateway)
    } else {
        transport::companion::check(target, features, &deadline).await.map(Tried::InOwnProcess)
    };
    tried.map_err(|error| error.to_string())
}

/// Whether `setup` must put a copy of the companion into this profile, or keep the one that is there.
pub async fn needs_companion_copy(target: &Target) -> bool {
    if matches!(companion::files(&target.home), Files::Current | Files::Outdated) {
        return true;
    }
    let features = target.install.features(&target.env, &Deadline::after(PATIENCE)).await;
    // Only starting Hermes shows what a wrapper does, and that takes seconds.
    features.is_ok_and(|features| features.gateway)
        || target.install.is_wrapped() && try_companion(target).await.is_err()
}

/// What keeps the companion out of this profile, as far as that shows without an agent.
pub async fn check_companion_files(target: &Target) -> Option<Check> {
    let reason = prepare_companion(target, &Deadline::after(PATIENCE)).await.err()?;
    Some(without_companion(&target.home, &reason))
}

fn without_companion(home: &Home, reason: &str) -> Check {
    let detail = format!("a session with Fusion's rules or tools is refused, because {reason}");
    Check::failed("companion", detail, setup(home))
}

pub fn check_skill(home: &Home, package: &Path) -> Check {
    let source = package.join("skills").join(skill::FUSION);
    let skill = Skill { name: skill::FUSION, source: &source, home };
    let folder = skill.target().display().to_string();
    match skill.occupant() {
        Occupant::Current => Check::ok("skill", folder),
        Occupant::Nothing => Check::warning("skill", "not installed", setup(home)),
        Occupant::Earlier => Check::warning("skill", "from another install", setup(home)),
        Occupant::Users => {
            Check::warning("skill", format!("{folder} is your own; rename it"), setup(home))
        }
    }
}

/// `None` unless the entry that `setup --workers` has written no longer starts.
pub fn check_workers(Target { home, config, .. }: &Target) -> Option<Check> {
    let gone = workers::dead_path(config)?;
    Some(Check::failed("workers", format!("{} is gone", gone.display()), setup(home)))
}

fn setup(home: &Home) -> String {
    format!("fusion-hermes setup --profile {}", home.profile)
}
