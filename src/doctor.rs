//! Checks everything that this package depends on, without calling a model.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use ts_rs::TS;

use crate::bridge::{self, Bridge};
use crate::coder::Coder;
use crate::hermes::companion::{self, Files};
use crate::hermes::skill::{self, Occupant, Skill};
use crate::hermes::{Error, Home, Prompt, Settings, Target, probe};
use crate::process::{Deadline, Environment, Launch};
use crate::session::{Options, Session};

/// For each program that is asked. They are asked at the same time.
const PATIENCE: Duration = Duration::from_secs(30);
const INSTALL_HERMES: &str = "pipx install --force 'hermes-agent[acp,mcp]'";

#[derive(Debug, Serialize, TS)]
#[ts(rename = "DoctorReport")]
pub struct Report {
    /// No check has failed.
    pub ok: bool,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize, TS)]
#[ts(rename = "DoctorCheck", optional_fields)]
pub struct Check {
    pub name: &'static str,
    /// A warning marks something optional.
    #[ts(inline)]
    pub status: Status,
    pub detail: String,
    /// The command that mends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Sessions work without it, but can do less.
    Warning,
    Failed,
}

impl Check {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: Status::Ok, detail: detail.into(), fix: None }
    }

    fn warning(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, status: Status::Warning, detail: detail.into(), fix: Some(fix.into()) }
    }

    fn failed(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(name, detail, fix) }
    }
}

pub struct Doctor<'a> {
    pub settings: Settings,
    pub env: &'a Environment,
    /// The folder that this package is installed in.
    pub package: &'a Path,
    /// Also run one real turn.
    pub live: bool,
}

impl Doctor<'_> {
    pub async fn examine(&self) -> Report {
        let (arch, os) = (std::env::consts::ARCH, std::env::consts::OS);
        let addon = Check::ok("addon", format!("{} for {os} on {arch}", env!("CARGO_PKG_VERSION")));
        let coders = join_all(Coder::ALL.map(|coder| check_coder(coder, self.env)));
        let (hermes, coders) = tokio::join!(Box::pin(self.check_hermes()), coders);
        let checks: Vec<_> = std::iter::once(addon).chain(hermes).chain(coders).collect();
        Report { ok: checks.iter().all(|check| check.status != Status::Failed), checks }
    }

    async fn check_hermes(&self) -> Vec<Check> {
        let target = match Target::resolve(self.settings.clone(), self.env.clone(), None).await {
            Ok(target) => target,
            Err(Error::BadProfile { name }) => {
                return vec![Check::failed(
                    "profile",
                    format!("\"{name}\" is no profile name"),
                    "hermes profile list",
                )];
            }
            Err(_) => {
                let detail = format!(
                    "`{}` was not found; if it is installed, set HERMES_BIN",
                    self.settings.binary_path
                );
                return vec![Check::failed("hermes", detail, INSTALL_HERMES)];
            }
        };
        let profile = check_profile(&target);
        if !target.home.is_usable() {
            // With a sticky profile that is gone, Hermes does not even tell its version.
            return vec![profile];
        }
        let (probe, companion) = tokio::join!(
            probe::probe(&self.settings.binary_path, self.env, PATIENCE),
            check_companion(&target)
        );
        let mut checks = match probe.version {
            Ok(version) => vec![Check::ok(
                "hermes",
                format!("{version} at {}", target.install.program.display()),
            )],
            Err(reason) => {
                return vec![Check::failed("hermes", last_line(&reason), INSTALL_HERMES)];
            }
        };
        checks.extend(check_features(&target).await);
        checks.extend([
            profile,
            check_provider(&target),
            self.check_skill(&target.home),
            companion,
        ]);
        if self.live {
            checks.push(self.check_turn(&target.home).await);
        }
        checks
    }

    fn check_skill(&self, home: &Home) -> Check {
        let source = self.package.join("skills").join(skill::FUSION);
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

    async fn check_turn(&self, home: &Home) -> Check {
        let turn = async {
            let options = Options { env: self.env.clone(), ..Options::default() };
            let session = Session::open(self.settings.clone(), options).await?;
            let prompt =
                Prompt::of_text("This is a connection test. Reply with the one word: ready");
            let reply = session.prompt(prompt, &|_| {}, CancellationToken::new()).await;
            session.close().await;
            reply
        };
        match turn.await {
            Ok(reply) => Check::ok(
                "live turn",
                reply.text.lines().next().unwrap_or_default().chars().take(80).collect::<String>(),
            ),
            Err(error) => {
                Check::failed("live turn", last_line(&error.to_string()), hermes(home, "model"))
            }
        }
    }
}

