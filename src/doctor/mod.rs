//! Checks everything that this package depends on, without calling a model.

mod coders;
pub(crate) mod conformance;
mod fusion;
mod gateway;
mod profile;
mod setup_status;
mod shim;

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use ts_rs::TS;

use crate::coder::Coder;
use crate::hermes::install::{probe, remedy};
use crate::hermes::{Error, Home, Prompt, Settings, Target};
use crate::process::{Deadline, Environment};
use crate::session::{Options, Session};
use coders::check_coder;
pub use gateway::{bring_companion_into_gateway, profiles_to_set_up};
pub use profile::needs_companion_copy;
use profile::{check_agent, check_conflicts, check_profile, check_skill, unless_unreadable};
pub use setup_status::SetupStatus;

/// For each program that is asked. They are asked at the same time.
const PATIENCE: Duration = Duration::from_secs(30);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Sessions work without it, but can do less.
    Warning,
    Failed,
}

impl FromIterator<Check> for Report {
    fn from_iter<I: IntoIterator<Item = Check>>(checks: I) -> Self {
        let checks = Vec::from_iter(checks);
        Self { ok: checks.iter().all(|check| check.status != Status::Failed), checks }
    }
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

    fn no_hermes(Settings { binary_path, .. }: &Settings) -> Self {
        let detail = format!("`{binary_path}` was not found; if it is installed, set HERMES_BIN");
        Self::failed("hermes", detail, remedy::INSTALL)
    }
}

pub struct Doctor<'a> {
    pub settings: Settings,
    pub env: &'a Environment,
    /// The folder that this package is installed in.
    pub package: &'a Path,
    /// Also run one real turn.
    pub live: bool,
    /// Also ask Fusion about its plugins, which takes seconds and is of no use from within Fusion.
    pub asks_fusion: bool,
}

impl Doctor<'_> {
    pub async fn examine(&self) -> Report {
        let (arch, os) = (std::env::consts::ARCH, std::env::consts::OS);
        let build =
            if cfg!(debug_assertions) { ", not optimised as by `npm run build`" } else { "" };
        let addon =
            Check::ok("addon", format!("{} for {os} on {arch}{build}", crate::package::version()));
        let coders = join_all(Coder::ALL.map(|coder| check_coder(coder, self.env)));
        let fusion = async { if self.asks_fusion { fusion::check(self.env).await } else { None } };
        let (hermes, fusion, coders) = tokio::join!(Box::pin(self.check_hermes()), fusion, coders);
        std::iter::once(addon).chain(hermes).chain(fusion).chain(coders).collect()
    }

    async fn check_hermes(&self) -> Vec<Check> {
        let (target, version) = match find_hermes(&self.settings, self.env).await {
            Ok(found) => found,
            Err(check) => return vec![check],
        };
        let program = target.install.program.display();
        let mut checks = vec![Check::ok("hermes", format!("{version} at {program}"))];
        checks.extend(check_features(&target).await);
        let [provider, companion] =
            check_agent(&target).await.map(|check| unless_unreadable(check, &target));
        let skill = check_skill(&target.home, self.package);
        checks.extend([check_profile(&target), provider, skill, companion]);
        checks.extend(check_conflicts(&target));
        checks.extend(shim::check_shim(&target).await);
        checks.extend(profile::check_workers(&target));
        if self.live {
            checks.push(self.check_turn(&target.home).await);
        }
        checks
    }

    async fn check_turn(&self, home: &Home) -> Check {
        let turn = async {
            let options = Options { env: self.env.clone(), ..Options::default() };
            let session = Session::open(self.settings.clone().without_spare(), options).await?;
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
                Check::failed("live turn", last_line(&error.to_string()), home.command("model"))
            }
        }
    }
}

/// The Hermes of these settings and its version, or the failure that leaves nothing else to check.
async fn find_hermes(settings: &Settings, env: &Environment) -> Result<(Target, String), Check> {
    const LIST: &str = "hermes profile list";
    let target = Target::resolve(settings.clone(), env.clone(), None).await;
    let target = target.map_err(|error| match error {
        Error::BadProfile { name } => {
            Check::failed("profile", format!("\"{name}\" is no profile name"), LIST)
        }
        Error::FixedProfile { .. } => Check::failed("profile", error.to_string(), LIST),
        _ => Check::no_hermes(settings),
    })?;
    if !target.home.is_usable() {
        // With a sticky profile that is gone, Hermes does not even tell its version.
        return Err(check_profile(&target));
    }
    match probe::probe(&settings.binary_path, env, PATIENCE).await.version {
        Ok(version) => Ok((target, version)),
        Err(reason) => {
            Err(Check::failed("hermes", last_line(&reason), remedy::repair(&target.install)))
        }
    }
}

async fn check_features(target: &Target) -> Vec<Check> {
    let features = match target.install.features(&target.env, &Deadline::after(PATIENCE)).await {
        Ok(features) => features,
        Err(error) => {
            return vec![Check::failed(
                "capabilities",
                error.to_string(),
                remedy::repair(&target.install),
            )];
        }
    };
    let abilities = [
        (!features.gateway, "chat"),
        (features.stream_json && !features.gateway, "streaming on chat"),
        (features.overlay, "settings for one process"),
        (features.query_file && !features.gateway, "prompts on stdin"),
        (features.gateway, "a gateway"),
    ];
    let abilities: Vec<_> =
        abilities.into_iter().filter_map(|(has, name)| has.then_some(name)).collect();
    let add_extras = remedy::add_extras(&target.install);
    let extra = |name, has, without| match (has, features.gateway) {
        (true, _) => Check::ok(name, "installed"),
        (false, true) => {
            Check::failed(name, "missing, so the gateway cannot take Fusion's tools", &add_extras)
        }
        (false, false) => Check::warning(name, without, &add_extras),
    };
    vec![
        Check::ok("capabilities", abilities.join(", ")),
        extra("acp extra", features.acp, "missing, so no instant follow-ups"),
        extra("mcp extra", features.mcp, "missing, so no MCP servers"),
    ]
}

fn last_line(text: &str) -> &str {
    text.trim().lines().last().unwrap_or_default()
}
