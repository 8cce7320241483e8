//! Turns Anthropic's stream events into ours.

use serde_json::{Value, json};

use crate::coder::model::answer::{count, string};
use crate::coder::model::{Call, Ending, Error, Event, Signed, Sink, Stop, Usage};

pub struct Translator {
    model: String,
    block: Block,
    stop: Option<Stop>,
    /// The latest of each count. Later events repeat only some.
    usage: Value,
}

/// The content block being written, where it is passed on whole.
#[derive(Default)]
enum Block {
    #[default]
    Other,
    Thinking {
        thinking: String,
        signature: String,
    },
    Redacted(Value),
    Call(Call),
}

impl Translator {
    pub fn new(model: String) -> Self {
        Self { model, block: Block::Other, stop: None, usage: json!({}) }
    }

    /// Gives the ending once the message is complete.
    pub fn translate(&mut self, event: &Value, sink: &Sink) -> Result<Option<Ending>, Error> {
        match string(&event["type"]) {
            "message_start" => self.note_usage(&event["message"]["usage"]),
            "content_block_start" => self.block = Block::new(&event["content_block"]),
            "content_block_delta" => self.add(&event["delta"], sink)?,
            "content_block_stop" => self.close_block(sink),
            "message_delta" => {
                self.note_usage(&event["usage"]);
                self.stop = event["delta"]["stop_reason"].as_str().map(|reason| match reason {
                    "max_tokens" | "model_context_window_exceeded" => Stop::Length,
                    "refusal" => Stop::Refused,
                    _ => Stop::Finished,
                });
            }
            // The CLI also makes one up for a stream that broke off, which has no stop reason.
            "message_stop" => {
                return Ok(self.stop.map(|stop| Ending { stop, usage: self.usage() }));
            }
            _ => {}
        }
        Ok(None)
    }

    fn add(&mut self, delta: &Value, sink: &Sink) -> Result<(), Error> {
        let fields = ["text", "thinking", "signature", "partial_json"];
        let piece = fields.iter().find_map(|field| delta[field].as_str()).unwrap_or_default();
        sink.charge(piece.len())?;
        match (string(&delta["type"]), &mut self.block) {
            ("text_delta", _) => sink.send(Event::Text(piece.into())),
            ("thinking_delta", Block::Thinking { thinking, .. }) => {
                thinking.push_str(piece);
                sink.send(Event::Thinking(piece.into()));
            }
            ("signature_delta", Block::Thinking { signature, .. }) => signature.push_str(piece),
            ("input_json_delta", Block::Call(call)) => call.arguments.push_str(piece),
            _ => {}
        }
        Ok(())
    }

    fn close_block(&mut self, sink: &Sink) {
        let signed = |block| Event::Signed(Signed::new(&self.model, block));
        sink.send(match std::mem::take(&mut self.block) {
            Block::Thinking { thinking, signature } if !signature.is_empty() => {
                signed(json!({ "type": "thinking", "thinking": thinking, "signature": signature }))
            }
            Block::Redacted(block) => signed(block),
            Block::Call(call) if call.arguments.is_empty() => {
                Event::Call(Call { arguments: "{}".into(), ..call })
            }
            Block::Call(call) => Event::Call(call),
            Block::Thinking { .. } | Block::Other => return,
        });
    }

    fn note_usage(&mut self, usage: &Value) {
        for (name, value) in usage.as_object().into_iter().flatten() {
            if !value.is_null() {
                self.usage[name] = value.clone();
            }
        }
    }

    fn usage(&self) -> Usage {
        let cached = count(&self.usage["cache_read_input_tokens"]);
        let cache_written = count(&self.usage["cache_creation_input_tokens"]);
        Usage {
            input: count(&self.usage["input_tokens"]) + cached + cache_written,
            cached,
            cache_written,
            output: count(&self.usage["output_tokens"]),
            reasoning: count(&self.usage["output_tokens_details"]["thinking_tokens"]),
            estimated: false,
        }
    }
}

impl Block {
    fn new(start: &Value) -> Self {
        let field = |name: &str| string(&start[name]).to_owned();
        match string(&start["type"]) {
            "thinking" => {
                Self::Thinking { thinking: field("thinking"), signature: field("signature") }
            }
            "redacted_thinking" => Self::Redacted(start.clone()),
            "tool_use" => {
                Self::Call(Call { id: field("id"), name: field("name"), arguments: String::new() })
            }
            _ => Self::Other,
        }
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
            let mut events = vec![json!({ "type": "content_block_start", "content_block": block }), json!(7)];
            events.extend(deltas.map(|delta| json!({ "type": "content_block_delta", "delta": delta })));
            events.push(json!({ "type": "content_block_stop" }));
            let mut translator = Translator::new("m".into());
            for event in &events {
                prop_assert_eq!(translator.translate(event, &sink), Ok(None));
            }
            let call = Call { id: "c".into(), name: "f".into(), arguments: pieces.concat() };
            prop_assert_eq!(answer.next().now_or_never(), Some(Ok(Event::Call(call))));
        }
    }
}
