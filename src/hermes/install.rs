//! Finds Hermes, and learns what this copy of it can do.
//!
//! Asking Hermes costs half a second a question, so its Python package is looked at first. What is
//! learnt is kept until the launcher, its interpreter or the package changes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use regex::Regex;

use super::Error;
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
/// More launchers than this in one host means that they come and go, so the cache starts over.
const CACHE_LIMIT: usize = 64;

static KNOWN: LazyLock<Mutex<HashMap<PathBuf, Arc<Install>>>> = LazyLock::new(Mutex::default);

/// One copy of Hermes, as it is now.
#[derive(Debug)]
pub struct Install {
    pub program: PathBuf,
    /// The files whose change makes this another copy, with their state.
    identity: Vec<(PathBuf, Option<Stamp>)>,
    features: OnceLock<Features>,
    pub(super) version: OnceLock<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    permissions: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Features {
    /// The `acp` extra is installed.
    pub acp: bool,
    /// The `mcp` extra is installed.
    pub mcp: bool,
    /// `HERMES_MANAGED_DIR` lays settings over the profile's.
    pub overlay: bool,
    /// `HERMES_ENVIRONMENT_HINT` extends the system prompt, over ACP too.
    pub hint: bool,
    /// `chat --query-file -` reads the prompt from stdin.
    pub query_file: bool,
    /// A turn may run in a gateway, which our environment does not reach.
    pub gateway: bool,
}

impl Install {
    /// `program` is a path, or a name that is looked for on PATH and then in the usual places.
    pub fn find(program: &str, env: &Environment) -> Result<Arc<Self>, Error> {
        let path = locate(program, env).ok_or(Error::NotInstalled { program: program.into() })?;
        let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = known().get(&path).cloned();
        if let Some(install) = cached.filter(|install| install.is_current()) {
            return Ok(install);
        }
        let install = Arc::new(Self::inspect(path.clone()));
        let mut known = known();
        if known.len() >= CACHE_LIMIT {
            known.clear();
        }
        known.insert(path, Arc::clone(&install));
        Ok(install)
    }

    /// The Python that it runs on, if its launcher tells.
    pub fn interpreter(&self) -> Option<&Path> {
        let is_python = |path: &&Path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
        };
        self.identity.iter().map(|(path, _)| path.as_path()).find(is_python)
    }

    /// Changes when Hermes is upgraded or replaced.
    pub fn digest(&self) -> u64 {
        crate::digest::of(&self.identity)
    }

    /// The features, if they are known without asking.
    pub fn known_features(&self) -> Option<Features> {
        self.features.get().copied()
    }

    /// The features, asking Hermes once if its launcher hides its package.
    pub async fn features(
        &self,
        env: &Environment,
        deadline: &Deadline,
    ) -> Result<Features, Error> {
        if let Some(features) = self.known_features() {
            return Ok(features);
        }
        let version = self.ask(&["--version"], env, deadline).await?;
        let folder = version.lines().find_map(|line| {
            line.strip_prefix("Install directory: ").or_else(|| line.strip_prefix("Project: "))
        });
        let features = match folder.map(Path::new).filter(|folder| holds_hermes(folder)) {
            Some(folder) => Features::of_package(folder, None),
            None => Features::of_help(&self.ask(&["chat", "--help"], env, deadline).await?),
        };
        Ok(*self.features.get_or_init(|| features))
    }

    async fn ask(
        &self,
        args: &[&str],
        env: &Environment,
        deadline: &Deadline,
    ) -> Result<String, Error> {
        let running = Launch::new(&self.program, env.clone()).args(args).spawn()?;
        let output = running.output("", 1 << 20, deadline).await;
        output.end?;
        Ok(output.stdout)
    }

