//! Which CLI to run, where, and how patiently.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::arguments::{Arguments, OneShotFlags};
use super::error::{Error, Kind};
use super::scratch::Scratch;
use crate::coder::names::Names;
use crate::process::{Environment, Launch};

/// How long a CLI gets to start, however short the idle time-out is.
pub const START_LIMIT: Duration = Duration::from_secs(60);
/// Enough of stderr to explain a failure.
pub const STDERR_LIMIT: usize = 8 << 10;

/// The names with which the users of hermes-shim-http leave the model to the CLI, whichever it is.
const PLACEHOLDERS: [&str; 6] =
    ["claude-cli", "codex-cli", "opencode-cli", "cli-http-shim", "default", "auto"];

/// What the user chose.
pub struct Setup<'a> {
    /// A name or a path. Without one, the CLI is looked for where it usually is.
    pub command: Option<&'a str>,
    pub arguments: &'a [String],
    pub cwd: Option<&'a str>,
    pub env: Environment,
    pub tuning: Tuning,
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
    #[error("`{command}` was not found, or cannot be run; install it{}, or give its path with `--command`", with_npm(*names))]
    NotInstalled { command: String, names: Option<&'static Names> },
    #[error("`--cwd` names \"{}\", which is no folder; create it, or leave the flag out", .0.display())]
    NoFolder(PathBuf),
    #[error("no private folder could be made ({0}); point TMPDIR at a folder that you may write")]
    NoScratch(io::Error),
    #[error("ANTHROPIC_BASE_URL is no http or https URL; correct it or unset it")]
    BaseUrl,
}

fn with_npm(names: Option<&Names>) -> String {
    names.map(|names| format!(" with `npm install -g {}`", names.package)).unwrap_or_default()
}

/// An installed CLI and all that it is started with.
pub struct Program {
    pub path: PathBuf,
    /// `None` for a generic command.
    names: Option<&'static Names>,
    caches_prompts: bool,
    default_model: String,
    arguments: Arguments,
    pub(in crate::coder) env: Environment,
    pub(in crate::coder) tuning: Tuning,
    cwd: Option<PathBuf>,
    pub(in crate::coder) scratch: Scratch,
}

impl Program {
    /// `known` is `None` for a generic command.
    pub(in crate::coder) fn find(
        command: &str,
        known: Option<(&'static Names, &OneShotFlags)>,
        caches_prompts: bool,
        Setup { arguments, cwd, env, tuning, .. }: Setup<'_>,
    ) -> Result<Self, SetupError> {
        let (names, flags) = known.unzip();
        let missing = || SetupError::NotInstalled { command: command.into(), names };
        let path = env.which(command).ok_or_else(missing)?;
        let cwd = cwd.map(|cwd| folder(env.expand_home(cwd))).transpose()?;
        let scratch = Scratch::new(&env).map_err(SetupError::NoScratch)?;
        // An unknown command may well have been given relative paths.
        let cwd = cwd.or_else(|| std::env::current_dir().ok().filter(|_| names.is_none()));
        let arguments = match flags {
            Some(flags) => Arguments::sort(flags, arguments),
            None => Arguments { kept: arguments.into(), ..Arguments::default() },
        };
        let default_model =
            names.map_or(PLACEHOLDERS[0].into(), |names| format!("{}-cli", names.command));
        Ok(Self {
            path,
            names,
            caches_prompts,
            default_model,
            arguments,
            env,
            tuning,
            cwd,
            scratch,
        })
    }

    /// The value of `--profile` that it runs under.
    pub fn profile_name(&self) -> &'static str {
        self.names.map_or("generic", |names| names.command)
    }

    pub fn is_generic(&self) -> bool {
        self.names.is_none()
    }

    /// Whether its requests mark what the provider should cache.
    pub fn caches_prompts(&self) -> bool {
        self.caches_prompts
    }

    /// The model name that leaves the choice to the CLI.
    pub fn default_model(&self) -> &str {
        &self.default_model
    }

    /// The folder that the CLI runs in.
    pub fn cwd(&self) -> PathBuf {
        self.cwd.clone().unwrap_or_else(|| self.scratch.path())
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

    pub(in crate::coder) fn launch_with(&self, env: Environment) -> Launch {
        Launch::new(&self.path, env).cwd(self.cwd())
    }

    pub(in crate::coder) fn logged_out(&self) -> Error {
        let remedy = self.names.map(|names| format!("; run `{}` in a terminal", names.login));
        let problem = format!("`{}` is not logged in", self.profile_name());
        Error::new(Kind::Unauthenticated, problem + &remedy.unwrap_or_default())
    }

    /// The model to ask the CLI for, where `None` is the CLI's own default.
    pub(in crate::coder) fn choose<'a>(&'a self, requested: &'a str) -> Option<&'a str> {
        if requested == self.default_model || PLACEHOLDERS.contains(&requested) {
            self.arguments.model.as_deref()
        } else {
            Some(self.unqualified(requested))
        }
    }

    /// `opus`, given `claude-cli/opus`. Hermes takes a switch to a model that it knows for a switch
    /// to that model's usual provider, and does not know one by such a name.
    pub fn unqualified<'a>(&self, model: &'a str) -> &'a str {
        let rest = model.strip_prefix(&self.default_model).and_then(|it| it.strip_prefix('/'));
        rest.filter(|rest| rest.starts_with(char::is_alphanumeric)).unwrap_or(model)
    }
}

fn folder(path: PathBuf) -> Result<PathBuf, SetupError> {
    std::path::absolute(&path).ok().filter(|path| path.is_dir()).ok_or(SetupError::NoFolder(path))
}
