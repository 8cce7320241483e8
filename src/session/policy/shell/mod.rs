//! Which commands a shell line would run, and which paths they would change, as far as its text
//! tells. It does not look into what a program does by itself, such as a script or `python -c`.

mod arguments;
mod git;
mod here_documents;
mod syntax;
#[cfg(test)]
mod tests;
mod words;
mod wrappers;
mod writers;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::paths::{PATH_LIMIT, native};
use syntax::Step;
use words::{QUOTED, UNKNOWN};
use wrappers::Inner;

/// Eight times what Linux takes as one argument. A longer line is not read.
const LINE_LIMIT: usize = 1 << 20;
/// The parser needs quadratic time for some texts, and far less than this for any real one.
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// How many programs may stand in front of a command, as `sudo`, `env` and `sh -c` do.
const WRAPPER_LIMIT: usize = 16;
/// How many changed paths of one line are kept. Each is looked up on the disk.
const CHANGE_LIMIT: usize = 1000;

/// Stands for the folder in which the line starts, as it does in Bash.
const START: &str = "~+";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Command {
    /// A `git` command that Fusion counts as a write, by the name of its operation.
    GitWrite(String),
    /// It may be anything: the line cannot be parsed, or the program's name is computed.
    Unknown,
    GitRead(String),
    Other,
}

impl Command {
    pub fn may_write_git(&self) -> bool {
        matches!(self, Self::GitWrite(_) | Self::Unknown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// The path is written, or something is put into it.
    Write,
    /// The path goes away, with all that is below it.
    Removal,
}

/// What a line does.
#[derive(Default)]
pub struct Reading {
    /// Each kind of command in the line, once, with Git's writes first. Never empty.
    pub commands: BTreeSet<Command>,
    /// A relative path starts where the shell stood before the line.
    pub changes: BTreeSet<(PathBuf, Change)>,
}

pub fn read(line: &str) -> Reading {
    let mut shell = Shell {
        reading: Reading::default(),
        deadline: Instant::now() + TIME_LIMIT,
        folder: Some(START.into()),
        former_folder: None,
        variables: ["HOME", "USERPROFILE"].map(|home| (home.into(), "~".into())).into(),
    };
    shell.line(line, 0);
    if shell.reading.commands.is_empty() {
        shell.found(Command::Other);
    }
    shell.reading
}

/// The [`Reading::commands`] of a line.
pub fn commands(line: &str) -> Vec<Command> {
    read(line).commands.into_iter().collect()
}

/// Goes through a line from left to right, as if each of its commands ran and succeeded.
struct Shell {
    reading: Reading,
    deadline: Instant,
    /// `None` after a `cd` to a folder that is computed.
    folder: Option<PathBuf>,
    /// Where `cd -` and `popd` lead.
    former_folder: Option<PathBuf>,
    variables: HashMap<String, String>,
}

impl Shell {
    fn line(&mut self, line: &str, depth: usize) {
        if line.len() > LINE_LIMIT {
            return self.found(Command::Unknown);
        }
        let mut outer_folders = Vec::new();
        for step in syntax::steps(line, self.deadline) {
            match step {
                Step::Command { words, input } => self.command(&words, input.as_deref(), depth),
                Step::Write(file) => {
                    self.found(Command::Other);
                    self.change(&file, Change::Write);
                }
                Step::Assign { name, value } => {
                    self.variables.insert(name, self.expand(&value).unwrap_or(value));
                }
                Step::EnterSubshell => outer_folders.push(self.folder.clone()),
                Step::LeaveSubshell => self.folder = outer_folders.pop().flatten(),
                Step::Unreadable => self.found(Command::Unknown),
            }
        }
    }

    fn command(&mut self, words: &[String], input: Option<&str>, depth: usize) {
        let Some((path, args)) = words.split_first() else { return };
        let program = program_name(path);
        if program.contains(UNKNOWN) || depth > WRAPPER_LIMIT || Instant::now() > self.deadline {
            return self.found(Command::Unknown);
        }
        let (command, changes) = match program.as_str() {
            "git" => git::command(args),
            _ => (Command::Other, writers::changes(&program, args)),
        };
        self.found(command);
        for (path, change) in changes {
            self.change(&path, change);
        }
        if let Some(subcommand) = program.strip_prefix("git-") {
            self.found(git::subcommand(subcommand, args));
        }
        if matches!(program.as_str(), "cd" | "pushd" | "popd") {
            self.move_to(args, program == "popd");
        }
        for inner in wrappers::inner_commands(&program, args) {
            match (inner, input) {
                (Inner::Words(words), _) => self.command(&words, input, depth + 1),
                (Inner::Line(line), _) => self.inner_line(&program, &line, depth),
                (Inner::Input, Some(script)) => self.inner_line(&program, script, depth),
                (Inner::Input | Inner::Unknown, _) => self.found(Command::Unknown),
            }
        }
    }

    /// Reads the line that a program such as `sh -c` runs. A `cd` in it outlasts only `eval`, and
    /// the paths that `ssh` changes are on another machine.
    fn inner_line(&mut self, program: &str, line: &str, depth: usize) {
        let folder = self.folder.clone();
        let changes = (program == "ssh").then(|| std::mem::take(&mut self.reading.changes));
        self.line(&words::with_variables(line), depth + 1);
        if let Some(changes) = changes {
            self.reading.changes = changes;
        }
        if program != "eval" {
            self.folder = folder;
        }
    }

    fn move_to(&mut self, args: &[String], goes_back: bool) {
        let operands = arguments::Arguments::parse(args, "").operands;
        let folder = match operands.first() {
            Some(&"-") => self.former_folder.clone(),
            _ if goes_back => self.former_folder.clone(),
            folder => self.locate(folder.unwrap_or(&"~")),
        };
        self.former_folder = std::mem::replace(&mut self.folder, folder);
    }

    fn found(&mut self, command: Command) {
        self.reading.commands.insert(command);
    }

    fn change(&mut self, word: &str, change: Change) {
        if self.reading.changes.len() < CHANGE_LIMIT {
            let relative = |path: PathBuf| match path.strip_prefix(START) {
                Ok(rest) => Path::new(".").join(rest),
                Err(_) => path,
            };
            self.reading.changes.extend(self.locate(word).map(|path| (relative(path), change)));
        }
    }

    /// The path that a word names. `None` if its start is computed.
    fn locate(&self, word: &str) -> Option<PathBuf> {
        let path = native(words::original(&self.expand(word)?).as_ref());
        let is_whole = path.has_root() || path.to_string_lossy().starts_with('~');
        let path = if is_whole { path } else { self.folder.as_ref()?.join(path) };
        (path.as_os_str().len() <= PATH_LIMIT).then_some(path)
    }

    /// The word with the variable at its start filled in. `None` if that start is not known.
    fn expand(&self, word: &str) -> Option<String> {
        let Some(marked) = word.strip_prefix([UNKNOWN, QUOTED]) else {
            return (!word.is_empty()).then(|| word.into());
        };
        let value = match marked.split_once(UNKNOWN)? {
            ("PWD", rest) => format!("{}{rest}", self.folder.as_ref()?.display()),
            (name, rest) => format!("{}{rest}", self.variables.get(name)?),
        };
        (!value.starts_with([UNKNOWN, QUOTED]) && value.len() <= PATH_LIMIT).then_some(value)
    }
}

/// A program's name without its folder or `.exe`, in lower case, as some file systems ignore case.
fn program_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
    name.strip_suffix(".exe").map(Into::into).unwrap_or(name)
}

/// Whether a list of words that are separated by spaces has this one.
fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}
