//! The profiles that `hermes profile list` shows.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Serialize;
use ts_rs::TS;

use super::home::is_profile_name;
use crate::blocking::unblock;
use crate::hermes::output::strip_ansi;
use crate::hermes::{Config, Error, Home, Install, exit};
use crate::process::{Deadline, Environment, Exit, Launch, SpawnError};

const OUTPUT_LIMIT: usize = 4 << 20;
/// Hermes cuts a model's name at this many characters.
const MODEL_WIDTH: usize = 26;

#[derive(Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "HermesProfileSummary", optional_fields)]
pub struct Profile {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// It is the one that runs when none is named.
    pub is_default: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("timed out after {}ms", .0.as_millis())]
    TimedOut(Duration),
    #[error(transparent)]
    Other(#[from] Error),
}

impl From<SpawnError> for ListError {
    fn from(error: SpawnError) -> Self {
        Self::Other(error.into())
    }
}

pub async fn list(
    program: String,
    env: Environment,
    limit: Duration,
) -> Result<Vec<Profile>, ListError> {
    let variables = env.clone();
    let install = unblock(move || Install::find(&program, &variables)).await?;
    let launch = Launch::new(&install.program, env.clone()).env("PYTHONIOENCODING", "utf-8");
    let running = launch.args(["profile", "list"]).spawn()?;
    let output = running.output("", OUTPUT_LIMIT, &Deadline::after(limit)).await;
    match output.end {
        Ok(Exit::Code(0)) => {
            Ok(unblock(move || with_whole_models(parse(&output.stdout), &env)).await)
        }
        Ok(exit) => Err(exit::explain(exit, &output.stdout, &output.stderr).into()),
        Err(_) => Err(ListError::TimedOut(limit)),
    }
}

pub fn parse(table: &str) -> Vec<Profile> {
    let table = strip_ansi(table);
    let is_rule = |line: &&str| line.trim_start().starts_with("──");
    let head = table.lines().position(|line| is_rule(&line)).map_or(0, |rule| rule + 1);
    // Warnings may follow the table, after an empty line.
    let is_empty = |line: &&str| line.trim().is_empty();
    let rows = table.lines().skip(head).skip_while(is_empty).take_while(|line| !is_empty(line));
    rows.filter_map(parse_row).collect()
}

/// Columns are two spaces apart, except after a long name. A name never holds a space.
fn parse_row(row: &str) -> Option<Profile> {
    let row = row.trim();
    let unmarked = row.trim_start_matches('◆').trim_start();
    let (name, rest) = after_display_name(unmarked)
        .or_else(|| unmarked.split_once(char::is_whitespace))
        .unwrap_or((unmarked, ""));
    let mut cells = rest.split("  ").map(str::trim).filter(|cell| !cell.is_empty());
    let mut next = || cells.next().filter(|cell| *cell != "—").map(str::to_owned);
    is_profile_name(name).then(|| Profile {
        name: name.into(),
        model: next(),
        gateway: next(),
        // A long alias runs into the next column in the same way.
        alias: next().and_then(|alias| Some(alias.split(' ').next()?.into())),
        is_default: unmarked.len() < row.len(),
    })
}

/// The name and the later columns of a row that begins `Display Name (name)`. A display name is any
/// text, so the name is the last one in brackets that a model and a gateway's state follow.
fn after_display_name(row: &str) -> Option<(&str, &str)> {
    static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^.+ \(([a-z0-9_-]+)\) +(\S.*  (?:running|stopped)(?: .*)?)$")
            .expect("it is valid")
    });
    let (_, [name, rest]) = LABELLED.captures(row)?.extract();
    Some((name, rest))
}

fn with_whole_models(mut profiles: Vec<Profile>, env: &Environment) -> Vec<Profile> {
    for Profile { name, model, .. } in &mut profiles {
        if let Some(cut) = model.as_mut().filter(|model| model.chars().count() == MODEL_WIDTH)
            && let Ok(home) = Home::named(Some(name), env)
            && let Some(whole) =
                Config::read(&home).model().filter(|whole| whole.starts_with(&*cut))
        {
            *cut = whole.into();
        }
    }
    profiles
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_row_reads_back_whatever_its_name_and_display_name(
            name in "[a-z0-9][a-z0-9_-]{0,63}",
            model in proptest::option::of("[a-z/.:0-9-]{1,26}"),
            alias in proptest::option::of("[a-z]{1,30}"),
            display_name in proptest::option::of("[A-Za-z(é工][a-z ()é工◆-]{0,40}"),
            is_default: bool,
            end in "\r?\n",
        ) {
            let mark = if is_default { '◆' } else { ' ' };
            let [shown_model, shown_alias] = [&model, &alias].map(|cell| cell.as_deref().unwrap_or("—"));
            let label = display_name.map_or(name.clone(), |shown| format!("{shown} ({name})"));
            let row = format!(" {mark}{label:<15} {shown_model:<28} {:<12} {shown_alias:<12} —", "stopped");
            let table = ["", " Profile  Model", " ────  ────", &row, "", "note that this is no row"].join(&end);
            let gateway = Some("stopped".into());
            prop_assert_eq!(parse(&table), [Profile { name, model, gateway, alias, is_default }]);
        }
    }
}
