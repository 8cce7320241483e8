//! The user's choice of how a command is run as a model.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use clap::ValueEnum;
use clap::builder::PossibleValue;
use serde::Deserialize;
use ts_rs::TS;

use super::model::{Model, Program, Setup, SetupError};
use super::{Coder, generic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Profile {
    /// Goes by the name of the command's file.
    Auto,
    Known(Coder),
    /// The prompt is the last argument, and the output is the answer.
    Generic,
}

impl Profile {
    /// Finds the command. Starts no process yet.
    pub fn open(self, setup: Setup<'_>) -> Result<Arc<Model>, SetupError> {
        let coder = self.coder(setup.command);
        let names = coder.unwrap_or_default().names();
        // The usual name is no more of a choice than none, so the variables still count.
        let command = setup.command.filter(|command| *command != names.command);
        let command = command.unwrap_or_else(|| names.location(&setup.env)).to_owned();
        match coder {
            Some(Coder(cli)) => {
                let known = Some((cli.names, &cli.one_shot_flags));
                let program = Program::find(&command, known, cli.caches_prompts, setup)?;
                Model::new(program, cli.model)
            }
            None => Model::new(Program::find(&command, None, false, setup)?, generic::open),
        }
    }

    /// The CLI that `command` is taken for, or `None` if it is run as a generic one.
    pub fn coder(self, command: Option<&str>) -> Option<Coder> {
        match (self, command) {
            (Self::Known(coder), _) => Some(coder),
            (Self::Generic, _) => None,
            (Self::Auto, None) => Some(Coder::default()),
            (Self::Auto, Some(command)) => {
                let name = Path::new(command).file_stem()?.to_str()?.to_ascii_lowercase();
                Coder::ALL.into_iter().find(|coder| {
                    coder.command() == name || coder.names().other_commands.contains(&name.as_str())
                })
            }
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Known(coder) => coder.command(),
            Self::Generic => "generic",
        }
    }
}

impl ValueEnum for Profile {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Profile>> = LazyLock::new(|| {
            [&[Profile::Auto], &Coder::ALL.map(Profile::Known)[..], &[Profile::Generic]].concat()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl TryFrom<String> for Profile {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_str(&name, false).map_err(|_| {
            let known: Vec<_> = Self::value_variants().iter().map(|it| it.name()).collect();
            format!("unknown profile `{name}`, expected one of {}", known.join(", "))
        })
    }
}

/// The union of the profiles' names.
impl TS for Profile {
    type WithoutGenerics = Self;
    type OptionInnerType = Self;

    fn name(config: &ts_rs::Config) -> String {
        Self::inline(config)
    }

    fn inline(config: &ts_rs::Config) -> String {
        format!(r#""auto" | {} | "generic""#, Coder::inline(config))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_known_by_the_name_of_its_file() {
        let cases = [
            (None, Some("claude")),
            (Some("/opt/Codex.exe"), Some("codex")),
            (Some("opencode2"), Some("opencode")),
            (Some("claude-wrapper"), None),
            (Some(""), None),
        ];
        for (command, expected) in cases {
            assert_eq!(Profile::Auto.coder(command).map(Coder::command), expected, "{command:?}");
        }
    }
}
