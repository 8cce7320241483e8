//! The events of a turn in Hermes's gateway, and the receipt that ends it.

#![no_main]

use std::sync::Mutex;

use fusion_hermes::hermes::Event;
use fusion_hermes::hermes::transport::gateway::events::{Completion, Notice, Payload, Totals};
use fusion_hermes::hermes::transport::gateway::reader::Reader;
use fuzz::{Input, Result, events, json, text};
use serde_json::{Value, json};

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let words = text(input, &["Hi", "***", "(empty)", "\n\nProvider said: ", "HTTP 429: "])?;
    let event =
        |kind, payload: Value| json!({ "type": kind, "session_id": "s", "payload": payload });
    let samples = json!([
        event("message.delta", json!({ "text": words })),
        event("message.interim", json!({ "text": "Let me see.", "already_streamed": false })),
        event(
            "tool.start",
            json!({ "tool_id": "a", "name": "tool_call",
            "args": { "calls": [{ "name": "mcp__host__f", "arguments": {} }] } })
        ),
        event("tool.complete", json!({ "tool_call_id": "a", "result": "{\"error\": \"no\"}" })),
        event(
            "session.usage",
            json!({ "usage": { "calls": 1, "input": 6, "prompt": 9 }, "input_tokens": 6 })
        ),
        event("session.replay_gap", json!({})),
        event(
            "message.complete",
            json!({ "text": words, "failure_reason": "auth", "usage": { "calls": 2 } })
        ),
    ]);
    let heard = Mutex::new(Vec::new());
    let emit = |event| heard.lock().unwrap().push(event);
    let mut reader = Reader::new(Totals::default(), Some("mcp__host__".into()));
    let mut completion = Completion::default();
    for notice in
        events(input, &samples)?.iter().filter_map(|event| Notice::parse(&event.to_string()))
    {
        if let Ok(Some(Payload::Complete(told))) = reader.read(notice.payload, &emit) {
            completion = told;
        }
    }
    reader.close_calls(&emit);

    let receipt = |outcome| {
        json!({ "admission_id": "a", "status": "terminal", "outcome": outcome,
            "result": { "final_response": words, "completed": true, "error": words } })
    };
    let receipt = json(input, &json!([receipt("completed"), receipt("failed")]))?;
    if let Ok(Ok(reply)) = serde_json::from_value(receipt).map(|it| reader.judge(&completion, &it))
    {
        assert!(!reply.text.trim().is_empty());
    }
    let mut open = 0_u32;
    for event in heard.into_inner().unwrap() {
        match event {
            Event::ToolStart(_) => open += 1,
            Event::ToolEnd(_) => open = open.checked_sub(1).expect("an end follows its start"),
            _ => {}
        }
    }
    assert_eq!(open, 0);
    Ok(())
}
