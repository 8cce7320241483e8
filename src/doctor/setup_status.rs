//! Whether `setup` has anything left to do, as Fusion asks a plugin.
//!
//! Fusion waits five seconds for the answer. So these are only the doctor's checks that build no
//! agent, which alone takes that long on a busy machine.

use std::path::Path;

use serde::Serialize;
use ts_rs::TS;

use super::profile::{check_companion_files, check_profile, check_provider, check_skill};
use super::{Check, Status, find_hermes};
use crate::hermes::{Install, Settings};
use crate::process::Environment;

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct SetupStatus {
    #[ts(inline)]
    status: Readiness,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_path: Option<String>,
    /// What is wrong, and the command that mends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "kebab-case")]
enum Readiness {
    NotInstalled,
    Installed,
    Error,
}

impl SetupStatus {
    /// `package` is the folder that this package is installed in.
    pub async fn of(settings: &Settings, env: &Environment, package: &Path) -> Self {
        let (version, mut checks) = match find_hermes(settings, env).await {
            Ok((target, version)) => {
                let mut checks = vec![check_profile(&target), check_skill(&target.home, package)];
                checks.extend(target.config.problem.is_none().then(|| check_provider(&target)));
                checks.extend(check_companion_files(&target).await);
                (Some(version), checks)
            }
            Err(check) => (None, vec![check]),
        };
        checks.retain(|check| check.status != Status::Ok);
        let is_absence = |check: &Check| matches!(check.name, "hermes" | "skill" | "companion");
        let status = match &*checks {
            [] => Readiness::Installed,
            unmet if unmet.iter().all(is_absence) => Readiness::NotInstalled,
            _ => Readiness::Error,
        };
        let install = Install::find(&settings.binary_path, env).ok();
        Self {
            status,
            version,
            binary_path: install.map(|install| install.program.to_string_lossy().into()),
            error: checks.iter().map(describe).reduce(|text, line| format!("{text}\n{line}")),
        }
    }
}

fn describe(Check { name, detail, fix, .. }: &Check) -> String {
    let fix = fix.as_ref().map(|fix| format!(" (fix: {fix})")).unwrap_or_default();
    format!("{name}: {detail}{fix}")
}
