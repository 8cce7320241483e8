//! Which CLI to run, where, and how patiently.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use tempfile::TempDir;

use super::arguments::Arguments;
use crate::process::{Environment, Launch};

/// How long a CLI gets to start, however short the idle time-out is.
pub(super) const START_LIMIT: Duration = Duration::from_secs(60);
/// Enough of stderr to explain a failure.
pub(super) const STDERR_LIMIT: usize = 8 << 10;

/// The interface through which a CLI is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Claude,
    Codex,
    Opencode,
    Generic,
}

impl Profile {
    /// Judges by the name of the file.
    pub fn of(command: &str) -> Self {
        let name = Path::new(command).file_stem().unwrap_or_default().to_ascii_lowercase();
        match name.to_str() {
            Some("claude") => Self::Claude,
            Some("codex") => Self::Codex,
            Some("opencode" | "opencode2") => Self::Opencode,
            _ => Self::Generic,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Opencode => "opencode",
            Self::Generic => "generic",
        }
    }

    /// The model name that leaves the choice to the CLI.
    pub fn default_model(self) -> &'static str {
        match self {
            Self::Claude | Self::Generic => "claude-cli",
            Self::Codex => "codex-cli",
            Self::Opencode => "opencode-cli",
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Claude => "install it with `npm install -g @anthropic-ai/claude-code`",
            Self::Codex => "install it with `npm install -g @openai/codex`",
            Self::Opencode => "install it with `npm install -g opencode-ai`",
            Self::Generic => "install it",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Tuning {
    /// How long the CLI may be silent.
    pub idle_timeout: Duration,
    /// How many `claude` processes may wait for a request, over all models.
    pub spare_limit: usize,
    /// How long each of them waits.
    pub spare_lifetime: Duration,
    /// Whether malformed JSON in a textual tool call is mended.
    pub repair_json: bool,
    /// Where `claude`'s output is copied to.
    pub raw_log_folder: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("`{command}` was not found, or cannot be run; {}, or give its path with `--command`", profile.remedy())]
    NotInstalled { command: String, profile: Profile },
    #[error("`--cwd` names \"{}\", which is no folder; create it, or leave the flag out", .0.display())]
    NoFolder(PathBuf),
    #[error("no private folder could be made ({0}); point TMPDIR at a folder that you may write")]
    NoScratch(io::Error),
    #[error("{0} makes `claude` go around the shim's relay; unset it, or use `--profile generic`")]
    Unrelayed(&'static str),
    #[error("ANTHROPIC_BASE_URL is no http or https URL; correct it or unset it")]
    BaseUrl,
}

/// An installed CLI and all that it is started with.
pub struct Program {
    pub path: PathBuf,
    pub profile: Profile,
    pub(super) arguments: Arguments,
    pub(super) env: Environment,
    pub(super) tuning: Tuning,
    cwd: Option<PathBuf>,
    scratch: TempDir,
}

impl Program {
    pub fn find(
        command: &str,
        profile: Profile,
        arguments: &[String],
        cwd: Option<&str>,
        env: Environment,
        tuning: Tuning,
    ) -> Result<Self, SetupError> {
        let missing = || SetupError::NotInstalled { command: command.into(), profile };
        let path = env.which(command).ok_or_else(missing)?;
        let cwd = cwd.map(|cwd| folder(env.expand_home(cwd))).transpose()?;
        let scratch = private_folder(&env).map_err(SetupError::NoScratch)?;
        // An unknown command may well have been given relative paths.
        let cwd =
            cwd.or_else(|| std::env::current_dir().ok().filter(|_| profile == Profile::Generic));
        let arguments = Arguments::sort(profile, arguments);
        Ok(Self { path, profile, arguments, env, tuning, cwd, scratch })
    }

    /// The folder that the CLI runs in.
    pub fn cwd(&self) -> &Path {
        self.cwd.as_deref().unwrap_or(self.scratch())
    }

    /// The user's arguments that reach the CLI.
    pub fn kept_arguments(&self) -> &[String] {
        &self.arguments.kept
    }

    /// The user's arguments that do not.
    pub fn ignored_arguments(&self) -> &[String] {
        &self.arguments.ignored
    }

    /// The CLI with no arguments yet.
    pub fn launch(&self) -> Launch {
        self.launch_with(self.env.clone())
    }

    pub(super) fn launch_with(&self, env: Environment) -> Launch {
        Launch::new(&self.path, env).cwd(self.cwd())
    }

    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Does not wait for the last owner, which may be an object that JavaScript has yet to collect.
    pub(super) fn remove_scratch(&self) {
        let _ = std::fs::remove_dir_all(self.scratch());
    }

    /// The model to ask the CLI for, where `None` is the CLI's own default.
    pub(super) fn choose<'a>(&'a self, requested: &'a str) -> Option<&'a str> {
        let placeholders =
            ["claude-cli", "codex-cli", "opencode-cli", "cli-http-shim", "default", "auto"];
        if placeholders.contains(&requested) {
            self.arguments.model.as_deref()
        } else {
            Some(requested)
        }
    }
}

fn folder(path: PathBuf) -> Result<PathBuf, SetupError> {
    std::path::absolute(&path).ok().filter(|path| path.is_dir()).ok_or(SetupError::NoFolder(path))
}

fn private_folder(env: &Environment) -> io::Result<TempDir> {
    let parent = env.setting(if cfg!(windows) { "TEMP" } else { "TMPDIR" });
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("hermes-shim-").tempdir_in(parent.map_or_else(std::env::temp_dir, PathBuf::from))
}
