//! Keeps a prompt text. The gateway would run a leading `/command`, and replace an `@` reference
//! with a file, a diff or a web page, past every rule. It has no switch for either.

use std::sync::LazyLock;

use regex::Regex;

/// Has no width and is no white space, so the model reads the same and Hermes's patterns miss.
const WORD_JOINER: char = '\u{2060}';

pub fn literal(prompt: &str) -> String {
    // Plugins add kinds of reference, so any `@kind:value` counts.
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u:\B)@(diff|staged|[a-zA-Z][a-zA-Z0-9_-]*:)").expect("it is valid")
    });
    let mut text = REFERENCE.replace_all(prompt, format!("@{WORD_JOINER}$1")).into_owned();
    let is_blank = |letter: char| letter.is_whitespace() || letter.is_control();
    if text.trim_start_matches(is_blank).starts_with('/') {
        text.insert(0, WORD_JOINER);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_the_gateway_would_act_on_is_changed() {
        let cases = [
            ("/reset now", "^/reset now"),
            (" \n/new", "^ \n/new"),
            ("See @file:.env, (@url:a) and @diff", "See @^file:.env, (@^url:a) and @^diff"),
            ("git@github.com:a/b, me@host:22, @types/node, a /path", ""),
        ];
        for (prompt, expected) in cases {
            let expected = if expected.is_empty() { prompt } else { expected };
            assert_eq!(literal(prompt).replace(WORD_JOINER, "^"), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn nothing_is_lost_and_no_reference_is_left(prompt in "(@|/|file:|diff|a|é| |\n){0,12}") {
            let text = literal(&prompt);
            prop_assert_eq!(text.replace(WORD_JOINER, ""), prompt);
            prop_assert!(!Regex::new(r"(^|\W)@(diff|\w*file:)|^\s*/").unwrap().is_match(&text.replace('é', "-")));
        }
    }
}
