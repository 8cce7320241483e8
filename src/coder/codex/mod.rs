//! Codex.

mod catalog;
mod events;
mod link;
mod login;
mod model;
mod request;
mod tools;
mod worker;

use super::cli::Cli;
use super::model::OneShotFlags;
use super::names::Names;

pub static CLI: Cli = Cli {
    names: &Names {
        product: "Codex",
        command: "codex",
        other_commands: &[],
        variables: &["CODEX_BIN"],
        settings: &["CODEX_*", "OPENAI_*"],
        package: "@openai/codex",
        login: "codex login",
    },
    one_shot_flags: OneShotFlags {
        switches: &[
            "exec",
            "--json",
            "--full-auto",
            "--skip-git-repo-check",
            "--dangerously-bypass-approvals-and-sandbox",
        ],
        with_value: &["-s", "--sandbox", "--color"],
    },
    caches_prompts: false,
    model: |program, tasks| Ok(Box::new(model::Codex::new(program, tasks))),
    worker: &worker::Worker,
};
