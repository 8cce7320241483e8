//! What a task may do.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The commands that [`Policy::Code`] always allows. Each CLI has its own rule for `git diff` and
/// `git status`, because a plain prefix would also allow `git diff --output`, which writes anywhere.
const USUAL_COMMANDS: [&str; 2] = ["npm test", "node --check"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// Read, edit, and run the allowed commands.
    Code,
    /// Read, and nothing else.
    Review,
}

/// The first words of a shell command, such as `cargo test`. Any arguments may follow them.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Command(String);

#[derive(Debug, thiserror::Error)]
#[error("give the first words of one command, such as \"cargo test\", with none of {SYNTAX}")]
pub struct NotACommand;

/// The characters that have a meaning to a shell, or in the permission rules of a CLI.
const SYNTAX: &str = "*?(){},;&|<>$`";

impl FromStr for Command {
    type Err = NotACommand;

    fn from_str(text: &str) -> Result<Self, NotACommand> {
        let text = text.trim();
        if text.is_empty() || text.contains(|it: char| it.is_control() || SYNTAX.contains(it)) {
            return Err(NotACommand);
        }
        Ok(Self(text.to_owned()))
    }
}

impl TryFrom<String> for Command {
    type Error = NotACommand;

    fn try_from(text: String) -> Result<Self, NotACommand> {
        text.parse()
    }
}

/// The commands of [`Policy::Code`] and the `extra` ones, each alone and with arguments.
pub fn command_patterns(extra: &[Command]) -> impl Iterator<Item = String> {
    let commands = USUAL_COMMANDS.into_iter().chain(extra.iter().map(|command| command.0.as_str()));
    commands.flat_map(|command| [command.to_owned(), format!("{command} *")])
}
