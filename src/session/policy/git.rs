//! Which `git` commands a shell line holds, and whether Fusion counts them as writes.

/// Subcommands that always write.
const WRITES: [&str; 14] = [
    "add",
    "am",
    "apply",
    "cherry-pick",
    "clean",
    "commit",
    "merge",
    "mv",
    "push",
    "rebase",
    "reset",
    "rm",
    "stash",
    "tag",
];
/// Subcommands that write when one of these words follows.
const WRITES_WITH: [(&str, &[&str]); 7] = [
    ("branch", &["-d", "-D", "-m", "-M", "-c", "-C"]),
    ("checkout", &["-b"]),
    ("pull", &["--rebase"]),
    ("remote", &["add", "remove", "rename", "set-url"]),
    ("restore", &["--staged"]),
    ("switch", &["-c"]),
    ("worktree", &["add", "remove"]),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Command {
    pub operation: String,
    pub writes: bool,
}

/// Each `git` that starts a command in the line. Like Fusion's own check, it does not parse quotes.
pub fn commands(line: &str) -> impl Iterator<Item = Command> {
    line.split(['&', '|', ';', '\n']).filter_map(|command| {
        let mut words = command.split_whitespace();
        words.next().filter(|program| *program == "git")?;
        let subcommand = loop {
            match words.next()? {
                "-C" | "-c" => drop(words.next()),
                option if option.starts_with('-') => {}
                subcommand => break subcommand,
            }
        };
        Some(classify(subcommand, &words.collect::<Vec<_>>()))
    })
}

fn classify(subcommand: &str, rest: &[&str]) -> Command {
    let triggers = WRITES_WITH
        .iter()
        .find(|(name, _)| *name == subcommand)
        .map_or(&[][..], |(_, words)| words);
    let trigger =
        rest.iter().filter_map(|word| word.split('=').next()).find(|word| triggers.contains(word));
    let names_branch =
        subcommand == "branch" && rest.first().is_some_and(|word| !word.starts_with('-'));
    let operation = match trigger.filter(|_| !matches!(subcommand, "branch" | "remote")) {
        Some(word) => format!("git {subcommand} {word}"),
        None => format!("git {subcommand}"),
    };
    Command { operation, writes: WRITES.contains(&subcommand) || trigger.is_some() || names_branch }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_gives_its_git_commands() {
        let cases: [(&str, &[(&str, bool)]); 7] = [
            ("echo git push", &[]),
            ("git branch --list", &[("git branch", false)]),
            ("git branch new", &[("git branch", true)]),
            ("git checkout main", &[("git checkout", false)]),
            ("cd x && git checkout -b y", &[("git checkout -b", true)]),
            ("git -C x --no-pager pull --rebase=true", &[("git pull --rebase", true)]),
            ("git status | cat;git push", &[("git status", false), ("git push", true)]),
        ];
        for (line, expected) in cases {
            let expected: Vec<_> = expected
                .iter()
                .map(|&(operation, writes)| Command { operation: operation.into(), writes })
                .collect();
            assert_eq!(commands(line).collect::<Vec<_>>(), expected, "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_push_is_seen_after_any_other_command(before in "\\PC{0,20}", joint in "&&|\\|\\||;|\n") {
            let line = format!("{before}{joint} git push");
            prop_assert!(commands(&line).any(|command| command.writes));
        }
    }
}
