//! Makes the text that a host is streamed agree with the turn's reply.

#[derive(Default)]
pub struct StreamedText {
    /// Whether any text has been passed on in this turn.
    has_begun: bool,
    /// The model's latest message, as far as it has come.
    message: String,
    /// The message before it. Hermes may give that as the reply if the model then says nothing.
    earlier: String,
    /// A plugin may rewrite the reply, so a message is passed on only once it is known to be no reply.
    is_held_back: bool,
}

impl StreamedText {
    pub fn hold_back(&mut self) {
        self.is_held_back = true;
    }

    /// Takes a piece of the model's text, and returns what to pass on now.
    pub fn add(&mut self, piece: &str) -> Option<String> {
        self.message.push_str(piece);
        (!self.is_held_back).then(|| self.pass_on(piece))?
    }

    /// Notes that the message came with a tool call. Returns what was held back of it.
    pub fn end_message(&mut self) -> Option<String> {
        let message = Some(std::mem::take(&mut self.message)).filter(|text| !text.is_empty())?;
        self.earlier.clone_from(&message);
        self.is_held_back.then(|| self.pass_on(&message))?
    }

    /// Returns what is left to stream of `reply`. Where Hermes has only tidied what it streamed,
    /// `reply` becomes the streamed text, which is what the model wrote and the user saw.
    pub fn finish(&mut self, reply: &mut String) -> Option<String> {
        let streamed = if self.is_held_back { "" } else { self.message.trim_start() };
        let last = if self.message.trim().is_empty() { &self.earlier } else { streamed };
        if let Some(tail) = tail_like(last, reply).filter(|_| !reply.is_empty()) {
            *reply = tail.trim().into();
            return None;
        }
        let rest = match reply.strip_prefix(streamed) {
            Some(rest) if !streamed.is_empty() => rest.into(),
            _ if reply.is_empty() => return None,
            _ => format!("\n\n{reply}"),
        };
        self.pass_on(&rest)
    }

    /// After tools Hermes starts a new paragraph, even if it is the first.
    fn pass_on(&mut self, text: &str) -> Option<String> {
        let text = if self.has_begun { text } else { text.trim_start() };
        self.has_begun |= !text.is_empty();
        (!text.is_empty()).then(|| text.into())
    }
}

/// The end of `streamed` that is `reply`, but for white space and broken characters. Hermes adds a
/// line break where it continues a reply that was cut off, and drops lone surrogates.
fn tail_like<'a>(streamed: &'a str, reply: &str) -> Option<&'a str> {
    let counts = |each: char| !each.is_whitespace() && each != char::REPLACEMENT_CHARACTER;
    let mut rest = streamed.char_indices().rev().filter(|(_, each)| counts(*each));
    let mut start = streamed.len();
    for wanted in reply.chars().rev().filter(|each| counts(*each)) {
        (start, _) = rest.next().filter(|(_, each)| *each == wanted)?;
    }
    Some(if rest.next().is_none() { streamed } else { &streamed[start..] })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// All that is passed on, and the reply. A `|` is a tool call, and a leading `^` holds text back.
    fn play(streamed: &str, reply: &str) -> (String, String) {
        let (mut text, mut reply, mut heard) =
            (StreamedText::default(), reply.into(), String::new());
        if streamed.starts_with('^') {
            text.hold_back();
        }
        for message in streamed.trim_start_matches('^').split('|') {
            heard.extend(text.end_message());
            heard.extend(text.add(message));
        }
        heard.extend(text.finish(&mut reply));
        (heard, reply)
    }

    #[test]
    fn the_stream_ends_in_the_reply() {
        let cases = [
            ("", "Done.", "Done.", "Done."),
            ("\n\nDone.\n", "Done.", "Done.\n", "Done."),
            ("I look.|\n\nDone.", "Done.", "I look.\n\nDone.", "Done."),
            ("I look.|", "A summary.", "I look.\n\nA summary.", "A summary."),
            ("Done.|", "Done.", "Done.", "Done."),
            ("Done.", "Done. Checked.", "Done. Checked.", "Done. Checked."),
            ("^I look.|\n\nDamn.", "Oh dear.", "I look.\n\nOh dear.", "Oh dear."),
            ("Hello", "Hel\nlo", "Hello", "Hello"),
            ("\u{fffd}a\u{fffd}b", "ab", "\u{fffd}a\u{fffd}b", "\u{fffd}a\u{fffd}b"),
            ("I hand in.|", "", "I hand in.", ""),
        ];
        for (streamed, reply, heard, agreed) in cases {
            assert_eq!(play(streamed, reply), (heard.into(), agreed.into()), "{streamed}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_hermes_says_the_two_agree(streamed in r"\^?[ab日 \n|]{0,9}", reply in "[ab日]([ab \n]?[ab])?") {
            let (heard, agreed) = play(&streamed, &reply);
            prop_assert!(heard.trim_end().ends_with(&agreed));
            prop_assert!(agreed.split_whitespace().collect::<String>() == reply.replace([' ', '\n'], ""));
        }
    }
}
