//! Finds Hermes, and learns what this copy of it can do.
//!
//! Hermes is asked, unless its package settles the matter. What is learnt is kept until the
//! launcher, its interpreter or the package changes.

mod package;
pub mod probe;
mod questions;
pub(crate) mod remedy;
mod script;
#[cfg(test)]
#[cfg(unix)]
mod tests;
pub mod windows;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, SystemTime};

use quick_cache::sync::Cache;
use tokio::sync::OnceCell;

use self::package::{Launcher, Source};
use self::questions::Questions;
pub(crate) use self::questions::{Homes, sticky_profile};
use super::Error;
use crate::blocking::unblock;
use crate::process::{Deadline, Environment, Launch};

/// Where Hermes's install script, pipx, uv and Homebrew put it. A server's PATH often lacks them.
const USUAL_PLACES: &[&str] = if cfg!(windows) {
    &[
        "~/.local/bin",
        "~/AppData/Local/hermes/bin",
        "~/AppData/Local/hermes/hermes-agent/venv/Scripts",
    ]
} else {
    &["~/.local/bin", "~/.hermes/hermes-agent/venv/bin", "/opt/homebrew/bin", "/usr/local/bin"]
};
/// With these, the same launcher may run another Hermes.
const IMPORT_VARIABLES: [&str; 2] = ["PYTHONPATH", "PYTHONHOME"];
/// How many launchers a host remembers, and how many environments for each.
const CACHE_LIMIT: usize = 64;

/// Hermes names its home in half a second.
const HOME_WAIT: Duration = Duration::from_secs(30);

/// A launcher, and the values of [`IMPORT_VARIABLES`].
type Key = (PathBuf, [Option<String>; 2]);

static KNOWN: LazyLock<Cache<Key, Arc<Install>>> = LazyLock::new(|| Cache::new(CACHE_LIMIT));

/// One copy of Hermes, as it is now.
#[derive(Debug)]
pub struct Install {
    pub program: PathBuf,
    launcher: Launcher,
    /// The files whose change makes this another copy.
    identity: Stamps,
    learnt: OnceCell<Learnt>,
    /// The answers of [`Self::homes`], by the variables that they depend on.
    homes: Cache<u64, Option<Homes>>,
    version: OnceLock<String>,
    /// What its spares prepare, or `None` if that could not be found out.
    pub(crate) survey: OnceCell<Option<String>>,
}

#[derive(Debug)]
struct Learnt {
    features: Features,
    has_attach: bool,
    /// The folder of the plugins that come with Hermes, if that is known.
    plugins: Option<PathBuf>,
    /// The package that Hermes said it runs, which its launcher may not show.
    package: Stamps,
}

