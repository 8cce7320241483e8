//! Takes off the code fence that models put around JSON, whatever they are told.

use crate::json_schema::unfenced;

#[derive(Default)]
pub struct Unfence {
    held: String,
    /// Whether the text is known to begin with something else, and so is passed on as it comes.
    is_bare: bool,
}

impl Unfence {
    /// The text to pass on now.
    pub fn feed(&mut self, piece: String) -> Option<String> {
        if self.is_bare {
            return Some(piece);
        }
        self.held.push_str(&piece);
        self.is_bare = self.held.trim_start().starts_with(|first| first != '`');
        self.is_bare.then(|| std::mem::take(&mut self.held))
    }

    /// What is still held back.
    pub fn release(&mut self) -> Option<String> {
        let held = std::mem::take(&mut self.held);
        Some(unfenced(&held).to_owned()).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_fence_comes_off_wherever_the_text_is_split(is_fenced: bool, at in any::<prop::sample::Index>()) {
            let json = r#"{"a": "```"}"#;
            let text = if is_fenced { format!("\n```json\n{json}\n```\n") } else { json.into() };
            let mut unfence = Unfence::default();
            let pieces = <[&str; 2]>::from(text.split_at(at.index(text.len())));
            let mut passed: String = pieces.into_iter().filter_map(|piece| unfence.feed(piece.into())).collect();
            passed.extend(unfence.release());
            prop_assert_eq!(passed, json);
        }
    }
}
