//! Explains why a Hermes ended without a reply, from its exit status and what it printed.

use super::error::NO_REPLY;
use super::output::{self, strip_ansi};
use super::{Cause, Error};
use crate::process::Exit;

/// A gateway's client exits with this while the turn waits for an approval or an answer.
const AWAITING_INPUT: Exit = Exit::Code(3);
/// The last lines of stderr that may explain a crash.
const STDERR_LINES: usize = 5;

/// The error for a Hermes that ended without a reply, in its own words.
pub fn explain(exit: Exit, stdout: &str, stderr: &str) -> Error {
    let (stdout, stderr) = (strip_ansi(output::clean(stdout)), strip_ansi(stderr));
    let complaints: Vec<_> = stderr.lines().filter(|line| is_complaint(line)).collect();
    let first_paragraph = stdout.trim().split("\n\n").next().unwrap_or_default();
    let announced = Cause::of(first_paragraph)
        .map(|cause| (cause, first_paragraph))
        .or_else(|| Cause::of_text(stdout.trim()))
        .or_else(|| {
            // After a crash stdout may be transcript, but the companion is missed before any turn.
            let mut named = stdout.lines().filter_map(|line| Some((Cause::of(line)?, line)));
            named.find(|(cause, _)| exit.success() || *cause == Cause::NoCompanion)
        })
        .or_else(|| complaints.iter().rev().find_map(|line| Some((Cause::of(line)?, *line))));
    let (cause, words) = match announced {
        _ if exit == AWAITING_INPUT => (Cause::AwaitingInput, last_lines(&complaints)),
        Some((cause, words)) => (cause, words.to_owned()),
        None if exit.success() && first_paragraph.is_empty() => (Cause::NoReply, NO_REPLY.into()),
        None if exit.success() => (Cause::NoReply, first_paragraph.into()),
        None if complaints.is_empty() => (Cause::Unknown, first_paragraph.into()),
        None => (Cause::Unknown, last_lines(&complaints)),
    };
    Error::failed(cause, Some(exit), &words)
}

/// Indented lines are the frames of a traceback or the body of a usage text.
fn is_complaint(line: &str) -> bool {
    const ROUTINE: &[&str] =
        &["session_id:", "Session: ", "↻ Resumed", "cli.resume.resumed", "Traceback (", "usage: "];
    !line.trim().is_empty()
        && !line.starts_with("  ")
        && !ROUTINE.iter().any(|start| line.starts_with(start))
}

fn last_lines(lines: &[&str]) -> String {
    lines[lines.len().saturating_sub(STDERR_LINES)..].join("\n")
}
