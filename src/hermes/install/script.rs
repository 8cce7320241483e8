//! A Hermes as its install script lays it out: a checkout with a launcher in `.hermes/bin`, whose
//! packages lie elsewhere in the home.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::process::{Deadline, Environment, Launch};

/// The command has a Python program of some 600 bytes in it.
const COMMAND_LIMIT: usize = 64 << 10;

#[derive(Debug)]
pub struct Checkout(pub PathBuf);

impl Checkout {
    pub fn of_launcher(launcher: &Path) -> Option<Self> {
        let bin = launcher.parent().filter(|folder| folder.ends_with(".hermes/bin"))?;
        let folder =
            bin.ancestors().nth(2).filter(|folder| folder.join("pyproject.toml").is_file())?;
        fs::canonicalize(folder).ok().map(Self)
    }

    /// The file in which Hermes's package manager names the environment in use.
    pub fn facts(&self) -> PathBuf {
        // Python resolves a path without the prefix that Windows gives a canonical one.
        let path = self.0.to_string_lossy();
        let digest = format!("{:x}", Sha256::digest(path.trim_start_matches(r"\\?\")));
        self.0.with_file_name("installs").join(&digest[..16]).join("facts.json")
    }

    pub fn environment(&self) -> Option<PathBuf> {
        let text = fs::read_to_string(self.facts()).ok()?;
        let facts: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        facts["packages"]["venv"]["environment"].as_str().map(Into::into)
    }
}

/// Hermes with its output unbuffered. The launcher runs `python -I`, which ignores
/// `PYTHONUNBUFFERED`, so it is asked for its command line and `-u` is added to that.
pub async fn unbuffered(launcher: &Path, env: &Environment, deadline: &Deadline) -> Option<Launch> {
    let asking =
        Launch::new(launcher, env.clone()).args(["--print-runtime-command"]).spawn().ok()?;
    let output = asking.output("", COMMAND_LIMIT, deadline).await;
    let command: Vec<String> = serde_json::from_str(&output.stdout).ok()?;
    let (python, arguments) = command.split_first()?;
    Some(Launch::new(python, env.clone()).args(["-u"]).args(arguments))
}
