//! The Hermes that a turn runs in: one install, one profile, one folder.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use regex::{Captures, Regex};

use crate::blocking::unblock;
use crate::hermes::install::Homes;
use crate::hermes::{Config, Error, Home, Install, Settings, Store};
use crate::log::{self, LogLevel};
use crate::process::{Environment, Launch};

/// A path under which nothing can be created, even by root.
const NOWHERE: &str = if cfg!(windows) { r"\\.\NUL\nowhere" } else { "/dev/null/nowhere" };
pub(crate) const SYSTEM_PROMPT: &str = "HERMES_EPHEMERAL_SYSTEM_PROMPT";
pub(crate) const BUNDLED_PLUGINS: &str = "HERMES_BUNDLED_PLUGINS";
const WRITE_ROOT: &str = "HERMES_WRITE_SAFE_ROOT";

/// `${NAME}` in `config.yaml`, which Hermes replaces with a variable.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]+)\}").expect("the pattern is fixed"));

#[derive(Clone, Debug)]
pub struct Target {
    pub settings: Settings,
    pub install: Arc<Install>,
    pub home: Home,
    /// Hermes must be told the profile with `-p`.
    names_profile: bool,
    pub config: Config,
    pub env: Environment,
    /// `env` without a task's variables, for a process that serves others too.
    pub host_env: Environment,
    /// `None` is the host's own.
    pub cwd: Option<PathBuf>,
    /// When that folder was made. A process does not follow a folder that is removed and made again.
    cwd_birth: Option<SystemTime>,
}

impl Target {
    /// Looks at the disk as it is now: between turns, Hermes may be upgraded or set up anew.
    pub async fn resolve(
        settings: Settings,
        mut env: Environment,
        cwd: Option<PathBuf>,
    ) -> Result<Self, Error> {
        log::start(LogLevel::from_env(&env));
        let (program, variables) = (settings.binary_path.clone(), env.clone());
        let install = unblock(move || Install::find(&program, &variables)).await?;
        let homes = Box::pin(install.homes(&env)).await;
        unblock(move || {
            let (home, names_profile) = choose_home(&settings, homes, &mut env)?;
            let cwd = cwd.map(|cwd| std::path::absolute(&cwd).unwrap_or(cwd));
            let folder = cwd.as_ref().and_then(|cwd| cwd.metadata().ok());
            let cwd_birth = folder.map(|folder| folder.created().unwrap_or(SystemTime::UNIX_EPOCH));
            let (config, host_env) = (Config::read(&home), env.clone());
            Ok(Self {
                settings,
                install,
                home,
                names_profile,
                config,
                env,
                host_env,
                cwd,
                cwd_birth,
            })
        })
        .await
    }

    /// The arguments that select the profile. They come before Hermes's subcommand.
    pub fn profile_arguments(&self) -> impl Iterator<Item = &str> {
        self.names_profile.then_some(["-p", &self.home.profile]).into_iter().flatten()
    }

    /// The folder of the plugins that Hermes loads unasked, if we can put the companion beside them.
    /// It is known once [`Install::features`] has answered.
    pub fn bundled_plugins(&self) -> Option<PathBuf> {
        let own = self.install.plugins()?;
        let users = self.variable(BUNDLED_PLUGINS).filter(|folder| !folder.is_empty());
        Some(users.map_or(own.into(), |folder| self.folder().join(folder)))
    }

    /// The folder to work in.
    pub fn folder(&self) -> PathBuf {
        self.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default()
    }

    pub fn store(&self) -> Store {
        Store::of(&self.home)
    }

    /// Equal only if a process started for one would do for the other.
    pub fn digest(&self) -> u64 {
        let Self { settings, install, home, config, env, cwd, cwd_birth, .. } = self;
        crate::digest::of(&(settings, install.digest(), home, config.digest, env, cwd, cwd_birth))
    }

