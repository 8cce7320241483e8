use std::sync::Mutex;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::events::{Completion, Notice, Payload, Totals};
use super::reader::{Reader, Receipt};
use crate::hermes::{Event, ToolCall, ToolResult, Usage};

const HOST: &str = "mcp__editor_fusion_0123abcd__";

/// Reads events, each a type and a payload, as they come over the wire.
fn read(before: Totals, events: &[(&str, Value)]) -> (Reader, Vec<Event>) {
    let heard = Mutex::new(Vec::new());
    let emit = |event| heard.lock().unwrap().push(event);
    let mut reader = Reader::new(before, Some(HOST.into()));
    for (kind, payload) in events {
        let params = json!({ "type": kind, "session_id": "s", "payload": payload });
        if let Some(notice) = Notice::parse(&params.to_string()) {
            reader.read(notice.payload, &emit).unwrap();
        }
    }
    reader.close_calls(&emit);
    (reader, heard.into_inner().unwrap())
}

fn verdict(streamed: &str, completion: Value, outcome: &str, result: &Value) -> String {
    let (reader, _) = read(Totals::default(), &[("message.delta", json!({ "text": streamed }))]);
    let status = if outcome == "unknown" { outcome } else { "terminal" };
    let receipt =
        json!({ "admission_id": "a", "status": status, "outcome": outcome, "result": result });
    let completion = Completion::deserialize(completion).unwrap();
    match reader.judge(&completion, &Receipt::deserialize(receipt).unwrap()) {
        Ok(reply) if reply.limit_reached => format!("LIMIT {}", reply.text),
        Ok(reply) => reply.text,
        Err(error) => format!("{} {error}", error.code()),
    }
}

#[test]
fn the_list_of_failed_edits_is_no_part_of_the_reply_in_any_language() {
    let listed = "Fertig.\n\nNicht geändert:\n  • a.txt";
    let cases = [(true, "Fertig.", "Fertig."), (false, "Fertig.", listed), (true, listed, listed)];
    for (is_error, streamed, expected) in cases {
        let call = json!({ "tool_call_id": "1", "tool_name": "patch", "result": "", "is_error": is_error });
        let text = json!({ "text": streamed });
        let events =
            [("tool.start", call.clone()), ("tool.complete", call), ("message.delta", text)];
        let receipt = json!({
            "admission_id": "a", "status": "terminal", "outcome": "completed",
            "result": { "final_response": listed },
        });
        let (reader, _) = read(Totals::default(), &events);
        let reply = reader.judge(&Completion::default(), &Receipt::deserialize(receipt).unwrap());
        assert_eq!(reply.unwrap().text, expected);
    }
}

#[test]
fn the_reply_is_the_most_exact_text_that_there_is() {
    let cases = [
        ("draft", Some("Rewritten."), "Rewritten.", true, "Rewritten."),
        ("HalHalf and whole.", None, "Half and whole.", true, "Half and whole."),
        ("\n\nUse sk-abcdefgh.", None, "Use sk-a...gh.", true, "Use sk-abcdefgh."),
        ("", None, "Wait...", true, "Wait..."),
        ("(empty) is a word", None, "(empty) is a word", true, "(empty) is a word"),
        ("", Some("So far."), "So far.", false, "LIMIT So far."),
        ("", Some("(empty)"), "(empty)", true, "NO_REPLY (empty)"),
        ("", None, "", true, "NO_REPLY Hermes ended without a reply"),
    ];
    for (streamed, text, stored, completed, expected) in cases {
        let result = json!({ "final_response": stored, "completed": completed });
        assert_eq!(verdict(streamed, json!({ "text": text }), "completed", &result), expected);
    }
}

#[test]
fn each_other_end_of_a_turn_has_its_code() {
    let said = "Wait.\n\nProvider said: HTTP 429: Slow";
    let cases = [
        ("failed", Some("rate_limit"), said, None, "PROVIDER_ERROR HTTP 429: Slow"),
        ("failed", Some("a_new_reason"), "Advice.", Some("Gone"), "PROVIDER_ERROR Gone"),
        ("failed", Some("empty_response"), "Nothing came.", None, "NO_REPLY Nothing came."),
        ("failed", Some("loop_error"), "", Some("KeyError"), "EXITED KeyError"),
        ("failed", None, "", Some("No LLM provider configured."), "NOT_CONFIGURED"),
        ("interrupted", None, "Half", None, "PROTOCOL"),
        ("unknown", None, "", None, "PROTOCOL"),
        ("a_new_outcome", None, "Hi", None, "PROTOCOL"),
    ];
    for (outcome, reason, text, error, expected) in cases {
        let completion = json!({ "text": text, "failure_reason": reason });
        let verdict = verdict("", completion, outcome, &json!({ "error": error }));
        assert!(verdict.starts_with(expected), "{verdict}");
    }
}

