//! The check of a coding CLI.

use super::{Check, PATIENCE, last_line};
use crate::coder::Coder;
use crate::process::{Deadline, Environment, Launch};

pub async fn check_coder(coder: Coder, env: &Environment) -> Check {
    let (name, install) = (coder.command(), format!("npm install --global {}", coder.package()));
    let Ok(program) = coder.find(env) else {
        return Check::warning(
            name,
            "not installed; only the shim and the workers use it",
            install,
        );
    };
    let output = match Launch::new(&program, env.clone()).args(["--version"]).spawn() {
        Ok(running) => running.output("", 1 << 16, &Deadline::after(PATIENCE)).await,
        Err(error) => return Check::warning(name, error.to_string(), install),
    };
    match output.end {
        Ok(exit) if exit.success() => {
            Check::ok(name, format!("{} at {}", last_line(&output.stdout), program.display()))
        }
        Ok(exit) => Check::warning(name, format!("`{name} --version` {exit}"), install),
        Err(_) => Check::warning(name, format!("`{name} --version` did not answer"), install),
    }
}
