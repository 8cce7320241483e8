//! The checks of a Hermes profile: its settings, and what `setup` puts into it.

use std::path::Path;

use super::{Check, PATIENCE, last_line};
use crate::hermes::companion::{self, Files};
use crate::hermes::profile::keys::{self, HOOKLESS_RUNTIME};
use crate::hermes::setup::skill::{self, Occupant, Skill};
use crate::hermes::{Home, Target};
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
            hermes(home, "config edit"),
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
    Check::warning(check.name, "not known while config.yaml is broken", hermes(home, "config edit"))
}

/// Only a model call could tell whether a key is still good.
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
        return Check::failed("provider", "none is configured", hermes(home, "model"));
    }
    let model = settings.model.as_deref().or_else(|| config.model()).unwrap_or("its default model");
    Check::ok("provider", format!("{}, with {model}", chosen.unwrap_or("chosen by Hermes")))
}

/// A warning for each setting of the profile that works against a session, and nothing otherwise.
pub fn check_conflicts(target: &Target) -> impl Iterator<Item = Check> {
    let home = &target.home;
    let terminal = keys::remote_terminal(&target.config).map(|backend| {
        let detail = format!("the back end \"{backend}\" cannot see a session's working folder");
        Check::warning("terminal", detail, hermes(home, "config set terminal.backend local"))
    });
    let runtime = keys::bypasses_hooks(target).then(|| {
        let detail = format!(
            "`{HOOKLESS_RUNTIME}` bypasses Hermes's hooks, so a session with Fusion's rules or tools \
             is refused; take it out of `api_mode` or `openai_runtime`"
        );
        Check::warning("runtime", detail, hermes(home, "config edit"))
    });
    terminal.into_iter().chain(runtime)
}

pub async fn check_companion(target: &Target) -> Check {
    const NAME: &str = "companion";
    let (home, folder) = (&target.home, companion::folder(&target.home).display().to_string());
    match companion::files(home) {
        Files::Users => {
            Check::warning(NAME, format!("{folder} is another plugin; rename it"), setup(home))
        }
        Files::Outdated => Check::warning(NAME, "from another release", setup(home)),
        _ if !companion::is_enabled(target) => Check::warning(
            NAME,
            "not set up, so Fusion's permission policy cannot be enforced",
            setup(home),
        ),
        _ if companion::loads(target, &Deadline::after(PATIENCE)).await => {
            Check::ok(NAME, format!("loads from {folder}"))
        }
        _ => Check::failed(
            NAME,
            "set up, but Hermes does not load it; is HERMES_SAFE_MODE set?",
            hermes(home, "plugins list"),
        ),
    }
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

fn setup(home: &Home) -> String {
    format!("fusion-hermes setup --profile {}", home.profile)
}

/// A command of Hermes, for this profile.
pub fn hermes(home: &Home, command: &str) -> String {
    format!("hermes -p {} {command}", home.profile)
}
