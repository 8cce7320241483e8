//! Whether Fusion counts a `git` command as a write.

use super::{Command, UNKNOWN};

/// Options before the subcommand whose value is the next word.
const VALUED_OPTIONS: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];
/// Subcommands that always write. `stage` is Git's other name for `add`.
const WRITES: &str =
    "add am apply cherry-pick clean commit merge mv push rebase reset rm stage stash tag";
/// Subcommands that write with one of these words, in each of its spellings, and Fusion's name
/// for that operation.
const WRITES_WITH: [(&str, &str, &str); 8] = [
    ("branch", "-d -D -m -M -c -C -f --delete --move --copy --force", "git branch"),
    ("checkout", "-b -B --orphan", "git checkout -b"),
    ("pull", "-r --rebase", "git pull --rebase"),
    ("remote", "add remove rm rename set-url", "git remote"),
    ("restore", "-S --staged", "git restore --staged"),
    ("switch", "-c -C --create --force-create --orphan", "git switch -c"),
    ("worktree", "add", "git worktree add"),
    ("worktree", "remove", "git worktree remove"),
];
/// With one of these, the names after `git branch` are patterns or commits, not a new branch.
const BRANCH_LISTINGS: &str = "-l -a -r --list --all --remotes --contains --no-contains --merged \
    --no-merged --points-at --sort --format";
/// Subcommands that run a command of the caller's with one of these words.
const RUNS_WITH: [(&str, &str); 3] =
    [("bisect", "run"), ("rebase", "-x --exec"), ("submodule", "foreach")];

/// What `git` does with these arguments.
pub fn command(mut args: &[String]) -> Command {
    loop {
        args = match args {
            [] => return Command::GitRead("git".into()),
            [option, value, rest @ ..] if VALUED_OPTIONS.contains(&option.as_str()) => {
                let may_be_alias =
                    value.starts_with(UNKNOWN) || value.to_ascii_lowercase().starts_with("alias.");
                if option == "-c" && may_be_alias {
                    return Command::Unknown;
                }
                rest
            }
            [option, rest @ ..] if option.starts_with('-') => rest,
            [name, rest @ ..] => return subcommand(name, rest),
        }
    }
}

pub fn subcommand(name: &str, args: &[String]) -> Command {
    // What follows `--` is a path, whatever it looks like.
    let args = args.split(|arg| arg == "--").next().unwrap_or_default();
    let has = |words: &str| words.split(' ').any(|word| args.iter().any(|arg| spells(arg, word)));
    if name.contains(UNKNOWN) || RUNS_WITH.iter().any(|&(runs, words)| runs == name && has(words)) {
        return Command::Unknown;
    }
    let plain = format!("git {name}");
    let names_branch =
        name == "branch" && args.iter().any(|arg| !arg.starts_with('-')) && !has(BRANCH_LISTINGS);
    if names_branch || WRITES.split(' ').any(|write| write == name) {
        return Command::GitWrite(plain);
    }
    let mut forms = WRITES_WITH.iter().filter(|(subcommand, ..)| *subcommand == name);
    if let Some(&(.., operation)) = forms.clone().find(|(_, words, _)| has(words)) {
        return Command::GitWrite(operation.into());
    }
    // A computed argument may turn out to be one of those words.
    let may_write = forms.next().is_some() && args.iter().any(|arg| arg.starts_with(UNKNOWN));
    if may_write { Command::Unknown } else { Command::GitRead(plain) }
}

/// Whether an argument gives this word: as it is, with a value, or among other short options.
fn spells(arg: &str, word: &str) -> bool {
    match (word.strip_prefix('-'), arg.strip_prefix('-')) {
        (Some(letter), Some(letters)) if letter.len() == 1 => {
            !letters.starts_with('-') && letters.contains(letter)
        }
        _ => arg.split('=').next() == Some(word),
    }
}