    fn inspect(program: PathBuf) -> Self {
        let launcher = fs::canonicalize(&program).unwrap_or_else(|_| program.clone());
        let named = programs_named_by(&launcher);
        let package = named.iter().chain([&launcher]).find_map(|program| Package::beside(program));
        let mut watched = vec![program.clone(), launcher];
        watched.extend(named);
        let features = OnceLock::new();
        if let Some(Package { source, libraries }) = package {
            let _ = features.set(Features::of_package(&source, Some(&libraries)));
            watched.extend([source.join("hermes_cli/__init__.py"), libraries]);
        }
        let identity = watched.into_iter().map(|path| (path.clone(), Stamp::of(&path))).collect();
        Self { program, identity, features, version: OnceLock::new() }
    }

    fn is_current(&self) -> bool {
        self.identity.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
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

/// The interpreter or the other launcher that a launcher script runs.
fn programs_named_by(launcher: &Path) -> Vec<PathBuf> {
    static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"/bin/(?:python[0-9.]*|hermes)";
        Regex::new(&format!(r#""(/[^"\n]*{name})"|(?:#!|[ \t])(/[^ \t\n]*{name})[ \t\r\n]"#))
            .expect("it is valid")
    });
    let mut head = Vec::new();
    let _ = File::open(launcher).and_then(|file| file.take(2048).read_to_end(&mut head));
    let Some(script) = std::str::from_utf8(&head).ok().filter(|head| head.starts_with("#!")) else {
        return Vec::new();
    };
    PROGRAM.captures_iter(script).map(|found| found.extract::<1>().1[0].into()).collect()
}

struct Package {
    /// The folder that holds `hermes_cli`.
    source: PathBuf,
    /// The `site-packages` that holds its dependencies.
    libraries: PathBuf,
}

impl Package {
    /// Looks in the Python environment whose `bin` holds `program`.
    fn beside(program: &Path) -> Option<Self> {
        let prefix = program.parent()?.parent()?;
        let versions = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
        let folders = versions.map(|entry| entry.path()).chain([prefix.join("Lib")]);
        folders.map(|folder| folder.join("site-packages")).filter(|path| path.is_dir()).find_map(
            |libraries| {
                // The install script puts the environment inside a checkout.
                let places = [Some(libraries.as_path()), prefix.parent()];
                let source = places.into_iter().flatten().find(|place| holds_hermes(place))?.into();
                Some(Self { source, libraries })
            },
        )
    }
}

fn holds_hermes(folder: &Path) -> bool {
    folder.join("hermes_cli/__init__.py").is_file()
}

impl Features {
    /// Where `libraries` is unknown the extras are taken to be there, until a session finds otherwise.
    fn of_package(source: &Path, libraries: Option<&Path>) -> Self {
        let mentions = |file: &str, text: &str| {
            fs::read_to_string(source.join(file)).is_ok_and(|code| code.contains(text))
        };
        let has_extra = |name: &str| libraries.is_none_or(|folder| folder.join(name).is_dir());
        let gateway = source.join("hermes_cli/gateway_chat.py").is_file();
        Self {
            acp: has_extra("acp"),
            mcp: has_extra("mcp"),
            overlay: !gateway && source.join("hermes_cli/managed_scope.py").is_file(),
            hint: !gateway && mentions("agent/prompt_builder.py", "HERMES_ENVIRONMENT_HINT"),
            query_file: gateway || mentions("hermes_cli/_parser.py", "--query-file"),
            gateway,
        }
    }

    /// The help does not show a gateway. `--query-file` came shortly before it, and stands for it.
    fn of_help(help: &str) -> Self {
        let query_file = help.contains("--query-file");
        Self { acp: true, mcp: true, overlay: false, hint: false, query_file, gateway: query_file }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_launcher_leads_to_its_environment() {
        let cases = [
            ("#!/v/bin/python3.11\nimport sys\n", "/v/bin/python3.11"),
            ("#!/bin/sh\n'''exec' \"/my v/bin/python\" \"$0\" \"$@\"\n", "/my v/bin/python"),
            ("#!/usr/bin/env bash\nexec /h/venv/bin/hermes \"$@\"\n", "/h/venv/bin/hermes"),
        ];
        for (script, program) in cases {
            let launcher = tempfile::NamedTempFile::new().unwrap();
            fs::write(&launcher, script).unwrap();
            assert_eq!(programs_named_by(launcher.path()), [PathBuf::from(program)]);
        }
    }
}
