//! What a user calls a CLI, and how it is found.

use crate::process::Environment;

#[derive(Debug, PartialEq, Eq)]
pub struct Names {
    /// For sentences, such as "Claude Code".
    pub product: &'static str,
    /// Its name on `PATH`, and its id in flags, tool names and the state file.
    pub command: &'static str,
    /// Further names under which its package installs it.
    pub other_commands: &'static [&'static str],
    /// The variables that may hold its path. The first one that is set counts.
    pub variables: &'static [&'static str],
    /// The variables that it takes its settings and its login from, as patterns with a `*`.
    pub settings: &'static [&'static str],
    /// Its name on npm.
    pub package: &'static str,
    /// What to type to log in.
    pub login: &'static str,
}

impl Names {
    /// The path that a variable gives, or else the name to look up on `PATH`.
    pub fn location<'a>(&self, env: &'a Environment) -> &'a str {
        self.variables.iter().find_map(|name| env.setting(name)).unwrap_or(self.command)
    }
}
