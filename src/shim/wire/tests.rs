use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::shim::error::ApiError;

fn chat(body: &Value) -> Result<Request, ApiError> {
    ChatReply::parse(body.to_string().as_bytes()).map(|(request, _)| request)
}

fn responses(body: &Value) -> Result<Request, ApiError> {
    ResponsesReply::parse(body.to_string().as_bytes()).map(|(request, _)| request)
}

/// One conversation, written for chat and for Responses.
fn both([system, question, arguments, result]: &[String; 4]) -> (Value, Value) {
    let function = json!({ "name": "run", "arguments": arguments });
    let chat = json!({
        "model": "m",
        "messages": [
            { "role": "system", "content": system },
            { "role": "user", "content": [{ "type": "text", "text": question }] },
            { "role": "assistant", "content": null, "tool_calls": [{ "id": "c", "function": function }] },
            { "role": "tool", "tool_call_id": "c", "content": result },
        ],
        "tools": [{ "type": "function", "function": { "name": "run" } }],
        "tool_choice": { "type": "function", "function": { "name": "run" } },
        "reasoning_effort": "high",
        "max_tokens": 5,
    });
    let responses = json!({
        "model": "m",
        "instructions": system,
        "input": [
            { "role": "user", "content": question },
            { "type": "reasoning", "encrypted_content": "another server's" },
            { "role": "assistant", "content": "" },
            { "type": "function_call", "call_id": "c", "name": "run", "arguments": arguments },
            { "type": "function_call_output", "call_id": "c", "output": result },
        ],
        "tools": [{ "type": "function", "name": "run", "parameters": { "type": "object" } }],
        "tool_choice": { "type": "function", "name": "run" },
        "reasoning": { "effort": "high" },
        "max_output_tokens": 5,
    });
    (chat, responses)
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), value)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(n, item)| (n.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.iter().flat_map(|(name, child)| pointers(child, &format!("{at}/{name}")));
    below.chain([at.to_owned()]).collect()
}

#[test]
fn a_refusal_names_the_field() {
    let image = json!([{ "type": "image_url", "image_url": { "url": "file:///secret.png" } }]);
    let cases = [
        ("/model", json!("--help"), "model"),
        ("/messages", json!([]), "messages"),
        ("/messages/1/role", json!("robot"), "messages[1].role"),
        ("/messages/1/content", json!(7), "messages[1].content"),
        ("/messages/1/content", image, "messages[1].content[0]"),
        ("/messages/3/tool_call_id", Value::Null, "messages[3].tool_call_id"),
        ("/tools/0/type", json!("web_search"), "tools[0]"),
        ("/tools/0/function/name", json!("a b"), "tools[0]"),
        ("/tool_choice/function/name", json!("other"), "tool_choice"),
        ("/max_tokens", json!(0), "max_tokens"),
    ];
    for (pointer, value, field) in cases {
        let (mut body, _) = both(&Default::default());
        *body.pointer_mut(pointer).unwrap() = value;
        assert_eq!(chat(&body).unwrap_err().param.as_deref(), Some(field));
    }
}

#[test]
fn a_byte_order_mark_and_half_an_emoji_are_tolerated() {
    let (request, _) =
        ResponsesReply::parse("\u{feff}{\"input\":\"a\\ud83d\"}".as_bytes()).unwrap();
    assert_eq!(request.prompt.messages, [crate::coder::model::Message::user("a\u{fffd}")]);
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    let body = format!(r#"{{"tools":[{{"parameters":{{"a":{}"#, "[".repeat(100_000));
    assert!(
        ChatReply::parse(body.as_bytes()).is_err_and(|error| error.message.contains("recursion"))
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn both_formats_say_the_same(texts in any::<[String; 4]>()) {
        let (for_chat, for_responses) = both(&texts);
        prop_assert_eq!(chat(&for_chat).unwrap(), responses(&for_responses).unwrap());
    }

    #[test]
    fn a_wrong_value_anywhere_is_taken_or_named(place in any::<prop::sample::Index>(), which in 0..6_usize) {
        let wrong = [json!(null), json!(-1), json!("é"), json!([]), json!([[]]), json!({})];
        let (for_chat, for_responses) = both(&Default::default());
        for (mut body, parse) in [(for_chat, chat as fn(&Value) -> _), (for_responses, responses)] {
            let pointer = place.get(&pointers(&body, "")).clone();
            *body.pointer_mut(&pointer).unwrap() = wrong[which].clone();
            if let Err(error) = parse(&body) {
                prop_assert!(error.status == 400 && error.param.is_some(), "{error:?}");
            }
        }
    }
}
