//! Anthropic's stream events, and how they turn into ours.

use serde::Deserialize;
use serde_json::json;

use crate::coder::count::Count;
use crate::coder::model::text::Scanner;
use crate::coder::model::{Call, Ending, Error, Event, Signed, Sink, Stop, Usage};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StreamEvent {
    MessageStart {
        message: Started,
    },
    ContentBlockStart {
        content_block: OpenBlock,
    },
    ContentBlockDelta {
        delta: Delta,
    },
    ContentBlockStop,
    MessageDelta {
        delta: Stopped,
        usage: Option<Tokens>,
    },
    MessageStop,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Started {
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
pub struct Stopped {
    stop_reason: Option<String>,
}

/// The content block being written, where it is passed on whole.
#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum OpenBlock {
    Thinking {
        #[serde(default)]
        thinking: String,
        #[serde(default)]
        signature: String,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse {
        id: String,
        name: String,
        #[serde(skip)]
        arguments: String,
    },
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
pub enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "input_json_delta")]
    Arguments { partial_json: String },
    #[serde(other)]
    Other,
}

/// Anthropic's `usage`. A later event repeats only some of the counts.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Tokens {
    #[serde(rename = "input_tokens")]
    uncached: Option<Count>,
    #[serde(rename = "cache_read_input_tokens")]
    cached: Option<Count>,
    #[serde(rename = "cache_creation_input_tokens")]
    cache_written: Option<Count>,
    #[serde(rename = "output_tokens")]
    output: Option<Count>,
    #[serde(rename = "output_tokens_details")]
    details: Option<OutputDetails>,
}

#[derive(Clone, Copy, Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<Count>,
}

impl Tokens {
    fn update(&mut self, later: Option<Self>) {
        let later = later.unwrap_or_default();
        *self = Self {
            uncached: later.uncached.or(self.uncached),
            cached: later.cached.or(self.cached),
            cache_written: later.cache_written.or(self.cache_written),
            output: later.output.or(self.output),
            details: later.details.or(self.details),
        };
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let get = |count: Option<Count>| count.unwrap_or_default().get();
        let (cached, cache_written) = (get(tokens.cached), get(tokens.cache_written));
        Self {
            input: get(tokens.uncached) + cached + cache_written,
            cached,
            cache_written,
            output: get(tokens.output),
            reasoning: get(tokens.details.and_then(|details| details.thinking_tokens)),
            estimated: false,
        }
    }
}

pub struct Translator {
    /// `None` if the thinking can never be sent back.
    model: Option<String>,
    /// Finds the calls, where the tools were offered as text.
    scanner: Option<Scanner>,
    block: OpenBlock,
    stop: Option<String>,
    tokens: Tokens,
}

impl Translator {
    pub fn new(model: Option<String>) -> Self {
        Self {
            model,
            scanner: None,
            block: OpenBlock::Other,
            stop: None,
            tokens: Tokens::default(),
        }
    }

    /// For the answer to a transcript.
    pub fn of_text(scanner: Scanner) -> Self {
        Self { scanner: Some(scanner), ..Self::new(None) }
    }

    /// Gives the ending once the message is complete.
    pub fn translate(&mut self, event: StreamEvent, sink: &Sink) -> Result<Option<Ending>, Error> {
        match event {
            StreamEvent::MessageStart { message } => self.tokens.update(message.usage),
            StreamEvent::ContentBlockStart { content_block } => self.block = content_block,
            StreamEvent::ContentBlockDelta { delta } => self.add(delta, sink)?,
            StreamEvent::ContentBlockStop => sink.send_all(self.close_block()),
            StreamEvent::MessageDelta { delta, usage } => {
                self.tokens.update(usage);
                self.stop = delta.stop_reason;
            }
            // The CLI also makes one up for a stream that broke off, which has no stop reason.
            StreamEvent::MessageStop => {
                let Some(reason) = &self.stop else { return Ok(None) };
                let stop = stop_of(reason)?;
                sink.send_all(self.scanner.take().into_iter().flat_map(Scanner::finish));
                return Ok(Some(Ending { stop, usage: self.tokens.into() }));
            }
            StreamEvent::Other => {}
        }
        Ok(None)
    }

    fn add(&mut self, delta: Delta, sink: &Sink) -> Result<(), Error> {
        match (delta, &mut self.block) {
            (Delta::Text { text }, _) => {
                sink.charge(text.len())?;
                match &mut self.scanner {
                    Some(scanner) => sink.send_all(scanner.feed(&text)),
                    None => sink.send(Event::Text(text)),
                }
            }
            (Delta::Thinking { thinking: piece }, OpenBlock::Thinking { thinking, .. }) => {
                sink.charge(piece.len())?;
                thinking.push_str(&piece);
                sink.send(Event::Thinking(piece));
            }
            (
                Delta::Signature { signature: piece },
                OpenBlock::Thinking { signature: whole, .. },
            )
            | (
                Delta::Arguments { partial_json: piece },
                OpenBlock::ToolUse { arguments: whole, .. },
            ) => {
                sink.charge(piece.len())?;
                whole.push_str(&piece);
            }
            _ => {}
        }
        Ok(())
    }

    fn close_block(&mut self) -> Option<Event> {
        let block = match std::mem::take(&mut self.block) {
            OpenBlock::Thinking { thinking, signature } if !signature.is_empty() => {
                json!({ "type": "thinking", "thinking": thinking, "signature": signature })
            }
            OpenBlock::RedactedThinking { data } => {
                json!({ "type": "redacted_thinking", "data": data })
            }
            OpenBlock::ToolUse { id, name, arguments } => {
                let arguments = if arguments.is_empty() { "{}".into() } else { arguments };
                return Some(Event::Call(Call { id, name, arguments }));
            }
            OpenBlock::Thinking { .. } | OpenBlock::Other => return None,
        };
        Some(Event::Signed(Signed::new(self.model.as_ref()?, block)))
    }
}

fn stop_of(reason: &str) -> Result<Stop, Error> {
    match reason {
        "end_turn" | "tool_use" | "stop_sequence" => Ok(Stop::Finished),
        "max_tokens" | "model_context_window_exceeded" => Ok(Stop::Length),
        "refusal" => Ok(Stop::Refused),
        other => Err(Error::unknown_stop(other)),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;
    use proptest::prelude::*;
    use tokio_util::sync::CancellationToken;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_call_is_the_sum_of_its_pieces(pieces in prop::collection::vec(".+", 1..6)) {
            let (sink, mut answer) = Sink::new(Duration::MAX, CancellationToken::new());
            let block = json!({ "type": "tool_use", "id": "c", "name": "f" });
            let deltas = pieces.iter().map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
            let mut events = vec![json!({ "type": "content_block_start", "content_block": block }), json!({ "type": "ping" })];
            events.extend(deltas.map(|delta| json!({ "type": "content_block_delta", "delta": delta })));
            events.push(json!({ "type": "content_block_stop" }));
            let mut translator = Translator::new(None);
            for event in &events {
                let event = StreamEvent::deserialize(event).unwrap();
                prop_assert_eq!(translator.translate(event, &sink), Ok(None));
            }
            let call = Call { id: "c".into(), name: "f".into(), arguments: pieces.concat() };
            prop_assert_eq!(answer.next().now_or_never(), Some(Ok(Event::Call(call))));
        }
    }
}
