//! `fusion-hermes sessions`.

use std::io::{self, Write};

use super::{Invocation, Outcome};
use crate::hermes::profile::session_index::{self, Listed};
use crate::hermes::{Home, Settings, find_home};

/// List the Hermes sessions that Fusion and `fusion-hermes chat` have begun, the latest last.
///
/// `fusion-hermes chat --resume ID` continues one.
#[derive(clap::Args)]
pub struct Args {
    /// Only those of this task, such as FN-12
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Only those of this profile [default: all]
    #[arg(short, long)]
    profile: Option<String>,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, Invocation { mut env, .. }: Invocation) -> Outcome {
    find_home(&Settings::resolve(&serde_json::Value::Null, &env), &mut env).await?;
    let homes = match args.profile.as_deref() {
        Some(profile) => vec![Home::named(Some(profile), &env)?],
        None => Home::all(&env),
    };
    if let Some(Home { profile, .. }) = homes.iter().find(|home| !home.is_usable()) {
        return Err(format!("there is no profile \"{profile}\"; see `hermes profile list`").into());
    }
    let mut sessions = session_index::list(&homes).await?;
    if let Some(wanted) = &args.task {
        let is_wanted = |task: &str| task.eq_ignore_ascii_case(wanted.trim());
        sessions.retain(|session| session.entry.task_id.as_deref().is_some_and(is_wanted));
    }

    let printed = if args.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&sessions)?)
    } else if sessions.is_empty() {
        let of_task = args.task.map(|task| format!(" of the task {task}")).unwrap_or_default();
        writeln!(io::stderr(), "There are no sessions{of_task}.")
    } else {
        io::stdout().write_all(table(&sessions).as_bytes())
    };
    match printed {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}

fn table(sessions: &[Listed]) -> String {
    let head = ["ID", "LAST USED (UTC)", "PROFILE", "TASK", "TITLE"].map(String::from);
    let rows = sessions.iter().map(|Listed { entry, profile, summary }| {
        let minute = summary.last_active.chars().take("2026-01-31T12:00".len());
        let minute = minute.collect::<String>().replace('T', " ");
        let task = entry.task_id.as_deref().unwrap_or("-");
        let title = summary.title.as_deref().or(entry.purpose.as_deref()).unwrap_or("-");
        [&entry.id, &minute, profile, task, title].map(|cell| cell.replace(char::is_control, " "))
    });
    let rows: Vec<_> = std::iter::once(head).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths = [0, 1, 2, 3, 4].map(width);
    let line = |row: &[String; 5]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
