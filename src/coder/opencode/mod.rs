//! OpenCode, of either generation.

mod api;
mod catalog;
pub mod events;
mod model;
mod project;
mod run_events;
mod serve;
mod wire;
mod worker;

use super::cli::Cli;
use super::model::OneShotFlags;
use super::names::Names;

pub(super) static CLI: Cli = Cli {
    names: &Names {
        product: "OpenCode",
        command: "opencode",
        other_commands: &["opencode2"],
        variables: &["OPENCODE_BIN"],
        settings: &["OPENCODE_*", "NPM_CONFIG_*"],
        package: "opencode-ai",
        login: "opencode auth login",
    },
    one_shot_flags: OneShotFlags {
        switches: &["run"],
        with_value: &["--format", "--agent", "--port", "--hostname"],
    },
    caches_prompts: false,
    model: |program, tasks| Ok(Box::new(model::OpenCode::new(program, tasks))),
    worker: &worker::Worker,
};
