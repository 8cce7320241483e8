//! Claude Code.

mod cloud;
pub mod events;
mod frames;
mod history;
mod instructions;
mod login;
mod model;
mod process;
mod raw_log;
mod relay;
mod request;
mod settings;
mod spares;
mod worker;

use super::cli::Cli;
use super::model::OneShotFlags;
use super::names::Names;

pub(super) static CLI: Cli = Cli {
    names: &Names {
        product: "Claude Code",
        command: "claude",
        other_commands: &[],
        variables: &["CLAUDE_BIN", "CLAUDE_SUBSCRIPTION_DIRECTSDK_COMMAND"],
        settings: &["ANTHROPIC_*", "CLAUDE_*"],
        package: "@anthropic-ai/claude-code",
        login: "claude auth login",
    },
    one_shot_flags: OneShotFlags {
        switches: &["-p", "--print", "--verbose", "--dangerously-skip-permissions"],
        with_value: &["--input-format", "--output-format", "--permission-mode", "--max-turns"],
    },
    caches_prompts: true,
    model: |program, tasks| Ok(Box::new(model::Claude::new(program, tasks)?)),
    worker: &worker::Worker,
};
