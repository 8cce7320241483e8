//! `fusion-hermes mcp`.

use super::{Invocation, Outcome};
use crate::log::{self, LogLevel};
use crate::worker::{self, Settings, Workers};

/// Serve MCP tools on stdio, with which Hermes hands work to Claude Code, Codex or OpenCode
#[derive(clap::Args)]
#[command(after_help = ENVIRONMENT)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
}

const ENVIRONMENT: &str = "\
Environment:
  CLAUDE_BIN, CODEX_BIN, OPENCODE_BIN  A CLI that is not on PATH
  CLAUDE_FOR_HERMES_STATE              The state file [default: ~/.claude-for-hermes/state.json]
  CLAUDE_FOR_HERMES_PROJECT_ROOT       Refuse a work_dir outside this folder";

pub async fn run(
    Args { settings }: Args,
    Invocation { env, interrupt, .. }: Invocation,
) -> Outcome {
    log::start(Some(LogLevel::Warn));
    worker::serve(Workers::new(settings, env), interrupt).await?;
    Ok(0)
}
