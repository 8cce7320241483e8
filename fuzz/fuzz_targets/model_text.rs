//! A model's answer as plain text: the tool calls in it, and its word for silence.

#![no_main]

use fusion_hermes::coder::model::Event;
use fusion_hermes::coder::model::text::Scanner;
use fusion_hermes::shim::{SENTINEL, Silence};
use fuzz::{Input, Result, text};
use serde_json::Value;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "<tool_call nonce=\"n\">", "<tool_call", "</tool_call>", "{\"name\":\"run\"", ",\"arguments\":",
    "{", "}", "[", ",", "\"", "\\", "```json", "```", "Hi", SENTINEL,
];

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let (answer, repair) = (text(input, WORDS)?, input.arbitrary()?);
    let characters: Vec<char> = answer.chars().collect();
    let pieces: Vec<String> =
        characters.chunks(input.int_in_range(1..=20)?).map(String::from_iter).collect();
    assert_eq!(
        scan(&pieces, repair),
        scan(std::slice::from_ref(&answer), repair),
        "pieces make no difference"
    );

    let mut silence = Silence::new(SENTINEL);
    let mut passed: String = pieces.into_iter().filter_map(|piece| silence.feed(piece)).collect();
    passed.extend(silence.release());
    assert_eq!(passed, if answer.trim() == SENTINEL { "" } else { &answer });
    Ok(())
}

/// The text, and the arguments of each call.
fn scan(pieces: &[String], repair: bool) -> (String, Vec<Value>) {
    let mut scanner = Scanner::new("n", ["run".into()], repair);
    let mut events: Vec<_> = pieces.iter().flat_map(|piece| scanner.feed(piece)).collect();
    events.extend(scanner.finish());
    let (mut text, mut calls) = (String::new(), Vec::new());
    for event in events {
        match event {
            Event::Text(piece) => text.push_str(&piece),
            Event::Call(call) if call.name == "run" => calls.push(call.arguments.parse().unwrap()),
            other => panic!("{other:?}"),
        }
    }
    (text, calls)
}
