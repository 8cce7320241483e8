//! JavaScript and Python can write half of a surrogate pair in JSON, which no Rust string can hold.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// `json`, with U+FFFD in the place of each such half.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(?<whole>\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}")
            .expect("the pattern is valid")
    });
    ESCAPE.replace_all(json, |escape: &Captures| {
        escape.name("whole").map_or("\u{fffd}", |whole| whole.as_str()).to_owned()
    })
}
