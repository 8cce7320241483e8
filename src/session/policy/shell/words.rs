//! How a word of a shell line is written down, when a part of it is computed or is not ASCII.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Marks the part of a word that is known only when the line runs. `$name` is written `…name…`,
/// and any other expansion or output `……`.
pub const UNKNOWN: char = '…';
/// Takes the place of the first mark where the part is quoted, and so cannot become several words.
pub const QUOTED: char = '‹';

/// Spells out what is not printable ASCII. To Bash such a character is part of a word, while the
/// grammar's scanner takes some for blanks, and hands others to `isdigit`, which may crash.
pub fn printable(line: &str) -> String {
    let mut spelled = String::with_capacity(line.len());
    for character in line.chars() {
        if matches!(character, ' '..='~' | '\t' | '\n') {
            spelled.push(character);
        } else {
            let _ = write!(spelled, "%U{:x}%", u32::from(character));
        }
    }
    spelled
}

/// A word with the characters that [`printable`] has spelled out.
pub fn original(word: &str) -> String {
    static SPELLED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("%U([0-9a-f]{1,6})%").expect("the pattern is fixed"));
    let character = |code: &Captures| {
        u32::from_str_radix(&code[1], 16).ok().and_then(char::from_u32).unwrap_or('%').to_string()
    };
    SPELLED.replace_all(word, character).into()
}

/// A word as a line for another shell, with a variable in the place of each computed part.
pub fn with_variables(word: &str) -> String {
    let parts = word.split([UNKNOWN, QUOTED]).enumerate().map(|(index, part)| match part {
        _ if index % 2 == 0 => part.into(),
        "" => "${computed}".into(),
        name => format!("${{{name}}}"),
    });
    parts.collect::<Vec<String>>().concat()
}

/// The mark for a computed part of a word.
pub fn computed(name: &str, is_one_word: bool) -> String {
    format!("{}{name}{UNKNOWN}", if is_one_word { QUOTED } else { UNKNOWN })
}

/// The offset of the first of these marks that no backslash escapes.
pub fn find_unescaped(text: &str, marks: &[&str]) -> Option<usize> {
    let mut rest = text.as_bytes();
    while let Some(&byte) = rest.first() {
        if marks.iter().any(|mark| rest.starts_with(mark.as_bytes())) {
            return Some(text.len() - rest.len());
        }
        rest = rest.get(if byte == b'\\' { 2 } else { 1 }..).unwrap_or_default();
    }
    None
}
