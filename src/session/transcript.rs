//! The conversation as text, for a session of Hermes that lacks some or all of it.

use std::collections::VecDeque;
use std::fmt::Write;

use super::chat_log::Exchange;
use crate::hermes::transport::Opened;

/// The most that is retold, about 100,000 tokens. The oldest messages go first.
pub const RECAP_LIMIT: usize = 400_000;

#[derive(Clone, Default)]
pub struct Transcript {
    messages: VecDeque<(&'static str, String)>,
    bytes: usize,
    /// The prompt that began the conversation. It stays when the oldest messages are dropped.
    pub first_prompt: Option<String>,
    /// How many of the last messages the session of Hermes lacks.
    pub untold: usize,
}

impl Transcript {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Returns how many messages that were.
    pub fn add(&mut self, Exchange { prompt, outcome }: Exchange) -> usize {
        if self.first_prompt.is_none() {
            self.first_prompt.clone_from(&prompt);
        }
        let messages = prompt.map(|text| ("user", text)).into_iter().chain(outcome);
        messages.map(|(role, text)| self.push(role, text)).count()
    }

    /// `prompt`, after as much of what the session lacks as fits in `room` bytes.
    pub fn recap(&self, prompt: &str, opened: Opened, room: usize) -> String {
        const CLOSING: &str = "\nThe user now says:\n";
        let (opening, lacking) = match opened {
            Opened::New => {
                ("This conversation began earlier. It follows, for context only.\n", usize::MAX)
            }
            Opened::Resumed => {
                ("This was said in between, and is for context only.\n", self.untold)
            }
        };
        let mut left = room.saturating_sub(opening.len() + CLOSING.len() + prompt.len());
        let fitting = self.messages.iter().rev().take(lacking).map_while(|(role, text)| {
            let room = left
                .checked_sub(2 * role.len() + "\n<>\n\n</>\n".len())
                .filter(|room| *room > 0)?;
            let cut = (text.len().saturating_sub(room)..=text.len())
                .find(|at| text.is_char_boundary(*at))?;
            left = if cut == 0 { room - text.len() } else { 0 };
            Some((role, &text[cut..]))
        });
        let mut retold = String::new();
        for (role, text) in fitting.collect::<Vec<_>>().into_iter().rev() {
            let _ = write!(retold, "\n<{role}>\n{}\n</{role}>\n", text.replace('\0', ""));
        }
        if retold.is_empty() {
            prompt.into()
        } else {
            format!("{opening}{retold}{CLOSING}{prompt}")
        }
    }

    fn push(&mut self, role: &'static str, text: String) {
        self.bytes += text.len();
        self.messages.push_back((role, text));
        while let Some((_, oldest)) =
            self.messages.front().filter(|(_, oldest)| self.bytes - oldest.len() >= RECAP_LIMIT)
        {
            self.bytes -= oldest.len();
            self.messages.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_recap_fits_its_room_and_keeps_the_latest(
            turns in prop::collection::vec(("[a-z日]{0,60}", "[a-z日]{0,60}"), 0..6),
            room in 4..600_usize,
        ) {
            let mut transcript = Transcript::default();
            for (prompt, reply) in &turns {
                transcript.add(Exchange { prompt: Some(prompt.clone()), outcome: vec![("assistant", reply.clone())] });
            }
            let recap = transcript.recap("Next", Opened::New, room);
            prop_assert!(recap.len() <= room && recap.ends_with("Next"));
            if let Some((_, reply)) = turns.last().filter(|_| room > 300) {
                prop_assert!(recap.contains(reply));
            }
        }
    }
}
