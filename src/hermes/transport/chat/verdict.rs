//! Decides what a finished `hermes chat` amounts to: a reply, or a failure and its cause.

use crate::hermes::exit;
use crate::hermes::output::{self, LIMIT_NOTICE, strip_ansi};
use crate::hermes::profile::store::Record;
use crate::hermes::{Cause, Error, Reply};
use crate::process::Exit;

/// Everything that a run left behind.
pub struct Evidence<'a> {
    pub exit: Exit,
    /// Without the session id.
    pub stdout: &'a str,
    pub stderr: &'a str,
    pub record: Option<&'a Record>,
}

pub fn judge(evidence: &Evidence) -> Result<Reply, Error> {
    let &Evidence { exit, stdout, stderr, record } = evidence;
    let stored = record.map(|record| record.reply.as_slice()).unwrap_or_default();
    let whole = stored.first().filter(|_| stored.len() == 1).map(|text| text.trim());
    let confirmed = whole.filter(|reply| ends_with_lines(stdout, reply));
    let text = confirmed.map_or_else(|| unconfirmed_reply(stdout, stored), str::to_owned);

    let chrome = stdout.rfind(&text).map_or(stdout, |start| &stdout[..start]);
    let limit_reached = record.is_some_and(|record| record.limit_reached)
        || [chrome, stderr].iter().any(|printed| printed.contains(LIMIT_NOTICE));
    // Newer releases exit with 1 at the turn limit.
    let ended_well = exit.success() || (limit_reached && exit == Exit::Code(1));
    // Hermes prints some failures in the place of the reply, and exits with 0.
    let is_reply = match record.filter(|record| record.is_stored) {
        // It may also have been locked out of its store.
        Some(_) if stored.is_empty() => text.lines().all(|line| Cause::of(line).is_none()),
        Some(_) => {
            confirmed.is_some() || Cause::of(&text).is_none() || Cause::of(&stored[0]).is_some()
        }
        None => Cause::of(&text).is_none(),
    };
    if ended_well && is_reply && !text.is_empty() {
        return Ok(Reply { text, limit_reached });
    }
    // A reply that was printed before a crash is transcript, not a cause.
    let was_transcript = confirmed.is_some() && !stored.is_empty();
    Err(exit::explain(exit, if was_transcript { "" } else { stdout }, stderr))
}

/// Whether stdout and the store agree on a reply so plainly that no exit status could change it.
pub fn is_settled(stdout: &str, record: &Record) -> bool {
    let is_printed =
        |reply: &str| Cause::of(reply).is_none() && ends_with_lines(stdout, reply.trim());
    record.is_finished && matches!(&*record.reply, [reply] if is_printed(reply))
}

fn ends_with_lines(stdout: &str, reply: &str) -> bool {
    let ends = |stdout: &str| {
        let before =
            stdout.trim_end().strip_suffix(reply).map(|rest| rest.trim_end_matches([' ', '\t']));
        before.is_some_and(|before| before.is_empty() || before.ends_with('\n'))
    };
    let on_windows = || stdout.ends_with("\r\n") && ends(&stdout.replace("\r\n", "\n"));
    !reply.is_empty() && (ends(stdout) || ends(output::without_footer(stdout)) || on_windows())
}

/// Only stdout has a reply with its secrets unmasked, or with its pieces joined. The stored one
/// still tells how many CRLFs belong to the reply; any before those end a line of chrome.
fn unconfirmed_reply(stdout: &str, stored: &[String]) -> String {
    if stored.is_empty() || stdout.ends_with("\r\n") {
        let text = strip_ansi(output::clean(stdout));
        let text = if stdout.ends_with("\r\n") { text.replace("\r\n", "\n").into() } else { text };
        return text.trim().into();
    }
    let own: usize = stored.iter().map(|piece| piece.trim().matches("\r\n").count()).sum();
    let start = stdout.rmatch_indices("\r\n").nth(own).map_or(0, |(at, crlf)| at + crlf.len());
    let tail = output::without_footer(&stdout[start..]).trim();
    let opening = stored[0].trim().lines().next().unwrap_or_default();
    if tail.starts_with(opening) { tail } else { output::clean(tail).trim() }.into()
}