async fn check_features(target: &Target) -> Vec<Check> {
    let features = match target.install.features(&target.env, &Deadline::after(PATIENCE)).await {
        Ok(features) => features,
        Err(error) => {
            return vec![Check::failed("capabilities", error.to_string(), INSTALL_HERMES)];
        }
    };
    let abilities = [
        (true, "chat"),
        (features.overlay, "settings for one process"),
        (features.hint, "a system prompt over ACP"),
        (features.query_file, "prompts on stdin"),
        (features.gateway, "a gateway, in which Fusion's rules cannot be enforced"),
    ];
    let abilities: Vec<_> =
        abilities.into_iter().filter_map(|(has, name)| has.then_some(name)).collect();
    let add_extras = match target.install.interpreter() {
        Some(python) => format!("\"{}\" -m pip install 'hermes-agent[acp,mcp]'", python.display()),
        None => INSTALL_HERMES.into(),
    };
    let extra = |name, has, without| {
        if has { Check::ok(name, "installed") } else { Check::warning(name, without, &add_extras) }
    };
    vec![
        Check::ok("capabilities", abilities.join(", ")),
        extra("acp extra", features.acp, "missing, so no streaming and no instant follow-ups"),
        extra(
            "mcp extra",
            features.mcp,
            "missing, so no MCP servers, and Fusion's tools need the companion",
        ),
    ]
}

fn check_profile(Target { home, config, .. }: &Target) -> Check {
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

/// Only a model call could tell whether a key is still good.
fn check_provider(Target { settings, home, config, env, .. }: &Target) -> Check {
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

async fn check_companion(target: &Target) -> Check {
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
        _ if greets(target).await => Check::ok(NAME, format!("loads from {folder}")),
        _ => Check::failed(
            NAME,
            "set up, but Hermes does not load it; is HERMES_SAFE_MODE set?",
            hermes(home, "plugins list"),
        ),
    }
}

async fn greets(target: &Target) -> bool {
    let options = bridge::Options {
        tools: [].into(),
        toolset: None,
        patience: PATIENCE,
        is_unrestricted: false,
    };
    let Ok(bridge) = Bridge::open(options).await else { return false };
    companion::load_once(target, bridge.companion_address(), &Deadline::after(PATIENCE)).await;
    bridge.is_greeted()
}

async fn check_coder(coder: Coder, env: &Environment) -> Check {
    let (name, install) = (coder.command(), format!("npm install --global {}", coder.package()));
    let Ok(program) = coder.find(env) else {
        return Check::warning(
            name,
            "not installed; only the shim and the workers use it",
            install,
        );
    };
    let output = match Launch::new(&program, env.clone()).args(["--version"]).spawn() {
        Ok(running) => running.output("", 1 << 16, &Deadline::after(PATIENCE)).await,
        Err(error) => return Check::warning(name, error.to_string(), install),
    };
    match output.end {
        Ok(exit) if exit.success() => {
            Check::ok(name, format!("{} at {}", last_line(&output.stdout), program.display()))
        }
        Ok(exit) => Check::warning(name, format!("`{name} --version` {exit}"), install),
        Err(_) => Check::warning(name, format!("`{name} --version` did not answer"), install),
    }
}

fn setup(home: &Home) -> String {
    format!("fusion-hermes setup --profile {}", home.profile)
}

fn hermes(home: &Home, command: &str) -> String {
    format!("hermes -p {} {command}", home.profile)
}

fn last_line(text: &str) -> &str {
    text.trim().lines().last().unwrap_or_default()
}
