use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::coder::model::Prompt;
use crate::shim::error::ApiError;

type Parser = fn(&Value) -> Result<(Option<String>, Prompt), ApiError>;

const PARSERS: [Parser; 3] = [parse::<ChatReply>, parse::<ResponsesReply>, parse::<MessagesReply>];

fn parse<R: Reply>(body: &Value) -> Result<(Option<String>, Prompt), ApiError> {
    let (request, _) = R::parse(body.to_string().as_bytes(), &StoredItems::default())?;
    Ok((request.model, request.prompt))
}

/// One conversation, in each format.
fn bodies([system, question, argument, result]: &[String; 4]) -> [Value; 3] {
    let input = json!({ "text": argument });
    let (arguments, schema) = (input.to_string(), json!({ "type": "array" }));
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
        "response_format": { "type": "json_schema", "json_schema": { "name": "n", "schema": schema } },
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
        "text": { "format": { "type": "json_schema", "name": "n", "schema": schema } },
    });
    let messages = json!({
        "model": "m",
        "system": [{ "type": "text", "text": system, "cache_control": { "type": "ephemeral" } }],
        "messages": [
            { "role": "user", "content": question },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "Hm.", "signature": "another server's" },
                { "type": "tool_use", "id": "c", "name": "run", "input": input },
            ] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c", "content": result }] },
        ],
        "tools": [{ "name": "run", "input_schema": { "type": "object" } }],
        "tool_choice": { "type": "tool", "name": "run" },
        "output_config": { "effort": "high", "format": { "type": "json_schema", "schema": schema } },
        "max_tokens": 5,
    });
    [chat, responses, messages]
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
        ("/tools/0/function/name", json!("a\nb"), "tools[0]"),
        ("/tool_choice/function/name", json!("other"), "tool_choice"),
        ("/response_format/json_schema/schema/type", json!("list"), "response_format"),
        ("/max_tokens", json!(0), "max_tokens"),
    ];
    for (pointer, value, field) in cases {
        let [mut body, ..] = bodies(&Default::default());
        *body.pointer_mut(pointer).unwrap() = value;
        assert_eq!(parse::<ChatReply>(&body).unwrap_err().param.as_deref(), Some(field));
    }
}

#[test]
fn a_refusal_names_the_field_in_the_other_formats_too() {
    let cases = [
        (1, "/input/1", json!({ "type": "item_reference", "id": "msg_gone" }), "input[1].id"),
        (1, "/input/3/call_id", Value::Null, "input[3].call_id"),
        (2, "/messages/1/content/1/id", Value::Null, "messages[1].content[1].id"),
        (2, "/messages/1/role", json!("user"), "messages[1]"),
        (2, "/messages/2/content/0/type", json!("document"), "messages[2].content[0]"),
        (2, "/tools/0", json!({ "type": "bash_20250124", "name": "bash" }), "tools[0]"),
    ];
    for (format, pointer, value, field) in cases {
        let mut body = bodies(&Default::default())[format].take();
        *body.pointer_mut(pointer).unwrap() = value;
        assert_eq!(PARSERS[format](&body).unwrap_err().param.as_deref(), Some(field));
    }
}

#[test]
fn allowed_tools_leaves_out_the_other_tools() {
    let named = |name| json!({ "type": "function", "function": { "name": name } });
    let chat = |name| json!({ "allowed_tools": { "mode": "required", "tools": [named(name)] } });
    let responses = |name| json!({ "mode": "required", "tools": [{ "name": name }] });
    for (format, choice) in [&chat as &dyn Fn(_) -> _, &responses].into_iter().enumerate() {
        let mut body = bodies(&Default::default())[format].take();
        body["tools"] = json!([named("run"), named("walk")]);
        body["tool_choice"] = choice("walk");
        let (_, prompt) = PARSERS[format](&body).unwrap();
        assert_eq!(prompt.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["walk"]);
        assert_eq!(prompt.tool_choice, crate::coder::model::ToolChoice::Required);

        body["tool_choice"] = choice("fly");
        assert_eq!(PARSERS[format](&body).unwrap_err().param.as_deref(), Some("tool_choice"));
    }
}