/// Files, each with the state in which it was seen.
#[derive(Debug, Default, Hash)]
struct Stamps(Vec<(PathBuf, Option<Stamp>)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    permissions: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Features {
    /// The `acp` extra is installed.
    pub acp: bool,
    /// The `mcp` extra is installed.
    pub mcp: bool,
    /// `HERMES_MANAGED_DIR` lays settings over the profile's.
    pub overlay: bool,
    /// `chat --query-file -` reads the prompt from stdin.
    pub query_file: bool,
    /// `chat --format stream-json` prints a turn's events.
    pub stream_json: bool,
    /// Turns run in a shared gateway. `chat` and `acp` would start it, and it would keep their
    /// environment.
    pub gateway: bool,
}

impl Features {
    /// Whether this is a release after 0.19, which `--query-file` tells.
    pub fn is_after_0_19(self) -> bool {
        self.query_file
    }
}

impl Install {
    /// `program` is a path, or a name that is looked for on PATH and then in the usual places.
    pub fn find(program: &str, env: &Environment) -> Result<Arc<Self>, Error> {
        let path = locate(program, env).ok_or(Error::NotInstalled { program: program.into() })?;
        let key = (path, IMPORT_VARIABLES.map(|name| env.setting(name).map(str::to_owned)));
        KNOWN.remove_if(&key, |install| !install.is_current());
        // Sessions that begin together share one install, and so one round of questions.
        KNOWN.get_or_insert_with(&key, || {
            Ok(Arc::new(Self::inspect(key.0.clone(), key.1.iter().any(Option::is_some))))
        })
    }

    /// The Python that it runs on, if its launcher tells.
    pub fn interpreter(&self) -> Option<&Path> {
        self.launcher.interpreter()
    }

    /// Its Python and that one's flags, if spares are known to start it as its launcher would.
    pub(super) fn python_for_spares(&self) -> Option<(&Path, &[&str])> {
        self.launcher.interpreter().zip(self.launcher.flags_for_spares)
    }

    /// The command, the launcher that it resolves to, and what that leads to.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.identity.0.iter().map(|(path, _)| path.as_path())
    }

    /// Changes when Hermes is upgraded or replaced.
    pub fn digest(&self) -> u64 {
        crate::digest::of(&self.identity)
    }

    /// Whether its command may do more than start Hermes, such as set variables.
    pub fn is_wrapped(&self) -> bool {
        !self.launcher.runs_package
    }

    /// Whether its files show a release that is known to run its turns in the process we start.
    pub fn is_known_release(&self) -> bool {
        self.launcher.proved_features().is_some()
    }

    /// The features. A Hermes that gives no clear answer is an error, and is asked again next time.
    pub async fn features(
        &self,
        env: &Environment,
        deadline: &Deadline,
    ) -> Result<Features, Error> {
        if let Some(learnt) = self.learnt.get() {
            return Ok(learnt.features);
        }
        let learning = self.learnt.get_or_try_init(|| Box::pin(self.learn(env, deadline)));
        Ok(deadline.run(learning).await??.features)
    }

    /// Whether [`Self::features`] found `hermes gateway attach`, which came after the gateway.
    pub fn has_attach(&self) -> bool {
        self.learnt.get().is_some_and(|learnt| learnt.has_attach)
    }

    /// The folder of the plugins that come with this Hermes, once [`Self::features`] has found it.
    pub fn plugins(&self) -> Option<&Path> {
        self.learnt.get()?.plugins.as_deref()
    }

    /// The homes that a wrapper says it uses. `None` for Hermes's own launcher, which chooses as
    /// Hermes documents, and for a program that does not say.
    pub async fn homes(&self, env: &Environment) -> Option<Homes> {
        if self.launcher.runs_package {
            return None;
        }
        let key = crate::digest::of(&(env.home(), env.setting("HERMES_HOME")));
        let questions =
            Questions { program: &self.program, env, deadline: &Deadline::after(HOME_WAIT) };
        self.homes.get_or_insert_async(&key, questions.homes()).await.ok()?
    }

    async fn learn(&self, env: &Environment, deadline: &Deadline) -> Result<Learnt, Error> {
        let questions = Questions { program: &self.program, env, deadline };
        let package = self.launcher.package.clone();
        let folder = async {
            match package.as_ref().filter(|_| self.launcher.runs_package) {
                Some(package) => Ok(Some(package.source.clone())),
                None => Ok(questions::folder(self.for_version(env, deadline).await)
                    .await?
                    .and_then(|folder| Source::at(&folder))),
            }
        };
        let (commands, source) = tokio::try_join!(questions.commands(), folder)?;
        Ok(unblock(move || {
            // A package that the launcher only mentions counts once Hermes has named it too.
            let package = package.filter(|package| Some(&package.source) == source.as_ref());
            // Unknown extras are taken to be there, until a session finds otherwise.
            let has_extra = |name| package.as_ref().is_none_or(|package| package.has_extra(name));
            let private = source.as_ref().filter(|_| !commands.gateway);
            let features = Features {
                acp: has_extra("acp"),
                mcp: has_extra("mcp"),
                overlay: private.is_some_and(Source::has_overlay),
                query_file: commands.query_file,
                stream_json: commands.stream_json,
                gateway: commands.gateway,
            };
            let package = Stamps::of(source.iter().flat_map(Source::signs_of_change));
            let plugins = private.and_then(Source::plugins);
            Learnt { features, has_attach: commands.attach, plugins, package }
        })
        .await)
    }

    /// `hermes --version`, whose first lines can be read while it still checks for updates.
    async fn for_version(&self, env: &Environment, deadline: &Deadline) -> Launch {
        let env = questions::environment(env);
        let mut launch = None;
        if self.launcher.checkout.is_some() {
            launch = script::unbuffered(&self.program, &env, deadline).await;
        }
        launch.unwrap_or_else(|| Launch::new(&self.program, env)).args(["--version"])
    }

    fn inspect(program: PathBuf, imports_are_redirected: bool) -> Self {
        let mut launcher = Launcher::read(&program);
        if imports_are_redirected {
            (launcher.runs_package, launcher.flags_for_spares) = (false, None);
        }
        let identity = Stamps::of([program.clone()].into_iter().chain(launcher.signs_of_change()));
        let proved = launcher.proved_features();
        let learnt = proved.map(|features| Learnt {
            features,
            has_attach: false,
            plugins: launcher.package.as_ref().and_then(|package| package.source.plugins()),
            package: Stamps::default(),
        });
        let (learnt, version) = (OnceCell::new_with(learnt), OnceLock::new());
        let homes = Cache::new(CACHE_LIMIT);
        Self { program, launcher, identity, learnt, homes, version, survey: OnceCell::new() }
    }

    fn is_current(&self) -> bool {
        self.identity.are_current()
            && self.learnt.get().is_none_or(|learnt| learnt.package.are_current())
    }
}

fn locate(program: &str, env: &Environment) -> Option<PathBuf> {
    env.which(program).or_else(|| {
        let path = env.expand_home(program);
        if path.components().count() > 1 {
            // Starting it will tell why it cannot be run.
            return std::path::absolute(path).ok().filter(|path| path.exists());
        }
        let places = USUAL_PLACES.iter().filter(|_| program == "hermes");
        places.map(|place| format!("{place}/{program}")).find_map(|path| env.which(&path))
    })
}

impl Stamps {
    fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(paths.into_iter().map(|path| (path.clone(), Stamp::of(&path))).collect())
    }

    fn are_current(&self) -> bool {
        self.0.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        #[cfg(unix)]
        let permissions = std::os::unix::fs::MetadataExt::mode(&metadata);
        #[cfg(not(unix))]
        let permissions = 0;
        Some(Self { length: metadata.len(), modified: metadata.modified().ok(), permissions })
    }
}
