//! `fusion-hermes mcp`.

use super::{Invocation, Outcome};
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
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_target(false);
    // Stdout carries the protocol. This fails only if there is a log already.
    let _ = log.with_writer(std::io::stderr).try_init();
    worker::serve(Workers::new(settings, env), interrupt).await?;
    Ok(0)
}
