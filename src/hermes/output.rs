//! Tells the session id and the reply from everything else that `hermes chat` prints.
//!
//! Hermes draws its notices before the reply, and ends nearly all of their lines in CRLF, while the
//! reply is printed as the model wrote it. So chrome is looked for at the head of the output, and
//! nowhere else.

use std::borrow::Cow;

const MARKER: &str = "session_id:";
const VERIFIER_FOOTER: &str = "\n\n⚠️ File-mutation verifier: ";
pub const LIMIT_NOTICE: &str = "⚠️  Reached maximum iterations (";
/// How the notices of a single line begin.
const NOTICES: &[&str] = &[
    LIMIT_NOTICE,
    "⚠ tirith security scanner ",
    "⟳ compacting context",
    "(clarify timed out after ",
    "⏱ Timeout — denying command",
    "↩ Background task running",
    "↪ restored workspace dir: ",
    "Warning: Unknown toolsets: ",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Parsed {
    pub body: String,
    pub session_id: String,
}

/// The reply, as far as the output alone tells it: without ANSI codes, and with LF line ends.
pub fn parse(stdout: &str, stderr: &str) -> Option<Parsed> {
    let stdout = strip_ansi(stdout);
    let (session_id, rest) = split_off_id(&stdout, stderr)?;
    let is_interleaved = rest.len() < stdout.len();
    let mut body = clean(rest).replace("\r\n", "\n").replace('\r', "\n");
    if is_interleaved {
        // Releases that print the id on stdout also draw progress and a box around the reply.
        body = body.lines().filter(|line| !is_decoration(line)).collect::<Vec<_>>().join("\n");
    }
    Some(Parsed { body: body.trim().into(), session_id })
}

/// The session id, and stdout without it. The model writes to stdout only, so stderr comes first.
fn split_off_id<'a>(stdout: &'a str, stderr: &str) -> Option<(String, &'a str)> {
    if let Some(id) = id_on(stderr) {
        return Some((id, stdout));
    }
    let mut end = stdout.len();
    for line in stdout.split_inclusive('\n').rev() {
        let (before, after) = (&stdout[..end - line.len()], &stdout[end..]);
        if let Some(id) = marked_id(line) {
            return Some((id, if before.trim().is_empty() { after } else { before }));
        }
        end = before.len();
    }
    None
}

pub fn id_on(stderr: &str) -> Option<String> {
    stderr.rsplit(['\n', '\r']).find_map(marked_id)
}

/// An id is opaque, but it is one word, and fit to be passed back as an argument.
fn marked_id(line: &str) -> Option<String> {
    let line = strip_ansi(line);
    let id = line.trim().strip_prefix(MARKER)?.trim_start();
    let well_formed = id.len() <= 200
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
    well_formed.then(|| id.to_owned())
}

/// Stdout without the chrome at its head and the footer at its end.
pub fn clean(stdout: &str) -> &str {
    // On Windows every line ends in CRLF, and only a line's words tell what it is.
    let ends_tell = !stdout.ends_with("\r\n");
    let mut rest = without_footer(stdout);
    let mut boxed = false;
    while let Some(line) = rest.split_inclusive('\n').next() {
        let drawn = ends_tell && line.ends_with("\r\n");
        let plain = strip_ansi(line);
        let plain = plain.trim();
        let after = &rest[line.len()..];
        boxed |= plain.starts_with("╭─");
        rest = if drawn && opens_block(plain) {
            skip_while(after, |line| line.ends_with("\r\n"))
        } else if plain == "┊ review diff" {
            skip_diff(after)
        } else if plain.starts_with("┌─ Reasoning ") {
            skip_through(after, |line| line.contains("└─"))
        } else if plain.starts_with("↻ Resumed session ") && !plain.ends_with(')') {
            skip_through(after, |line| line.trim_end().ends_with("messages)"))
        } else if plain.contains("approval.dangerous_header")
            || plain.contains("DANGEROUS COMMAND:")
        {
            skip_through(after, |line| {
                line.contains("approval.denied") || line.contains("✗ Denied")
            })
        } else if plain.is_empty() || is_notice(plain) || is_decoration(plain) {
            after
        } else {
            break;
        };
    }
    match rest.trim_end().rsplit_once('\n') {
        Some((inside, last)) if boxed && is_decoration(last) => inside,
        _ => rest,
    }
}

pub fn without_footer(stdout: &str) -> &str {
    let is_footer = |text: &str| text.lines().skip(1).all(|line| line.starts_with("  • "));
    match stdout.rsplit_once(VERIFIER_FOOTER) {
        Some((reply, footer)) if is_footer(footer) => reply,
        _ => stdout,
    }
}

/// Whether what follows this line is free text, of which only the line ends tell the extent.
fn opens_block(line: &str) -> bool {
    ["┌─ Reasoning ", "┊ ", "↻ Resumed session "].iter().any(|start| line.starts_with(start))
}

fn is_notice(line: &str) -> bool {
    NOTICES.iter().any(|start| line.starts_with(start))
}

fn is_decoration(line: &str) -> bool {
    let line = line.trim();
    let is_border = |left, right| line.starts_with(left) && line.ends_with(right);
    ["┊ ", "↻ Resumed session ", "Query:"].iter().any(|start| line.starts_with(start))
        || is_border("╭─", '╮')
        || is_border("╰─", '╯')
}

fn skip_while(text: &str, mut skips: impl FnMut(&str) -> bool) -> &str {
    let lines = text.split_inclusive('\n').take_while(|line| skips(line));
    &text[lines.map(str::len).sum::<usize>()..]
}

/// Skips to the end of a notice, or nothing if its last line does not come soon.
fn skip_through(text: &str, is_last: impl Fn(&str) -> bool) -> &str {
    const LONGEST_NOTICE: usize = 200;
    let mut rest = text;
    for line in text.split_inclusive('\n').take(LONGEST_NOTICE) {
        rest = &rest[line.len()..];
        if is_last(line) {
            return rest;
        }
    }
    text
}

fn skip_diff(text: &str) -> &str {
    skip_while(text, |line| {
        let line = strip_ansi(line);
        line.starts_with(['+', '-', ' ', '…']) || line.starts_with("@@") || line.contains(" → b/")
    })
}

/// Removes ANSI codes. The library lets an unclosed code take all the text that follows, so it is
/// given only the stretches between line ends and tabs.
pub fn strip_ansi(text: &str) -> Cow<'_, str> {
    const KEPT: [char; 3] = ['\n', '\r', '\t'];
    if !text.contains('\x1b') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    for piece in text.split_inclusive(KEPT) {
        if piece.contains('\x1b') {
            let stretch = piece.trim_end_matches(KEPT);
            plain.extend(anstream::adapter::strip_str(stretch));
            plain.push_str(&piece[stretch.len()..]);
        } else {
            plain.push_str(piece);
        }
    }
    plain.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_codes_are_stripped() {
        let cases = [
            ("\x1b[1;31m語\x1b[0m\té\r\n", "語\té\r\n"),
            ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07", "link"),
            ("\x1b]0;unclosed\nnext \x1b[\nlast", "\nnext \nlast"),
        ];
        for (text, plain) in cases {
            assert_eq!(strip_ansi(text), plain);
        }
    }
}