#[test]
fn a_call_is_told_under_its_real_name_unless_it_is_the_hosts() {
    let wrapped = |name: &str| json!({ "calls": [{ "name": name, "arguments": { "a": 1 } }] });
    let start =
        |id, args| ("tool.start", json!({ "tool_id": id, "name": "tool_call", "args": args }));
    let end =
        |id| ("tool.complete", json!({ "tool_call_id": id, "result": "no", "is_error": true }));
    let events = [
        start("1", wrapped(&format!("{HOST}fn_a"))),
        start("2", wrapped("mail")),
        end("1"),
        end("2"),
    ];
    let expected = [
        Event::ToolStart(ToolCall { name: "mail".into(), args: json!({ "a": 1 }) }),
        Event::ToolEnd(ToolResult { name: "mail".into(), is_error: true, text: "no".into() }),
    ];
    assert_eq!(read(Totals::default(), &events).1, expected);
}

#[test]
fn an_end_that_cannot_be_read_is_still_an_end() {
    let notice =
        Notice::parse(r#"{"type":"message.complete","session_id":"s","payload":{"text":7}}"#);
    assert_eq!(notice.unwrap().payload, Payload::Complete(Completion::default()));
}

fn any_event() -> impl Strategy<Value = (&'static str, Value)> {
    let kinds = "message.delta message.interim reasoning.delta thinking.delta tool.start \
        tool.complete session.usage approval.request message.complete session.replay_gap";
    let keys = "text already_streamed tool_id tool_call_id name args result usage input_tokens";
    let pick = |words: &'static str| prop::sample::select(words.split(' ').collect::<Vec<_>>());
    let value = prop::sample::select(vec![
        json!(null),
        json!(true),
        json!(u64::MAX),
        json!("a"),
        json!("tool_call"),
        json!({ "calls": 2, "input": 9 }),
    ]);
    let fields = prop::collection::btree_map(pick(keys), value, 0..4);
    (pick(kinds), fields.prop_map(|fields| json!(fields)))
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn whatever_comes_each_call_ends_once_after_its_start(
        events in prop::collection::vec(any_event(), 0..24),
    ) {
        let mut open = 0;
        for event in read(Totals::default(), &events).1 {
            open += i32::from(matches!(event, Event::ToolStart(_)));
            open -= i32::from(matches!(event, Event::ToolEnd(_)));
            prop_assert!(open >= 0);
        }
        prop_assert_eq!(open, 0);
    }

    #[test]
    fn text_is_passed_on_whole_and_the_reply_is_its_last_part(
        before in prop::collection::vec(".{0,4}", 0..4),
        after in prop::collection::vec("[a-z日]{1,4}", 1..4),
    ) {
        let delta = |text: Option<&String>| ("message.delta", json!({ "text": text }));
        let pieces = before.iter().map(Some).chain([None]).chain(after.iter().map(Some));
        let (reader, heard) = read(Totals::default(), &pieces.map(delta).collect::<Vec<_>>());
        let texts = before.iter().chain(&after).cloned().map(Event::Text);
        prop_assert_eq!(heard, texts.collect::<Vec<_>>());
        let receipt = json!({ "admission_id": "a", "status": "terminal", "outcome": "completed" });
        let reply = reader.judge(&Completion::default(), &Receipt::deserialize(receipt).unwrap());
        prop_assert_eq!(reply.unwrap().text, after.concat());
    }

    #[test]
    fn usage_adds_up_although_totals_repeat_or_the_agent_is_new(
        calls_before in 0..3_u64,
        is_new_agent: bool,
        has_counters: bool,
        calls in prop::collection::vec((1..50_u64, 1..50_u64, 0..50_u64), 1..6),
    ) {
        let each = |count| Usage { input: count, output: count, cache_read: count, cache_write: 0 };
        let before = Totals { calls: calls_before, usage: each(100 * calls_before) };
        let start = if is_new_agent { Totals::default() } else { before };
        let (mut totals, mut events) = (start, Vec::new());
        for (input, output, cache_read) in calls {
            totals.calls += 1;
            totals.usage = totals.usage + Usage { input, output, cache_read, cache_write: 0 };
            let Usage { input, output, cache_read, .. } = totals.usage;
            let prompt = input + cache_read;
            let meter = json!({ "calls": totals.calls, "input": input, "output": output, "prompt": prompt });
            let mut payload = json!({ "usage": meter });
            if has_counters {
                payload["cache_read_tokens"] = cache_read.into();
            }
            events.extend([("session.usage", payload.clone()), ("session.usage", payload)]);
        }
        let used = read(before, &events).1.into_iter().fold(Usage::default(), |sum, event| {
            if let Event::Usage(used) = event { sum + used } else { sum }
        });
        prop_assert_eq!(used, totals.usage - start.usage);
    }
}
