//! The `git` commands in a shell line.

#![no_main]

use fusion_hermes::session::git_commands;
use fuzz::{Input, Result, text};

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let line = text(
        input,
        &["git ", "-C ", "-c ", "branch ", "-d", "pull ", "--rebase=", "&&", "|", "'"],
    )?;
    assert!(git_commands(&line).all(|command| command.operation.starts_with("git ")));
    let followed = format!("{line}; git push");
    assert!(git_commands(&followed).last().is_some_and(|command| command.writes));
    Ok(())
}
