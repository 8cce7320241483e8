//! Ends an answer's text at a stop sequence. Only `claude` can pass one on, and not a blank one.

pub struct StopSequences {
    sequences: Vec<String>,
    /// The end of the text so far, which may be the beginning of a sequence.
    held: String,
}

/// Text that may be passed on.
#[derive(Debug, PartialEq)]
pub struct Released {
    pub text: String,
    /// Whether a sequence follows it.
    pub is_last: bool,
}

impl StopSequences {
    pub fn new(sequences: &[String]) -> Self {
        let sequences = sequences.iter().filter(|sequence| !sequence.is_empty()).cloned().collect();
        Self { sequences, held: String::new() }
    }

    pub fn feed(&mut self, piece: &str) -> Released {
        let mut text = self.release() + piece;
        // The sequence that is complete first counts, however the text is split into pieces.
        let found =
            self.sequences.iter().filter_map(|it| text.find(it).map(|at| (at + it.len(), at)));
        if let Some((_, start)) = found.min() {
            text.truncate(start);
            return Released { text, is_last: true };
        }
        let longest = self.sequences.iter().map(String::len).max().unwrap_or_default();
        let begins_one = |at: &usize| {
            text.get(*at..).is_some_and(|end| self.sequences.iter().any(|it| it.starts_with(end)))
        };
        let start = (text.len().saturating_sub(longest)..text.len()).find(begins_one);
        self.held = text.split_off(start.unwrap_or(text.len()));
        Released { text, is_last: false }
    }

    /// What is held back, for when the text has ended.
    pub fn release(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_text_ends_before_the_first_sequence_however_it_is_split(
            pieces in prop::collection::vec("[a\né]{0,4}", 0..6),
            sequence in "[a\né]{1,3}",
        ) {
            let mut stop = StopSequences::new(&[String::new(), sequence.clone()]);
            let mut passed = String::new();
            for piece in &pieces {
                let Released { text, is_last } = stop.feed(piece);
                passed += &text;
                if is_last {
                    break;
                }
            }
            let whole = pieces.concat();
            prop_assert_eq!(passed + &stop.release(), whole.split(&sequence).next().unwrap());
        }
    }
}
