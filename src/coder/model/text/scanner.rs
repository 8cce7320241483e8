//! Tells tool calls from text while an answer streams in.

use std::collections::HashSet;
use std::mem;

use serde_json::Value;

use super::repair::{Strings, repair};
use crate::coder::model::prompt::Call;
use crate::coder::model::sink::Event;

const CLOSER: &str = "</tool_call>";

/// A block is a call only with this request's nonce, an advertised tool and valid JSON. Any other
/// stays text. Line breaks before the text and white space after it are dropped.
pub struct Scanner {
    opener: String,
    tools: HashSet<String>,
    repair: bool,
    /// Input that may yet turn out to be a part of a block.
    pending: String,
    /// How far `pending` has been searched for the end of an open block.
    block: Option<(usize, Strings)>,
    /// White space that is passed on once text follows it.
    space: String,
    has_spoken: bool,
}

impl Scanner {
    pub fn new(nonce: &str, tools: impl IntoIterator<Item = String>, repair: bool) -> Self {
        let (opener, tools) =
            (format!("<tool_call nonce=\"{nonce}\">"), tools.into_iter().collect());
        let (pending, space) = Default::default();
        Self { opener, tools, repair, pending, block: None, space, has_spoken: false }
    }

    pub fn feed(&mut self, piece: &str) -> Vec<Event> {
        let mut input = mem::take(&mut self.pending);
        input.push_str(piece);
        let (mut rest, mut events) = (input.as_str(), Vec::new());
        loop {
            if let Some((searched, strings)) = &mut self.block {
                let Some(end) = find_closer(rest, searched, strings) else { break };
                self.block = None;
                events.extend(self.close(&rest[..end]));
                rest = &rest[end + CLOSER.len()..];
            } else if let Some((text, body)) = rest.split_once(&self.opener) {
                events.extend(self.text(text));
                (self.block, rest) = (Some(Default::default()), body);
            } else {
                let begun =
                    (1..self.opener.len()).rev().find(|n| rest.ends_with(&self.opener[..*n]));
                let (text, begun) = rest.split_at(rest.len() - begun.unwrap_or(0));
                events.extend(self.text(text));
                rest = begun;
                break;
            }
        }
        let consumed = input.len() - rest.len();
        input.drain(..consumed);
        self.pending = input;
        events
    }

    /// What was held back.
    pub fn finish(mut self) -> Vec<Event> {
        let rest = mem::take(&mut self.pending);
        // A block without its end may have been cut short, so it is never mended into a call.
        let opener = if self.block.is_some() { self.opener.clone() } else { String::new() };
        self.text(&(opener + &rest)).into_iter().collect()
    }

    fn close(&mut self, body: &str) -> Option<Event> {
        let mended = || self.repair.then(|| self.call(&repair(body))).flatten();
        if let Some(call) = self.call(body).or_else(mended) {
            return Some(Event::Call(call));
        }
        tracing::warn!("a tool call was malformed or named no advertised tool, and stays text");
        self.text(&format!("{}{body}{CLOSER}", self.opener))
    }

    fn call(&self, body: &str) -> Option<Call> {
        let json: Value = serde_json::from_str(body).ok()?;
        // Models also write the call as OpenAI's API would deliver it.
        let function = json.get("function").unwrap_or(&json);
        let name = function["name"].as_str().filter(|name| self.tools.contains(*name))?;
        let arguments = match &function["arguments"] {
            Value::Null => Value::Object(serde_json::Map::new()),
            Value::String(encoded) => serde_json::from_str(encoded).ok()?,
            arguments => arguments.clone(),
        };
        let id = format!("call_{}", uuid::Uuid::new_v4().simple());
        arguments.is_object().then(|| Call {
            id,
            name: name.into(),
            arguments: arguments.to_string(),
        })
    }

    fn text(&mut self, text: &str) -> Option<Event> {
        let (words, trailing) = text.split_at(text.trim_end().len());
        if words.is_empty() {
            self.space.push_str(trailing);
            return None;
        }
        let text = mem::replace(&mut self.space, trailing.into()) + words;
        let is_first = !mem::replace(&mut self.has_spoken, true);
        Some(Event::Text(if is_first {
            text.trim_start_matches(['\r', '\n']).into()
        } else {
            text
        }))
    }
}

/// The place of the first closing tag outside a JSON string. The search resumes at `searched`.
fn find_closer(body: &str, searched: &mut usize, strings: &mut Strings) -> Option<usize> {
    for character in body[*searched..].chars() {
        let rest = &body[*searched..];
        if !strings.inside() && rest.starts_with(CLOSER) {
            return Some(*searched);
        }
        if !strings.inside() && CLOSER.starts_with(rest) {
            break;
        }
        strings.step(character);
        *searched += character.len_utf8();
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// The text and the calls' arguments, read in pieces of `size` characters.
    fn scan(answer: &str, size: usize, repair: bool) -> (String, Vec<String>) {
        let mut scanner = Scanner::new("N", ["run".to_owned()], repair);
        let characters: Vec<_> = answer.chars().collect();
        let pieces = characters.chunks(size).map(String::from_iter);
        let mut events: Vec<_> = pieces.flat_map(|piece| scanner.feed(&piece)).collect();
        events.extend(scanner.finish());
        let (mut text, mut calls) = (String::new(), Vec::new());
        for event in events {
            match event {
                Event::Text(piece) => text += &piece,
                Event::Call(call) => calls.push(call.arguments),
                other => panic!("{other:?}"),
            }
        }
        (text, calls)
    }

    #[test]
    fn a_block_that_is_no_call_stays_text() {
        for answer in [
            r#"<tool_call>{"name":"run"}</tool_call>"#,
            r#"<tool_call nonce="old">{"name":"run"}</tool_call>"#,
            r#"<tool_call nonce="N">{"name":"other"}</tool_call>"#,
            r#"<tool_call nonce="N">{"name":"run",}</tool_call>"#,
            r#"<tool_call nonce="N">{"name":"run","arguments":[]}</tool_call>"#,
            r#"<tool_call nonce="N">{"name":"run"}"#,
            "<tool_call non",
        ] {
            assert_eq!(scan(answer, 3, false), (answer.into(), vec![]));
        }
    }

    #[test]
    fn the_first_line_keeps_its_indentation_in_pieces_of_any_size() {
        for size in 1..8 {
            assert_eq!(scan("\n    x\n", size, false), ("    x".into(), vec![]));
        }
    }

    #[test]
    fn json_is_mended_only_on_request() {
        let answer = r#"<tool_call nonce="N">{"name":"run","arguments":{"a":1,}</tool_call>"#;
        assert_eq!(scan(answer, 5, true), (String::new(), vec![r#"{"a":1}"#.into()]));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn calls_survive_any_argument_and_chunking(
            value in r#"(</tool_call>|<tool_call nonce="N">|"|\\|.){0,12}"#,
            size in 1..60_usize,
        ) {
            let arguments = json!({ "value": value });
            let call = json!({ "name": "run", "arguments": arguments });
            let block = format!("<tool_call nonce=\"N\">\n{call}\n</tool_call>");
            let scanned = scan(&format!("é <\n{block}\n{block}\n"), size, false);
            prop_assert_eq!(scanned, ("é <".into(), vec![arguments.to_string(); 2]));
        }

        #[test]
        fn text_without_a_call_is_kept(
            answer in r#"x(</tool_call>|<tool_call nonce="N">|<tool|"|\\|\n|.){0,12}"#,
            size in 1..60_usize,
        ) {
            prop_assert_eq!(scan(&answer, size, true), (answer.trim_end().into(), vec![]));
        }
    }
}
