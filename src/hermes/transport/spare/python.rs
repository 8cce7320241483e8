//! Runs the modules of `spare/` in the Python of one install.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use crate::hermes::Install;
use crate::hermes::profile::target;
use crate::hermes::transport::Setup;
use crate::process::{Deadline, Environment, Interruption, Launch, Running};

const LOADER: &str = include_str!("../../../../python/spare/load.py");
/// Each comes after those that it imports.
const MODULES: &[(&str, &str)] = &[
    ("fusion_spare", include_str!("../../../../python/spare/__init__.py")),
    ("fusion_spare.caches", include_str!("../../../../python/spare/caches.py")),
    ("fusion_spare.deep_copy", include_str!("../../../../python/spare/deep_copy.py")),
    ("fusion_spare.libraries", include_str!("../../../../python/spare/libraries.py")),
    ("fusion_spare.pip_probe", include_str!("../../../../python/spare/pip_probe.py")),
    (SURVEY, include_str!("../../../../python/spare/survey.py")),
    (WAIT, include_str!("../../../../python/spare/wait.py")),
];
const SURVEY: &str = "fusion_spare.survey";
const WAIT: &str = "fusion_spare.wait";

/// A survey takes some five seconds, and prints a few megabytes.
const SURVEY_TIME_LIMIT: Duration = Duration::from_secs(120);
const SURVEY_SIZE_LIMIT: usize = 32 << 20;

pub struct Python {
    install: Arc<Install>,
    /// The host's own, so that the spare holds nothing of the session that had it made.
    pub env: Environment,
}

impl Python {
    /// `None` if this Hermes must start cold.
    pub fn of(Setup { target, .. }: &Setup) -> Option<Self> {
        let is_possible = target.settings.cold_start != Some(true)
            && target.install.python_for_spares().is_some();
        is_possible.then(|| Self {
            install: Arc::clone(&target.install),
            env: target::unattended(target.host_env.clone()),
        })
    }

    /// Equal only where a spare of the one would do for the other.
    pub fn digest(&self) -> u64 {
        #[cfg(unix)]
        let user = (nix::unistd::geteuid(), nix::unistd::getegid());
        #[cfg(not(unix))]
        let user = ();
        crate::digest::of(&(self.install.digest(), &self.env, user))
    }

    /// `None` if it fails, or `stop` is cancelled first.
    pub async fn start_spare(&self, stop: &CancellationToken) -> Option<Running> {
        let survey = self.install.survey.get_or_try_init(|| self.survey(stop)).await.ok()?;
        let input = modules() + &framed(survey.as_ref()?);
        let mut spare = self.launch(WAIT, self.env.clone())?.spawn().ok()?;
        stop.run_until_cancelled(send(&mut spare, &input)).await.unwrap_or(Ok(())).ok()?;
        Some(spare)
    }

    /// What a spare of this install can prepare. `None` if Hermes is not as the survey expects.
    async fn survey(&self, stop: &CancellationToken) -> Result<Option<String>, Interruption> {
        // Hermes is imported without the user's keys and settings.
        let is_needed = |(name, _): &(&str, &str)| {
            ["PATH", "HOME", "TMPDIR", "PYTHON", "LANG", "LC_", "LD_", "DYLD_"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        let launch = self.launch(SURVEY, self.env.iter().filter(is_needed).collect());
        let Some(Ok(running)) = launch.as_ref().map(Launch::spawn) else { return Ok(None) };
        let deadline = Deadline::new(SURVEY_TIME_LIMIT, stop.clone());
        let mut output = running.output(&modules(), SURVEY_SIZE_LIMIT, &deadline).await;
        output.child.stop().await;
        let is_whole = output.end?.success() && !output.stdout_is_cut;
        if !is_whole {
            tracing::warn!("this Hermes could not be surveyed, so it always starts cold");
        }
        Ok(is_whole.then_some(output.stdout))
    }

    fn launch(&self, job: &str, env: Environment) -> Option<Launch> {
        let (python, flags) = self.install.python_for_spares()?;
        let launch = Launch::new(python, env).args(flags).args(["-c", LOADER, job]);
        Some(launch.args([&self.install.program]).cwd("/").piped_stdin())
    }
}

/// A message as `wait.py` reads it.
pub fn framed(json: &str) -> String {
    format!("{:08}{json}", json.len())
}

pub async fn send(spare: &mut Running, text: &str) -> io::Result<()> {
    spare.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(text.as_bytes()).await
}

/// The line that `load.py` reads.
fn modules() -> String {
    format!("{}\n", serde_json::json!(MODULES))
}
