//! A model cannot answer with nothing, so it answers with a word that stands for nothing.

pub const SENTINEL: &str = "<silent/>";

/// Holds an answer's text back for as long as it may be just the sentinel.
pub struct Silence<'a> {
    sentinel: &'a str,
    /// `None` once the text is known to be something else.
    held: Option<String>,
}

impl<'a> Silence<'a> {
    pub fn new(sentinel: &'a str) -> Self {
        Self { sentinel, held: Some(String::new()) }
    }

    /// The text to pass on now.
    pub fn feed(&mut self, piece: String) -> Option<String> {
        let Some(held) = &mut self.held else { return Some(piece) };
        held.push_str(&piece);
        if self.sentinel.starts_with(held.trim()) { None } else { self.held.take() }
    }

    pub fn is_silent(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.trim() == self.sentinel)
    }

    /// What is still held back, unless that is the sentinel.
    pub fn release(&mut self) -> Option<String> {
        let is_silent = self.is_silent();
        self.held.take_if(|held| !is_silent && !held.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn only_the_bare_sentinel_is_swallowed(pieces in prop::collection::vec("<sil|ent/>|<silent/>| |x", 0..4)) {
            let whole = pieces.concat();
            let mut silence = Silence::new(SENTINEL);
            let mut passed: String = pieces.into_iter().filter_map(|piece| silence.feed(piece)).collect();
            passed.extend(silence.release());
            prop_assert_eq!(passed, if whole.trim() == SENTINEL { String::new() } else { whole });
        }
    }
}
