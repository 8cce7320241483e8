//! The suites under `__test__/worker` check the workers' readers against the real programs. Here is what
//! those programs cannot be made to print.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::Coder;
use super::task::{Command, Transcript, Verdict};

fn coder(name: &str) -> Coder {
    Coder::named(name).unwrap()
}

fn transcript(coder: Coder, events: &[Value]) -> Transcript {
    let mut transcript = Transcript::default();
    for event in events {
        coder.worker().read(&event.to_string(), &mut transcript);
    }
    transcript
}

#[test]
fn an_older_claude_tells_its_cost_as_the_total() {
    let result = json!({ "type": "result", "subtype": "success", "total_cost_usd": 0.25 });
    let read = transcript(coder("claude"), &[result]);
    assert_eq!((read.cost_usd, read.verdict), (Some(0.25), Some(Verdict::Done)));
}

#[test]
fn a_step_that_ends_after_an_error_does_not_hide_it() {
    let error = json!({ "type": "error", "sessionID": "a", "error": { "message": "No." } });
    let step = json!({ "type": "step_finish", "sessionID": "b", "part": { "reason": "stop" } });
    let read = transcript(coder("opencode"), &[error, step]);
    assert_eq!(read.verdict, Some(Verdict::Failed("No.".into())));
    assert_eq!(read.session.as_deref(), Some("a"));
}

#[test]
fn a_command_is_plain_words() {
    assert_eq!(" cargo test ".parse::<Command>().unwrap(), "cargo test".parse().unwrap());
    for bad in ["", " ", "*", "a), Bash(b", "a; b", "a\nb", "{file:a}"] {
        assert!(bad.parse::<Command>().is_err(), "{bad}");
    }
}

/// JSON of any shape, made of the words that the readers look for.
fn event() -> impl Strategy<Value = Value> {
    let keys = "type|subtype|item|part|state|message|content|text|result|usage|tokens|input|\
        input_tokens|num_turns|error|session_id|sessionID|thread_id|command";
    let kinds = "result|assistant|text|tool_use|step_finish|error|item\\.(started|completed)|\
        turn\\.(completed|failed)|thread\\.started|agent_message|success|error_max_turns";
    let leaf = prop_oneof![
        kinds.prop_map(Value::from),
        "[\n é]{0,200}".prop_map(Value::from),
        Just(json!(u64::MAX)),
        Just(Value::Null),
    ];
    let value = leaf.prop_recursive(3, 20, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((keys, inner), 0..5).prop_map(Value::from_iter),
        ]
    });
    (kinds, prop::collection::vec((keys, value), 0..5)).prop_map(|(kind, fields)| {
        fields.into_iter().chain([("type".into(), kind.into())]).collect()
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn events_of_any_shape_leave_a_short_line_of_activity(
        events in prop::collection::vec(event(), 0..4),
    ) {
        for coder in Coder::ALL {
            let activity = transcript(coder, &events).activity.unwrap_or_default();
            prop_assert!(activity.chars().count() <= 160 && !activity.contains('\n'));
        }
    }

    #[test]
    fn an_answer_is_kept_exactly_whatever_is_logged_around_it(text in "a(?s:.)*", log in "[^{]*") {
        let events = [
            json!({ "type": "result", "subtype": "success", "result": text }),
            json!({ "type": "item.completed", "item": { "type": "agent_message", "text": text } }),
            json!({ "type": "text", "part": { "text": text } }),
        ];
        for (coder, event) in Coder::ALL.into_iter().zip(events) {
            let mut read = transcript(coder, &[event]);
            coder.worker().read(&log, &mut read);
            prop_assert_eq!(&read.answer, &text);
        }
    }
}
