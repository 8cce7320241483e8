//! The lines of `hermes chat --format stream-json`. It does no I/O.

use serde::Deserialize;
use serde_json::Value;

use crate::hermes::profile::store::Record;
use crate::hermes::{Cause, Error, Event, Reply, ToolCall, ToolResult, Usage};
use crate::process::Exit;

/// The `error` of a Hermes that did not get as far as a turn.
const FAILED_START: &str = "credentials or agent init failed";

#[derive(Debug, PartialEq)]
pub enum Line {
    Event(Event),
    End(Summary),
    /// No JSON: Hermes prints some of its complaints between the events.
    Notice,
    Other,
}

/// The last line of a turn.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub session_id: String,
    exit_code: i32,
    text: String,
    error: Option<String>,
    tokens: Tokens,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Wire {
    Text {
        text: String,
    },
    ToolUse {
        name: String,
        #[serde(default)]
        input: Value,
    },
    ToolResult {
        name: String,
        #[serde(default)]
        output: String,
        #[serde(default)]
        is_error: bool,
    },
    Result(Summary),
    #[serde(other)]
    Other,
}

impl Line {
    pub fn parse(line: &str) -> Self {
        // A notice without a line end runs into the next event.
        let json = line.find(r#"{"type":"#).map_or(line, |start| &line[start..]);
        match serde_json::from_str(json) {
            Ok(Wire::Text { text }) => Self::Event(Event::Text(text)),
            Ok(Wire::ToolUse { name, input }) => {
                Self::Event(Event::ToolStart(ToolCall { name, args: input }))
            }
            Ok(Wire::ToolResult { name, output, is_error }) => {
                let mut result = ToolResult::of_hermes(name, output);
                result.is_error |= is_error;
                Self::Event(Event::ToolEnd(result))
            }
            Ok(Wire::Result(summary)) => Self::End(summary),
            Ok(Wire::Other) => Self::Other,
            Err(_) => Self::Notice,
        }
    }
}

impl Summary {
    pub fn is_failed_start(&self) -> bool {
        self.error.as_deref() == Some(FAILED_START)
    }

    pub fn usage(&self) -> Usage {
        let Tokens { input, output, cache_read, cache_write } = self.tokens;
        Usage { input, output, cache_read, cache_write }
    }

    /// The reply, or why there is none. At the turn limit the exit code is 1, with no error.
    pub fn verdict(&self, record: Option<&Record>) -> Result<Reply, Error> {
        let (text, exit) = (self.text.trim(), Exit::Code(self.exit_code));
        let stored = record.filter(|record| record.is_stored);
        let has_text = !text.is_empty() && self.error.is_none();
        // Hermes prints some failures in the place of the reply. It does not store those.
        let is_models =
            Cause::of_text(text).is_none() || stored.is_some_and(|record| !record.reply.is_empty());
        let limit_reached = self.exit_code == 1 && stored.is_none_or(|record| record.limit_reached);
        if has_text && is_models && (exit.success() || limit_reached) {
            return Ok(Reply { text: text.into(), limit_reached });
        }
        Err(Error::of_failed_turn(text, self.error.as_deref(), Some(exit)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_line_gives_the_reply_or_the_cause() {
        let advice = "Wait a minute.\n\nProvider said: HTTP 429: Slow down";
        let cases = [
            (json!({ "exit_code": 0, "text": "Hi\n" }), "Hi"),
            (json!({ "exit_code": 1, "text": "Half done." }), "Half done. (limit)"),
            (json!({ "exit_code": 1, "text": "" }), "NO_REPLY"),
            (json!({ "exit_code": 0, "text": "(empty)" }), "NO_REPLY"),
            (json!({ "exit_code": 1, "text": advice, "error": "HTTP 429" }), "PROVIDER_ERROR"),
            (json!({ "exit_code": 1, "text": "Cut off.", "error": "Truncated" }), "NO_REPLY"),
        ];
        for (mut line, expected) in cases {
            line["type"] = "result".into();
            let Line::End(summary) = Line::parse(&line.to_string()) else { panic!("{line}") };
            let verdict = match summary.verdict(None) {
                Ok(Reply { text, limit_reached: true }) => format!("{text} (limit)"),
                Ok(Reply { text, .. }) => text,
                Err(error) => error.code().into(),
            };
            assert_eq!(verdict, expected);
        }
    }

    #[test]
    fn an_unknown_event_is_passed_over_and_prose_is_a_notice() {
        assert_eq!(Line::parse(r#"{"type": "system", "subtype": "init"}"#), Line::Other);
        assert_eq!(Line::parse("Error: Unknown skill(s): x\n"), Line::Notice);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_arrives_whole_after_any_notice(notice in "[a-z ⚠]{0,9}", text in ".*") {
            let line = format!("{notice}{}\r\n", json!({ "type": "text", "text": text }));
            prop_assert_eq!(Line::parse(&line), Line::Event(Event::Text(text)));
        }
    }
}
