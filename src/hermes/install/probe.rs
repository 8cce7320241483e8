//! Whether Hermes can be run, and its version.

use std::path::PathBuf;
use std::time::Duration;

use crate::blocking::unblock;
use crate::hermes::{Error, Install};
use crate::process::{Deadline, Environment, Exit, Lines, Running, Tail};

const OUTPUT_LIMIT: usize = 16 << 10;

pub struct Probe {
    pub program: Option<PathBuf>,
    /// The first line of `--version`, or why there is none.
    pub version: Result<String, String>,
}

/// Only a success is cached, and only while the install is unchanged.
pub async fn probe(program: &str, env: &Environment, limit: Duration) -> Probe {
    let deadline = Deadline::after(limit);
    let (name, variables) = (program.to_owned(), env.clone());
    let Ok(install) = unblock(move || Install::find(&name, &variables)).await else {
        return Probe { program: None, version: Err(format!("`{program}` not found on PATH")) };
    };
    let version = match install.version.get() {
        Some(version) => Ok(version.clone()),
        None => deadline
            .run(first_line(&install, env, &deadline))
            .await
            .unwrap_or_else(|_| Err(format!("Probe timed out after {}ms", limit.as_millis())))
            .map(|version| install.version.get_or_init(|| version).clone()),
    };
    Probe { program: Some(install.program.clone()), version }
}

/// Hermes prints its version and then checks for updates, which can take ten seconds.
async fn first_line(
    install: &Install,
    env: &Environment,
    deadline: &Deadline,
) -> Result<String, String> {
    let launch = install.for_version(env, deadline).await;
    let Running { mut child, stdout, stderr, .. } =
        launch.spawn().map_err(|error| Error::from(error).to_string())?;
    let mut stderr = Tail::new(stderr, OUTPUT_LIMIT);
    let mut lines = Lines::new(stdout, OUTPUT_LIMIT);
    let mut first = None;
    while let Ok(Some(line)) = lines.next().await {
        let line = crate::hermes::output::strip_ansi(line.trim()).into_owned();
        if line.starts_with("Hermes Agent v") {
            return Ok(line);
        }
        first = first.or(Some(line).filter(|line| !line.is_empty()));
    }
    // Of any other first line, only the exit status tells whether it is a version.
    match (child.wait().await, stderr.finish().await.trim()) {
        (Exit::Code(0), _) => Ok(first.unwrap_or_default()),
        (exit, "") => Err(format!("hermes --version {exit}")),
        (_, complaint) => Err(complaint.to_owned()),
    }
}
