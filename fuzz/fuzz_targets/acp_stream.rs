//! The updates of an ACP turn, with the titles of its tool calls.

#![no_main]

use std::sync::Mutex;

use fusion_hermes::hermes::Event;
use fusion_hermes::hermes::transport::acp::stream::Stream;
use fuzz::{Input, Result, events, text};
use serde_json::json;

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let titles = ["terminal: ", "patch (", "): ", "skill view (", "tool_call", "todo", "_"];
    let samples = json!([
        { "sessionUpdate": "agent_message_chunk",
          "content": { "text": text(input, &["Hi", "HTTP 429: ", "⏩ Steer queued"])? } },
        { "sessionUpdate": "agent_thought_chunk", "content": { "text": "Hm" } },
        { "sessionUpdate": "tool_call", "toolCallId": "a", "title": text(input, &titles)?,
          "rawInput": { "name": "f", "arguments": {} },
          "content": [{ "content": { "text": "$ ls" } }] },
        { "sessionUpdate": "tool_call_update", "toolCallId": "a", "status": "completed",
          "rawOutput": "{\"error\": \"no\"}" },
    ]);
    let heard = Mutex::new(Vec::new());
    let emit = |event| heard.lock().unwrap().push(event);
    let mut stream = Stream::new(&emit);
    for update in events(input, &samples)?.into_iter().flat_map(serde_json::from_value) {
        stream.take(update);
    }
    stream.close_tools();
    let reply = stream.into_reply("");

    let (mut open, mut said) = (0_u32, String::new());
    for event in heard.into_inner().unwrap() {
        match event {
            Event::ToolStart(_) => open += 1,
            Event::ToolEnd(_) => open = open.checked_sub(1).expect("an end follows its start"),
            Event::Text(piece) => said.push_str(&piece),
            _ => {}
        }
    }
    assert_eq!(open, 0);
    assert!(said.trim_end().ends_with(&reply));
    Ok(())
}
