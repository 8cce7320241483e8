//! Server-sent events, and what Claude Code's and OpenCode's amount to.

#![no_main]

use std::time::Duration;

use fusion_hermes::coder::model::Sink;
use fusion_hermes::coder::model::sse::Decoder;
use fusion_hermes::coder::{claude, opencode};
use fuzz::{Input, Result, events};
use serde_json::{Value, from_value, json};

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let tokens =
        json!({ "input": 1, "output": 2, "reasoning": 3, "cache": { "read": 4, "write": 5 } });
    let samples = json!([
        { "type": "message_start",
          "message": { "usage": { "input_tokens": 1, "cache_read_input_tokens": 2 } } },
        { "type": "content_block_start",
          "content_block": { "type": "tool_use", "id": "c", "name": "f" } },
        { "type": "content_block_start",
          "content_block": { "type": "thinking", "signature": "a" } },
        { "type": "content_block_delta",
          "delta": { "type": "input_json_delta", "partial_json": "{" } },
        { "type": "content_block_stop" },
        { "type": "message_delta", "delta": { "stop_reason": "refusal" },
          "usage": { "output_tokens": 1 } },
        { "type": "message_stop" },
        { "type": "message.part.updated",
          "properties": { "part": { "sessionID": "s", "id": "p", "type": "text" } } },
        { "type": "message.part.delta",
          "properties": { "sessionID": "s", "partID": "p", "delta": "a" } },
        { "type": "session.status",
          "properties": { "sessionID": "s",
          "status": { "type": "retry", "message": "a", "next": 1 } } },
        { "type": "session.error",
          "properties": { "sessionID": "s",
          "error": { "name": "APIError",
          "data": { "message": "a", "statusCode": 429,
          "responseHeaders": { "retry-after": "1e19" } } } } },
        { "type": "session.step.ended",
          "data": { "sessionID": "s", "finish": "length", "tokens": tokens } },
        { "type": "session.step.failed",
          "data": { "sessionID": "s",
          "error": { "status": 500, "message": "{\"error\":{\"message\":\"a\"}}",
          "retryAfterMs": 1 } } },
    ]);
    let sent = events(input, &samples)?;
    let mut stream = [b": ", input.arbitrary::<&[u8]>()?].concat();
    stream.retain(|byte| *byte != b'\n');
    for event in &sent {
        stream.extend(format!("\r\ndata: {event}\n").bytes());
    }
    let mut decoder = Decoder::default();
    let chunks = stream.chunks(input.int_in_range(1..=99)?);
    let received: Vec<Value> = chunks.flat_map(|chunk| decoder.feed(chunk)).collect();
    assert_eq!(received.len(), sent.len());

    let (sink, _answer) = Sink::new(Duration::MAX, Default::default());
    let (mut claude, mut opencode) = (
        claude::events::Translator::new(Some("m".into())),
        opencode::events::Translator::default(),
    );
    for event in received {
        if let Ok(event) = from_value(event.clone())
            && let Ok(Some(ending)) = claude.translate(event, &sink)
        {
            assert!(ending.usage.cached <= ending.usage.input);
        }
        if let (Ok(ours), Ok(theirs)) = (from_value(event.clone()), from_value(event)) {
            assert!(matches!(opencode.translate(theirs, "another session"), Ok(None)));
            let _ = opencode.translate(ours, "s");
        }
    }
    Ok(())
}
