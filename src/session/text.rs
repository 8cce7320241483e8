//! The text that a host has been streamed, so that it always ends in the turn's reply.

#[derive(Default)]
pub struct StreamedText {
    all: String,
    /// Where the model's latest message begins.
    message_start: usize,
}

impl StreamedText {
    /// Returns what to pass on. After tools Hermes starts a new paragraph, even if it is the first.
    pub fn add<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let text = if self.all.is_empty() { text.trim_start() } else { text };
        self.all.push_str(text);
        (!text.is_empty()).then_some(text)
    }

    /// Notes that what has been said so far came with a tool call.
    pub fn end_message(&mut self) {
        self.message_start = self.all.len();
    }

    /// What is left to stream: all of a reply that was not streamed, or what a plugin added to it.
    pub fn missing_from(&self, reply: &str) -> Option<String> {
        // Hermes may join the pieces of a reply with other white space than it streamed.
        let mut streamed = self.all.chars().rev().filter(|each| !each.is_whitespace());
        let mut wanted = reply.chars().rev().filter(|each| !each.is_whitespace());
        if wanted.all(|each| streamed.next() == Some(each)) {
            return None;
        }
        let message = self.all[self.message_start..].trim_start();
        Some(match reply.strip_prefix(message) {
            Some(rest) if !message.is_empty() || self.all.is_empty() => rest.into(),
            _ => format!("\n\n{reply}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_completed_to_end_in_the_reply() {
        // A `|` is a tool call.
        let cases = [
            ("", "Done.", Some("Done.")),
            ("\n\nDone.\n", "Done.", None),
            ("I look.|\n\nDone.", "Done.", None),
            ("I look.|", "A summary.", Some("\n\nA summary.")),
            ("I look.|\n\nDone.", "Done. Checked.", Some(" Checked.")),
            ("Damn.", "Oh dear.", Some("\n\nOh dear.")),
            ("One,two", "One,\ntwo", None),
            ("I hand in.|", "", None),
        ];
        for (streamed, reply, missing) in cases {
            let mut text = StreamedText::default();
            for message in streamed.split('|') {
                text.end_message();
                text.add(message);
            }
            assert_eq!(text.missing_from(reply).as_deref(), missing, "{streamed}");
        }
    }
}
