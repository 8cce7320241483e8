//! Edits that may add, remove or change an entry. They are guesses from the text, to be checked by parsing.

use std::ops::Range;

use regex::Regex;
use serde_json::json;

use super::{Entry, Member};

/// A key or name that stands in more places than this is not worth trying them all.
const PLACES_LIMIT: usize = 8;

pub fn additions(yaml: &str, entry: &Entry) -> Vec<String> {
    let eol = if yaml.contains("\r\n") { "\r\n" } else { "\n" };
    let splice =
        |range: Range<usize>, text: &str| [&yaml[..range.start], text, &yaml[range.end..]].concat();
    let add_lines = |at: usize, lines: &str| {
        let starts_line = matches!(&yaml[..at], "" | "\u{feff}") || yaml[..at].ends_with('\n');
        splice(at..at, &format!("{}{lines}", if starts_line { "" } else { eol }))
    };
    let fill_brackets = |open: usize, depth: usize| {
        let is_empty = yaml[open + 1..].trim_start().starts_with([']', '}']);
        splice(
            open + 1..open + 1,
            &format!("{}{}", flow(entry, depth), if is_empty { "" } else { ", " }),
        )
    };

    let mut proposals = Vec::new();
    // The deepest key that is there already takes the rest.
    for depth in (1..=entry.path.len()).rev() {
        for found in places(yaml, &entry.path[..depth]) {
            let value = next_token(yaml, found.end);
            let line = line_around(yaml, found.start);
            let own_indent = indent(&yaml[line.clone()]);
            if yaml[value..].starts_with(['[', '{']) {
                proposals.push(fill_brackets(value, depth));
            }
            if let Some(null) =
                ["null", "Null", "NULL", "~"].iter().find(|null| yaml[value..].starts_with(**null))
            {
                proposals.push(splice(value..value + null.len(), &bracketed(entry, depth)));
            }
            let next_indent = indent(&yaml[line_around(yaml, value)]);
            for indent in
                [next_indent, own_indent + 2].into_iter().filter(|indent| *indent >= own_indent)
            {
                proposals.push(add_lines(line.end, &block(entry, depth, indent, eol)));
            }
        }
    }
    let first =
        next_token(yaml, if yaml.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 });
    if yaml[first..].starts_with('{') {
        proposals.push(fill_brackets(first, 0));
    }
    let whole = block(entry, 0, indent(&yaml[line_around(yaml, first)]), eol);
    proposals.push(add_lines(yaml.len(), &whole));
    proposals.extend(yaml.rfind("\n...").map(|end| add_lines(end + 1, &whole)));
    proposals
}

