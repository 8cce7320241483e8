//! An answer as the client reads it: under the client's names, and up to its stop sequences.

use std::collections::VecDeque;

use super::aliases::Aliases;
use super::error::Error;
use super::prompt::{Message, Prompt, text_of};
use super::sink::{Ending, Event, Events, Stop, Usage};
use super::stop::{Released, StopSequences};

/// Dropping it stops the work.
pub struct Answer {
    events: Events,
    aliases: Aliases,
    stop: StopSequences,
    ready: VecDeque<Event>,
    /// Bytes of the prompt and of the answer. A provider that is cut off reports no usage.
    sizes: (usize, usize),
}

impl Answer {
    pub(super) fn new(events: Events, aliases: Aliases, prompt: &Prompt) -> Self {
        let stop = StopSequences::new(&prompt.stop_sequences);
        let input = if prompt.stop_sequences.is_empty() { 0 } else { text_size(prompt) };
        Self { events, aliases, stop, ready: VecDeque::new(), sizes: (input, 0) }
    }

    /// The next event. Nothing follows an error or [`Event::End`]. Safe to cancel.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            // A client may run a call at once, and a bad end makes the call void. So a call, and
            // all after it, waits for the end.
            let must_wait = matches!(self.ready.front(), Some(Event::Call(_)))
                && !matches!(self.ready.back(), Some(Event::End(_)));
            match if must_wait { None } else { self.ready.pop_front() } {
                Some(Event::Text(text)) if text.is_empty() => {}
                Some(event) => return Ok(event),
                None => {
                    let event = self.events.next().await?;
                    self.accept(event);
                }
            }
        }
    }

    fn accept(&mut self, mut event: Event) {
        match &mut event {
            Event::Text(piece) => return self.accept_text(piece),
            Event::Call(call) => self.aliases.restore(call),
            Event::Phase(_) | Event::Thinking(_) | Event::Signed(_) | Event::End(_) => {}
        }
        self.ready.extend([Event::Text(self.stop.release()), event]);
    }

    fn accept_text(&mut self, piece: &str) {
        let Released { text, is_last } = self.stop.feed(piece);
        self.sizes.1 += piece.len();
        self.ready.push_back(Event::Text(text));
        if is_last {
            let usage = Usage::estimate(self.sizes.0, self.sizes.1);
            self.ready.push_back(Event::End(Ending { stop: Stop::Finished, usage }));
        }
    }
}

fn text_size(prompt: &Prompt) -> usize {
    let sizes = prompt.messages.iter().map(|message| match message {
        Message::Assistant(answer) => answer.text().len(),
        _ => text_of(message.parts()).len(),
    });
    prompt.system.len() + sizes.sum::<usize>()
}
