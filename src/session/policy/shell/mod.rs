//! Which commands a shell line would run, as far as its text tells.
//!
//! It does not look into what a program does of its own accord, such as a script or `python -c`.

mod git;
mod syntax;
#[cfg(test)]
mod tests;
mod wrappers;

use std::time::{Duration, Instant};

use wrappers::Inner;

/// Eight times what Linux takes as one argument. A longer line is not read.
const LINE_LIMIT: usize = 1 << 20;
/// The parser needs quadratic time for some texts, and far less than this for any real one.
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// How many programs may stand in front of a command, as `sudo`, `env` and `sh -c` do.
const WRAPPER_LIMIT: usize = 16;

/// Stands in a word for what is known only when the line runs: a variable, an output, a pattern.
const UNKNOWN: char = '…';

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

/// Each kind of command in the line, once, with the most telling first. Never empty.
pub fn commands(line: &str) -> Vec<Command> {
    let mut search = Search { found: Vec::new(), deadline: Instant::now() + TIME_LIMIT };
    search.line(line, 0);
    let mut found = search.found;
    found.sort();
    found.dedup();
    if found.is_empty() { vec![Command::Other] } else { found }
}

struct Search {
    found: Vec<Command>,
    deadline: Instant,
}

impl Search {
    fn line(&mut self, line: &str, depth: usize) {
        let parsed = (line.len() <= LINE_LIMIT).then(|| syntax::commands(line, self.deadline));
        match parsed.flatten() {
            Some(commands) => commands.iter().for_each(|words| self.command(words, depth)),
            None => self.found.push(Command::Unknown),
        }
    }

    fn command(&mut self, words: &[String], depth: usize) {
        let Some((path, args)) = words.split_first() else { return };
        let program = program_name(path);
        if program.contains(UNKNOWN) || depth > WRAPPER_LIMIT || Instant::now() > self.deadline {
            return self.found.push(Command::Unknown);
        }
        if program == "git" {
            return self.found.push(git::command(args));
        }
        self.found.push(Command::Other);
        if let Some(subcommand) = program.strip_prefix("git-") {
            self.found.push(git::subcommand(subcommand, args));
        }
        for inner in wrappers::inner_commands(&program, args) {
            match inner {
                Inner::Words(words) => self.command(&words, depth + 1),
                Inner::Line(line) if !line.contains(UNKNOWN) => self.line(&line, depth + 1),
                Inner::Line(_) | Inner::Unknown => self.found.push(Command::Unknown),
            }
        }
    }
}

/// Without its folder, and as a file system that ignores case would find it.
fn program_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
    name.strip_suffix(".exe").map(Into::into).unwrap_or(name)
}