pub fn removals(yaml: &str, entry: &Entry) -> Vec<String> {
    let cut = |range: Range<usize>| [&yaml[..range.start], &yaml[range.end..]].concat();
    let (Member::Item(name) | Member::Pair(name, _)) = entry.member;
    let value = match &entry.member {
        Member::Item(_) => String::new(),
        Member::Pair(_, value) => format!(r"(?:: {}|[ \t]*:)", regex::escape(&value.to_string())),
    };
    let word = Regex::new(&format!(r#"["']?\b{}\b["']?{value}"#, regex::escape(name)))
        .expect("it is escaped");

    let mut proposals = Vec::new();
    for found in word.find_iter(yaml).take(PLACES_LIMIT * PLACES_LIMIT) {
        let line = line_around(yaml, found.start());
        let lead = yaml[line.start..found.start()].trim();
        if matches!(lead, "" | "-") {
            let own_indent = indent(&yaml[line.clone()]);
            let nested = yaml[line.end..].split_inclusive('\n').take_while(|next| {
                matches!(entry.member, Member::Pair(..)) && indent(next) > own_indent
            });
            let end = line.end + nested.map(str::len).sum::<usize>();
            // With the keys above it, where they hold nothing else.
            let mut starts = vec![line.start];
            for key in entry.path.iter().rev() {
                let above = line_around(yaml, starts[0].saturating_sub(1));
                if yaml[above.clone()].trim().strip_suffix(':') != Some(key) {
                    break;
                }
                starts.insert(0, above.start);
            }
            proposals.extend(starts.into_iter().map(|start| cut(start..end)));
        }
        let after = yaml[found.end()..]
            .trim_start()
            .strip_prefix(',')
            .map(|rest| rest.strip_prefix(' ').unwrap_or(rest));
        proposals.extend(after.map(|rest| cut(found.start()..yaml.len() - rest.len())));
        let before = yaml[..found.start()].trim_end().strip_suffix(',');
        proposals.extend(before.map(|rest| cut(rest.len()..found.end())));
        proposals.push(cut(found.range()));
    }
    proposals
}

pub fn renamings(yaml: &str, from: &str, to: &str) -> impl Iterator<Item = String> {
    let key = format!(r#"\b{}["']?[ \t]*:"#, regex::escape(from));
    let key = Regex::new(&key).expect("it is escaped");
    let mut starts: Vec<_> = key.find_iter(yaml).map(|found| found.start()).collect();
    // A key at the top is indented least.
    starts.sort_by_key(|start| start.saturating_sub(line_around(yaml, *start).start));
    starts
        .into_iter()
        .take(PLACES_LIMIT)
        .map(move |start| [&yaml[..start], to, &yaml[start + from.len()..]].concat())
}

/// Each place where `old` stands, bare or in either kind of quotes, with `new` in double quotes.
pub fn replacements(yaml: &str, old: &str, new: &str) -> impl Iterator<Item = String> {
    let spellings = [json!(old).to_string(), format!("'{}'", old.replace('\'', "''")), old.into()];
    let new = json!(new).to_string();
    spellings.into_iter().flat_map(move |old| {
        let places = yaml.match_indices(&old).take(PLACES_LIMIT * PLACES_LIMIT);
        places
            .map(|(at, _)| [&yaml[..at], &new, &yaml[at + old.len()..]].concat())
            .collect::<Vec<_>>()
    })
}

/// The entry from key `depth` of its path on, as indented lines.
pub fn block(entry: &Entry, depth: usize, indent: usize, eol: &str) -> String {
    let pad = " ".repeat(indent);
    match (entry.path.get(depth), &entry.member) {
        (Some(key), _) => format!("{pad}{key}:{eol}{}", block(entry, depth + 1, indent + 2, eol)),
        (None, Member::Item(item)) => format!("{pad}- {item}{eol}"),
        (None, Member::Pair(..)) => format!("{pad}{}{eol}", flow(entry, depth)),
    }
}

/// The same, as it stands between brackets.
fn flow(entry: &Entry, depth: usize) -> String {
    match (entry.path.get(depth), &entry.member) {
        (Some(key), _) => format!("{key}: {}", bracketed(entry, depth + 1)),
        (None, Member::Item(item)) => (*item).into(),
        (None, Member::Pair(key, value)) => format!("{key}: {value}"),
    }
}

fn bracketed(entry: &Entry, depth: usize) -> String {
    let inside = flow(entry, depth);
    let is_list = depth == entry.path.len() && matches!(entry.member, Member::Item(_));
    if is_list { format!("[{inside}]") } else { format!("{{{inside}}}") }
}

/// Places where the last key of `path` may stand: after each place of the key before it, the
/// first few.
fn places(yaml: &str, path: &[&str]) -> Vec<Range<usize>> {
    path.iter().fold(vec![Range::default()], |parents, key| {
        let key =
            Regex::new(&format!(r#"\b{}["']?[ \t]*:"#, regex::escape(key))).expect("it is escaped");
        let after = |parent: Range<usize>| {
            let next = |previous: &Range<usize>| {
                key.find_at(yaml, previous.end).map(|found| found.range())
            };
            std::iter::successors(Some(parent), next).skip(1).take(PLACES_LIMIT)
        };
        parents.into_iter().flat_map(after).collect()
    })
}

/// The offset of the first thing from `at` on that is neither white space nor a comment.
fn next_token(yaml: &str, at: usize) -> usize {
    let mut rest = yaml[at..].trim_start();
    while rest.starts_with('#') {
        rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
    }
    yaml.len() - rest.len()
}

/// The line that holds the byte at `at`, with its line end and without a byte-order mark.
fn line_around(yaml: &str, at: usize) -> Range<usize> {
    let bytes = yaml.as_bytes();
    let first = yaml.len() - yaml.trim_start_matches('\u{feff}').len();
    let start = bytes[..at].iter().rposition(|byte| *byte == b'\n').map_or(first, |end| end + 1);
    let end =
        bytes[at..].iter().position(|byte| *byte == b'\n').map_or(yaml.len(), |end| at + end + 1);
    start..end
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
