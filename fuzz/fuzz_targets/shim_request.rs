//! A request to the shim in each of its formats, up to the prompt that a CLI gets.

#![no_main]

use fusion_hermes::shim::wire::{ChatReply, MessagesReply, Reply, ResponsesReply, StoredItems};
use fusion_hermes::shim::{Compaction, Conversation, compact};
use fuzz::{Input, Result, json_text, text};
use serde_json::json;

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let said = text(input, &["/clear", "/compact", "/model ", "Hi"])?;
    let (function, image) =
        (json!({ "name": "run", "arguments": "{}" }), "data:image/png;base64,AAAA");
    let stored = StoredItems::default();
    let parsed = if input.arbitrary()? {
        let samples = json!([{
            "model": "m", "stream": true, "stream_options": { "include_usage": true },
            "max_tokens": 5, "stop": ["a"], "reasoning_effort": "high",
            "messages": [
                { "role": "system", "content": "a" },
                { "role": "user", "content": [{ "type": "text", "text": "a" },
                  { "type": "image_url", "image_url": { "url": image } }] },
                { "role": "assistant", "content": null,
                  "tool_calls": [{ "id": "c", "function": function }] },
                { "role": "tool", "tool_call_id": "c", "content": "b" },
                { "role": "user", "content": said },
                { "role": "user", "content": "c" },
            ],
            "tools": [{ "type": "function",
            "function": { "name": "run", "parameters": { "type": "object" } } }],
            "tool_choice": { "type": "function", "function": { "name": "run" } },
            "response_format": { "type": "json_schema",
            "json_schema": { "name": "a", "schema": {} } },
        }]);
        ChatReply::parse(json_text(input, &samples)?.as_bytes(), &stored)
            .map(|(request, _)| request)
    } else if input.arbitrary()? {
        let samples = json!([{
            "model": "m", "system": "a", "max_tokens": 5, "thinking": { "type": "adaptive" },
            "messages": [
                { "role": "user", "content": [{ "type": "text", "text": said },
                  { "type": "image", "source": { "type": "url", "url": image } }] },
                { "role": "assistant", "content": [
                  { "type": "thinking", "thinking": "a", "signature": "hermes-shim.v1.e30=" },
                  { "type": "tool_use", "id": "c", "name": "run", "input": {} }] },
                { "role": "user", "content": [
                  { "type": "tool_result", "tool_use_id": "c", "content": "b", "is_error": true }] },
            ],
            "tools": [{ "name": "run", "input_schema": { "type": "object" } }],
            "tool_choice": { "type": "tool", "name": "run" },
            "output_config": { "format": { "type": "json_schema", "schema": { "$ref": "#" } } },
        }]);
        MessagesReply::parse(json_text(input, &samples)?.as_bytes(), &stored)
            .map(|(request, _)| request)
    } else {
        let samples = json!([{
            "model": "m", "instructions": "a", "max_output_tokens": 5,
            "reasoning": { "effort": "high" },
            "input": [
                { "role": "user", "content": [{ "type": "input_text", "text": said }] },
                { "type": "reasoning", "encrypted_content": "hermes-shim.v1.e30=" },
                { "type": "function_call", "call_id": "c", "name": "run", "arguments": "{}" },
                { "type": "function_call_output", "call_id": "c",
                  "output": [{ "type": "input_image", "image_url": image }] },
            ],
            "tools": [{ "type": "function", "name": "run", "parameters": { "type": "object" } }],
            "tool_choice": "required", "text": { "format": { "type": "json_object" } },
        }]);
        ResponsesReply::parse(json_text(input, &samples)?.as_bytes(), &stored)
            .map(|(request, _)| request)
    };
    match parsed {
        Err(refusal) => assert!(refusal.status.is_client_error(), "{refusal:?}"),
        Ok(request) => {
            assert!(request.model.is_none_or(|name| !name.starts_with('-')));
            let mut prompt = request.prompt;
            let conversation = Conversation::read(prompt.messages);
            prompt.messages = conversation.messages;
            let count = prompt.messages.len();
            let mode =
                *input.choose(&[Compaction::Off, Compaction::Summarize, Compaction::Window])?;
            compact(&mut prompt, mode, conversation.compact, input.int_in_range(1..=4000)?, 0.9);
            assert!(prompt.messages.len() <= count && prompt.messages.is_empty() == (count == 0));
        }
    }
    Ok(())
}
