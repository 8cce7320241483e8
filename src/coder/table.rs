//! The table of coding CLIs.

use std::fmt;
use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use ts_rs::TS;

use super::cli::Cli;
use super::names::Names;
use super::task::{Failure, WorkerCli};
use super::{claude, codex, opencode};
use crate::process::Environment;

/// One of the coding CLIs. It is written as the name of its command.
#[derive(Clone, Copy)]
pub struct Coder(pub(super) &'static Cli);

impl Coder {
    /// The first one is the default.
    pub const ALL: [Self; 3] = [Self(&claude::CLI), Self(&codex::CLI), Self(&opencode::CLI)];

    pub fn named(command: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|coder| coder.command() == command)
    }

    pub fn names(self) -> &'static Names {
        self.0.names
    }

    pub fn command(self) -> &'static str {
        self.names().command
    }

    /// Its name on npm.
    pub fn package(self) -> &'static str {
        self.names().package
    }

    pub fn worker(self) -> &'static dyn WorkerCli {
        self.0.worker
    }

    pub fn find(self, env: &Environment) -> Result<PathBuf, Failure> {
        let location = self.names().location(env);
        env.which(location).ok_or_else(|| Failure::NotInstalled(self.names(), location.into()))
    }
}

impl Default for Coder {
    fn default() -> Self {
        Self::ALL[0]
    }
}

impl PartialEq for Coder {
    fn eq(&self, other: &Self) -> bool {
        self.command() == other.command()
    }
}

impl Eq for Coder {}

impl fmt::Debug for Coder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.command())
    }
}

impl fmt::Display for Coder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.names().product)
    }
}

impl Serialize for Coder {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.command())
    }
}

impl<'de> Deserialize<'de> for Coder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| D::Error::custom(format!("unknown CLI `{name}`")))
    }
}

/// The union of the commands' names.
impl TS for Coder {
    type WithoutGenerics = Self;
    type OptionInnerType = Self;

    fn name(config: &ts_rs::Config) -> String {
        Self::inline(config)
    }

    fn inline(_: &ts_rs::Config) -> String {
        Self::ALL.map(|coder| format!("{:?}", coder.command())).join(" | ")
    }
}
