//! The variables a program is started with.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// A whole environment.
///
/// It always comes from the host: `std::env` misses what a worker thread, or Bun, writes to
/// `process.env`.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&canonical(name)).map(String::as_str)
    }

    /// The trimmed value, where a blank one counts as unset.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.get(name).map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(canonical(name), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&canonical(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The user's home folder, as a program started with this environment would see it.
    pub fn home(&self) -> Option<PathBuf> {
        self.setting(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
            .map(PathBuf::from)
            .or_else(|| directories::BaseDirs::new().map(|dirs| dirs.home_dir().to_owned()))
    }

    /// Replaces a leading `~`, which people type in settings where no shell expands it.
    pub fn expand_home(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.into(),
        }
    }

    /// The absolute path of `program`: a bare name is looked up on this environment's `PATH`,
    /// and anything else is taken as a path. `None` means that nothing runnable is there.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let cwd = std::env::current_dir().unwrap_or_default();
        let found = which::which_in(self.expand_home(program), self.get("PATH"), cwd).ok()?;
        std::path::absolute(found).ok()
    }
}

/// Windows does not tell `Path` from `PATH`.
fn canonical(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

impl<N: AsRef<str>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(name, value)| (canonical(name.as_ref()), value.into()))
                .collect(),
        )
    }
}

impl From<BTreeMap<String, String>> for Environment {
    fn from(variables: BTreeMap<String, String>) -> Self {
        variables.into_iter().collect()
    }
}

/// Shows names only: the values hold secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// Whether the system can start a program with this text as the value of a variable.
pub fn fits_a_variable(text: &str) -> bool {
    text.len() <= if cfg!(windows) { 32_000 } else { 131_000 } && !text.contains('\0')
}
