//! The `fusion-hermes` command.

mod chat;
mod ctrl_c;
mod doctor;
mod mcp;
mod sessions;
mod setup;
mod setup_fusion;
mod shim;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Parser;
use tokio_util::sync::CancellationToken;

use crate::log::{self, LogLevel};
use crate::process::Environment;
pub use ctrl_c::CtrlC;

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// What the script that runs a command knows.
#[derive(Clone)]
pub struct Invocation {
    pub env: Environment,
    /// The folder that this package is installed in.
    pub package: PathBuf,
    /// Cancelled by SIGINT and SIGTERM.
    pub interrupt: CancellationToken,
    /// Takes a SIGINT first, while a command has claimed it.
    pub ctrl_c: CtrlC,
}

/// A command's exit code, or the error to print before exiting with 1.
type Outcome = Result<u8, Box<dyn std::error::Error + Send + Sync>>;

/// Drive Hermes Agent from a terminal, and put coding CLIs behind it.
#[derive(Parser)]
#[command(name = "fusion-hermes", version = crate::package::version(), no_binary_name = true, bin_name = "fusion-hermes")]
enum Command {
    Chat(Box<chat::Args>),
    Sessions(sessions::Args),
    Doctor(doctor::Args),
    Setup(setup::Args),
    Shim(Box<shim::Args>),
    Mcp(mcp::Args),
}

/// Runs the command that `args` name and returns its exit code.
pub async fn run(args: Vec<String>, invocation: Invocation) -> u8 {
    log::start(LogLevel::from_env(&invocation.env));
    let outcome = match Command::try_parse_from(args) {
        Ok(Command::Chat(args)) => chat::run(*args, invocation).await,
        Ok(Command::Sessions(args)) => sessions::run(args, invocation).await,
        Ok(Command::Doctor(args)) => doctor::run(args, invocation).await,
        Ok(Command::Setup(args)) if args.fusion => {
            Box::pin(setup_fusion::run(args, invocation)).await
        }
        Ok(Command::Setup(args)) => setup::run(args, invocation).await,
        Ok(Command::Shim(args)) => shim::run(*args, invocation).await,
        Ok(Command::Mcp(args)) => mcp::run(args, invocation).await,
        Err(usage) => {
            usage.print().map(|()| if usage.use_stderr() { 2 } else { 0 }).map_err(Into::into)
        }
    };
    log::flush().await;
    outcome.unwrap_or_else(|error| {
        // With stderr closed, the exit code is all that can be said.
        let _ = writeln!(io::stderr(), "error: {error}");
        1
    })
}
