//! Takes the here-documents out of a line by Bash's rules, since the grammar misreads many.

use std::sync::LazyLock;
use std::time::Instant;

use regex::Regex;

use super::syntax::{nodes, parse};
use super::words::find_unescaped;

/// A delimiter as it is written, with its quotes.
static DELIMITER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?:'[^'\n]*'|"[^"\n\\]*"|[^ \t\n;&|<>()'"`])+"#).expect("the pattern is fixed")
});

/// A here-document that has been taken out. Offsets count in the line that is left.
pub struct HereDocument {
    /// Where its `<<` stood, which now is a `<`.
    pub operator: usize,
    /// The line break that its text followed.
    pub line_end: usize,
    /// What the command reads, unless the shell changes that first.
    pub text: Option<String>,
}

/// Turns the first `<<NAME` into `<NAME`, and leaves of its text only the commands that the shell
/// would run in it. `None` if there is none, or it is not clear where it ends.
pub fn take_first(source: &mut String, deadline: Instant) -> Option<HereDocument> {
    source.find("<<")?;
    let tree = parse(source, deadline)?;
    let start = nodes(&tree).find(|node| node.kind() == "heredoc_start")?.start_byte();
    let operator = source[..start].rfind("<<")?;
    let strips_tabs = source[operator..start].contains('-');
    let written = DELIMITER.find(&source[start..])?.as_str();
    let (delimiter, is_quoted) =
        (shlex::split(written)?.pop()?, written.contains(['\'', '"', '\\']));

    let line_end = start + find_unescaped(&source[start..], &["\n"])?;
    // A backslash at the end of a comment does not continue the line.
    if source[start..line_end].split_once('#').is_some_and(|(_, rest)| rest.contains('\n')) {
        return None;
    }
    let (before, rest) = source.split_at(line_end + 1);
    let unindented = |line: &'_ str| line.len() - line.trim_start_matches('\t').len();
    let after_delimiter = |line: &str| {
        let indent = if strips_tabs { unindented(line) } else { 0 };
        line[indent..].strip_prefix(&delimiter).map(|rest| rest.trim_end_matches('\n').to_owned())
    };
    let is_last = |line: &str| after_delimiter(line).is_some_and(|rest| rest.is_empty());
    let length = rest.split_inclusive('\n').take_while(|line| !is_last(line)).map(str::len).sum();
    let (text, last) = (&rest[..length], rest[length..].split_inclusive('\n').next()?);

    // Bash joins the lines of an unquoted text first, and in a substitution `NAME)` ends it too.
    let is_joined = text.ends_with("\\\n") || text.replace("\\\n", "").split('\n').any(is_last);
    let is_enclosed = before.matches('(').count() > before.matches(')').count();
    let closes = |line| after_delimiter(line).is_some_and(|rest| rest.contains(')'));
    if !is_quoted && is_joined || is_enclosed && text.lines().any(closes) {
        return None;
    }
    let commands = if is_quoted { String::new() } else { substitutions(text, deadline)? };
    let text = (is_quoted || !text.contains('\\')).then(|| text.to_owned());
    source.replace_range(line_end + 1..line_end + 1 + length + last.len(), &commands);
    source.replace_range(operator + 1..start, &" ".repeat(start - operator - 1));
    Some(HereDocument { operator, line_end, text })
}

/// A line for each `$(…)` and each pair of backticks in an unquoted text.
fn substitutions(text: &str, deadline: Instant) -> Option<String> {
    let (text, mut lines) = (text.replace("$\\\n", "$"), String::new());
    let mut rest = text.as_str();
    while let Some(start) = find_unescaped(rest, &["`", "$("]) {
        rest = &rest[start..];
        let closer = if rest.starts_with('`') { '`' } else { ')' };
        let ends = rest[1..].match_indices(closer).map(|(at, _)| at + 2);
        let mut in_time = ends.take_while(|_| Instant::now() < deadline);
        let end = in_time.find(|&end| {
            parse(&rest[..end], deadline).is_some_and(|tree| !tree.root_node().has_error())
        })?;
        lines.extend([": ", &rest[..end], "\n"]);
        rest = &rest[end..];
    }
    Some(lines)
}
