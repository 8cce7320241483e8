//! Reading a shell line never panics, and no later text hides a Git write on its first line.

#![no_main]

use fusion_hermes::session::git_commands;
use fuzz::{Input, Result, text};

fuzz::target!(check);

const PIECES: &[&str] = &[
    "git ",
    "-C ",
    "branch ",
    "sudo ",
    "sh -c ",
    "xargs ",
    "&&",
    "|",
    "\n",
    "'",
    "\"",
    "\\",
    "`",
    "$(",
    ")",
    "${a:-",
    "}",
    "{1..",
    "<<E\n",
    "<<'E' ",
    "cd ",
    "\nE\n",
    ">a ",
    "case a in ",
    "[[ ",
];

fn check(input: &mut Input) -> Result<()> {
    let line = text(input, PIECES)?;
    assert!(!git_commands(&line).is_empty());
    // Bash runs a first line before it reads the second.
    let pushes = git_commands(&format!("git push\n{line}"));
    assert!(pushes[0].may_write_git());
    Ok(())
}
