//! Whether Fusion counts a `git` command as a write, and which checkout the command changes.

use std::path::PathBuf;

use super::arguments::Arguments;
use super::{Change, Command, QUOTED, UNKNOWN, lists};

/// Options before the subcommand whose value is the next word.
const VALUED_OPTIONS: &str = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
/// Subcommands that write. `stage` is Git's other name for `add`.
const WRITES: &str =
    "add am apply cherry-pick clean commit merge mv push rebase reset rm stage stash update-ref";
/// Subcommands that write with one of these words, and Fusion's name for that operation.
const WRITES_WITH: [(&str, &str, &str); 9] = [
    ("branch", "-d -D -m -M -c -C -f --delete --move --copy --force", "git branch"),
    ("checkout", "-b -B -t --orphan --track --no-track", "git checkout -b"),
    ("pull", "-r --rebase", "git pull --rebase"),
    ("remote", "add remove rm rename set-url", "git remote"),
    ("restore", "-S --staged", "git restore --staged"),
    ("switch", "-c -C -t --create --force-create --orphan --track --no-track", "git switch -c"),
    ("tag", "-d --delete", "git tag"),
    ("worktree", "add", "git worktree add"),
    ("worktree", "remove", "git worktree remove"),
];
/// Subcommands that create the name they are given, except with one of these options.
const CREATES_UNLESS: [(&str, &str); 2] =
    [("branch", "-l -a -r --all --remotes"), ("tag", "-l -n -v --verify")];
const LISTING_OPTIONS: &str = "--list --contains --no-contains --merged --no-merged --points-at";
/// Subcommands that change nothing with one of these options.
const ONLY_TELLS: [(&str, &str); 2] =
    [("apply", "--check --numstat --stat"), ("clean", "-n -nd -ndx")];
/// Common options that take no value in any subcommand that writes.
const SWITCHES: &str = "-A -R -a -d -f -fd -fdx -v --all --force --tags";
/// Subcommands that run a command of the caller's with one of these words.
const RUNS_WITH: [(&str, &str); 3] =
    [("bisect", "run"), ("rebase", "-x --exec"), ("submodule", "foreach")];
/// Subcommands that change the files, the index or the `HEAD` of the checkout that they run in.
const CHANGES_CHECKOUT: &str = "add am apply checkout cherry-pick clean commit merge mv pull \
    rebase reset restore revert rm stage stash switch";

/// What `git` does with these arguments, and the paths that it changes.
pub fn command(args: &[String]) -> (Command, Vec<(String, Change)>) {
    let (mut rest, mut folder) = (args, PathBuf::new());
    let (name, own) = loop {
        rest = match rest {
            [] => return (Command::GitRead("git".into()), Vec::new()),
            [option, value, rest @ ..] if lists(VALUED_OPTIONS, option) => {
                let may_be_alias = value.starts_with([UNKNOWN, QUOTED])
                    || value.to_ascii_lowercase().starts_with("alias.");
                if option == "-c" && may_be_alias {
                    return (Command::Unknown, Vec::new());
                } else if option == "-C" {
                    folder = below(folder, value);
                }
                rest
            }
            [option, rest @ ..] if option.starts_with('-') => rest,
            [name, own @ ..] => break (name.as_str(), own),
        }
    };
    let general = Arguments::parse(&args[..args.len() - rest.len()], VALUED_OPTIONS);
    let operands = Arguments::parse(own, "-b -B --branch --depth --reason").operands;
    let changed = match (name, &operands[..]) {
        _ if only_tells(name, own) => vec![],
        ("worktree", ["add" | "move" | "remove", path, ..]) | ("clone", [_, path]) => vec![*path],
        _ if lists(CHANGES_CHECKOUT, name) => {
            let checkout = general.value("--work-tree").unwrap_or(".");
            [checkout].into_iter().chain(general.value("--git-dir")).collect()
        }
        _ => vec![],
    };
    let change = |path| (below(folder.clone(), path).to_string_lossy().into(), Change::Write);
    (subcommand(name, own), changed.into_iter().map(change).collect())
}

/// Joins a path to a folder, unless the path begins with `~` or a variable.
fn below(mut folder: PathBuf, path: &str) -> PathBuf {
    if path.starts_with(['~', UNKNOWN, QUOTED]) {
        folder.clear();
    }
    folder.push(path);
    folder
}

pub fn subcommand(name: &str, args: &[String]) -> Command {
    // What follows `--` is an operand, whatever it looks like.
    let open = args.split(|arg| arg == "--").next().unwrap_or_default();
    let parsed =
        Arguments::parse(args, if name == "tag" { "-m --sort" } else { "--format --sort" });
    let has = |words: &str| parsed.has(words) || parsed.options().any(|it| abbreviates(it, words));
    if name.contains(UNKNOWN) || words_for(&RUNS_WITH, name).is_some_and(has) {
        return Command::Unknown;
    }
    let plain = format!("git {name}");
    if only_tells(name, args) {
        return Command::GitRead(plain);
    }
    let mut forms = WRITES_WITH.iter().filter(|(subcommand, ..)| *subcommand == name);
    if let Some(&(.., operation)) = forms.clone().find(|(_, words, _)| has(words)) {
        return Command::GitWrite(operation.into());
    }
    let only_lists = |options| parsed.has(options) || parsed.has(LISTING_OPTIONS);
    let creates = words_for(&CREATES_UNLESS, name)
        .is_some_and(|options| !parsed.operands.is_empty() && !only_lists(options));
    if creates || lists(WRITES, name) {
        return Command::GitWrite(plain);
    }
    // A computed argument may turn out to be an option that writes, such as `-b`. A quoted
    // argument at the very end is taken for the name of a branch or a file.
    let may_be_word = |(index, arg): (usize, &String)| {
        arg.starts_with(UNKNOWN) || arg.starts_with(QUOTED) && index + 1 < open.len()
    };
    let may_write = forms.next().is_some() && open.iter().enumerate().any(may_be_word);
    if may_write { Command::Unknown } else { Command::GitRead(plain) }
}

/// Whether the command only reports, as with `--dry-run`. After another option that word may be a
/// value, as in `commit -m --dry-run`, so it counts there only after one of [`SWITCHES`].
fn only_tells(name: &str, args: &[String]) -> bool {
    let own = words_for(&ONLY_TELLS, name).unwrap_or_default();
    let open = args.split(|arg| arg == "--").next().unwrap_or_default();
    let before = [""].into_iter().chain(open.iter().map(String::as_str));
    let tells = before.zip(open).any(|(before, arg)| {
        let is_option = !before.starts_with('-') || lists(SWITCHES, before);
        is_option && (lists("--dry-run --help -h", arg) || lists(own, arg))
    });
    let shows_stash = name == "stash" && args.first().is_some_and(|it| lists("list show", it));
    let is_revoked = |arg: &String| arg.starts_with("--ap") || arg.starts_with("--no-d");
    shows_stash || tells && !open.iter().any(is_revoked)
}

fn words_for(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(subcommand, _)| *subcommand == name).map(|(_, words)| *words)
}

/// Whether Git takes `option` as short for one of `words`. `--force` is a whole option.
fn abbreviates(option: &str, words: &str) -> bool {
    option.len() > 3 && option != "--force" && words.split(' ').any(|it| it.starts_with(option))
}