/// A request with the kinds of tool and of item that `codex` sends as a client.
fn codex_body(patch: &str) -> Value {
    json!({
        "tools": [
            { "type": "namespace", "name": "files", "tools": [{ "type": "function", "name": "read" }] },
            { "type": "custom", "name": "patch", "format": { "definition": "start: /.+/" } },
            { "type": "tool_search", "execution": "client" },
            { "type": "web_search" },
        ],
        "tool_choice": { "type": "allowed_tools", "mode": "auto", "tools": [
            { "type": "function", "namespace": "files", "name": "read" },
            { "type": "custom", "name": "patch" },
            { "type": "function", "name": "found" },
        ] },
        "input": [
            { "role": "user", "content": "Go." },
            { "role": "assistant", "phase": "commentary", "content": "Looking." },
            { "type": "custom_tool_call", "call_id": "a", "name": "patch", "input": patch },
            { "type": "tool_search_call", "call_id": "b", "arguments": { "query": "q" } },
            { "type": "custom_tool_call_output", "call_id": "a", "output": "ok" },
            { "type": "tool_search_output", "call_id": "b", "tools": [{ "name": "found" }] },
        ],
    })
}

#[test]
fn a_byte_order_mark_and_half_an_emoji_are_tolerated() {
    let (request, _) = ResponsesReply::parse(
        "\u{feff}{\"input\":\"a\\ud83d\"}".as_bytes(),
        &StoredItems::default(),
    )
    .unwrap();
    assert_eq!(request.prompt.messages, [crate::coder::model::Message::user("a\u{fffd}")]);
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    for (depth, cause) in [(50_000, "recursion"), (1_000_000, "JSON values")] {
        let body = format!(r#"{{"tools":[{{"parameters":{{"a":{}"#, "[".repeat(depth));
        let parsed = ChatReply::parse(body.as_bytes(), &StoredItems::default());
        assert!(parsed.is_err_and(|error| error.message.contains(cause)), "{depth}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn all_formats_say_the_same(texts in any::<[String; 4]>()) {
        let parsed: Vec<_> = PARSERS.iter().zip(bodies(&texts)).map(|(parse, body)| parse(&body).unwrap()).collect();
        prop_assert_eq!(&parsed[0], &parsed[1]);
        prop_assert_eq!(&parsed[0], &parsed[2]);
    }

    #[test]
    fn the_tools_of_codex_become_functions(patch in any::<String>()) {
        let (_, prompt) = parse::<ResponsesReply>(&codex_body(&patch)).unwrap();
        let names: Vec<_> = prompt.tools.iter().map(|tool| &tool.name).collect();
        prop_assert_eq!(names, ["files__read", "patch", "found"]);
        let crate::coder::model::Message::Assistant(answer) = &prompt.messages[1] else { panic!() };
        let calls: Vec<_> = answer.calls().map(|call| call.arguments.parse::<Value>().unwrap()).collect();
        prop_assert_eq!(calls, [json!({ "input": patch }), json!({ "query": "q" })]);
    }

    #[test]
    fn a_wrong_value_anywhere_is_taken_or_named(place in any::<prop::sample::Index>(), which in 0..6_usize) {
        let wrong = [json!(null), json!(-1), json!("é"), json!([]), json!([[]]), json!({})];
        let codex = (&PARSERS[1], codex_body(""));
        for (parse, mut body) in PARSERS.iter().zip(bodies(&Default::default())).chain([codex]) {
            let pointer = place.get(&pointers(&body, "")).clone();
            *body.pointer_mut(&pointer).unwrap() = wrong[which].clone();
            if let Err(error) = parse(&body) {
                prop_assert!(error.status == 400 && error.param.is_some(), "{error:?}");
            }
        }
    }
}