    /// Hermes, set to run unattended in this profile. The subcommand comes next.
    pub(crate) fn launch(&self, read_only: bool) -> Launch {
        let mut env = unattended(self.env.clone());
        if read_only {
            env.set(WRITE_ROOT, NOWHERE);
        }
        if self.names_profile || env.setting("HERMES_HOME").is_some() {
            env.set("HERMES_HOME", self.home.folder.to_string_lossy());
        }
        if let Some(cwd) = &self.cwd {
            env.set("TERMINAL_CWD", cwd.to_string_lossy());
        }
        let mut launch = Launch::new(&self.install.program, env);
        if let Some(cwd) = &self.cwd {
            launch = launch.cwd(cwd);
        }
        launch.args(self.profile_arguments())
    }

    /// Whether [`SYSTEM_PROMPT`] can carry the host's instructions. It would displace a
    /// personality, and `.env` would displace it.
    pub(crate) fn takes_system_prompt(&self) -> bool {
        !self.config.overrides(SYSTEM_PROMPT) && !self.config.sets("display.personality")
    }

    /// A variable as Hermes will see it: `.env` outranks the environment.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.config.variable(name).or_else(|| self.env.setting(name))
    }

    /// Text for a variable that replaces the profile's `key`: the user's own stays in front.
    pub(crate) fn after_own(&self, variable: &str, key: &str, text: &str) -> String {
        let expanded = |own| {
            REFERENCE.replace_all(own, |found: &Captures<'_>| {
                self.variable(&found[1]).unwrap_or(&found[0]).to_owned()
            })
        };
        match self.variable(variable).map(Cow::from).or(self.config.text(key).map(expanded)) {
            Some(own) => format!("{own}\n\n{text}"),
            None => text.to_owned(),
        }
    }
}

/// The home that sessions with these settings use, also while Hermes is not installed. Afterwards
/// `env` leads [`Home::all`] to the same Hermes's profiles.
pub async fn find_home(settings: &Settings, env: &mut Environment) -> Result<Home, Error> {
    match Target::resolve(settings.clone(), env.clone(), None).await {
        Ok(target) => {
            *env = target.env;
            Ok(target.home)
        }
        Err(Error::NotInstalled { .. }) => Home::active(settings.profile.as_deref(), env),
        Err(error) => Err(error),
    }
}

/// The session's home, and whether Hermes must be given `-p` for it. Where a wrapper has moved the
/// home, `env` is made to point there too.
fn choose_home(
    settings: &Settings,
    homes: Option<Homes>,
    env: &mut Environment,
) -> Result<(Home, bool), Error> {
    let asked = settings.profile.as_deref();
    match homes {
        // A profile's alias passes `-p` itself, and Hermes refuses a second one.
        Some(Homes { usual: Some(fixed), root: None, .. }) => {
            env.set("HERMES_HOME", fixed.to_string_lossy());
            let home = Home::named(None, env)?;
            return match asked {
                Some(asked) if Home::named(Some(asked), env)? != home => Err(Error::FixedProfile {
                    program: settings.binary_path.clone(),
                    fixed: home.profile,
                    asked: asked.into(),
                }),
                _ => Ok((home, false)),
            };
        }
        Some(Homes { usual, root: Some(root), sticky }) => {
            // A usual home that the sticky profile does not explain is the wrapper's own choice.
            let chosen = usual.filter(|usual| *usual != root && Some(usual) != sticky.as_ref());
            let folder = chosen.unwrap_or(root);
            if Home::named(None, env)?.folder != folder {
                env.set("HERMES_HOME", folder.to_string_lossy());
            }
        }
        _ => {}
    }
    Ok((Home::active(asked, env)?, asked.is_some()))
}

/// `env` with what every Hermes of ours is given, whatever its profile and session.
pub(crate) fn unattended(mut env: Environment) -> Environment {
    // One starts the full-screen interface, the other adds tools and changes exit codes.
    env.remove("HERMES_TUI");
    env.remove("HERMES_KANBAN_TASK");
    env.set("PYTHONUNBUFFERED", "1");
    env.set("PYTHONIOENCODING", "utf-8");
    // These would add a footer of Hermes's own to the model's reply.
    env.set("HERMES_FILE_MUTATION_VERIFIER", "0");
    env.set("HERMES_TURN_COMPLETION_EXPLAINER", "0");
    // Hermes sleeps this long so that its commands can end. We end them ourselves.
    env.set("HERMES_SIGTERM_GRACE", "0.1");
    env
}
