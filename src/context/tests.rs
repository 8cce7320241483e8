use axum::http::HeaderValue;
use proptest::prelude::*;
use serde_json::json;

use super::contract::{self, GitStatus, Warning, encode, fit};
use super::*;

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    let pair = |&(name, value): &(_, &str)| {
        (HeaderName::from_static(name), HeaderValue::from_str(value).unwrap())
    };
    pairs.iter().map(pair).collect()
}

fn decoded(headers: &HeaderMap) -> (Context, Vec<Warning>) {
    Context::decode(|name| Some(headers.get(name)?.as_bytes()))
}

fn git_status(text: &str) -> GitStatus {
    GitStatus {
        branch: text.into(),
        main_branch: text.into(),
        user: Some(text.into()),
        status: text.into(),
        status_truncated: false,
        recent_commits: text.into(),
    }
}

#[test]
fn the_context_follows_the_system_text_of_each_dialect_once() {
    use Dialect::{Anthropic, ChatCompletions, Responses};

    let sent = headers(&[(contract::CONTEXT_MANAGEMENT, "true"), ("x-hermes-new", "1")]);
    let text = render(&sent, "").unwrap();
    let both = format!("Be brief.\n\n{text}");
    let user = json!({ "role": "user", "content": "hi" });
    let system = |content: Value| json!({ "role": "system", "content": content });
    let part = |kind, text: &str| json!({ "type": kind, "text": text });
    let cases = [
        (ChatCompletions, "messages", json!([user]), json!([system(json!(text)), user])),
        (
            ChatCompletions,
            "messages",
            json!([system(json!("A")), system(json!("Be brief.")), user, system(json!("Z"))]),
            json!([system(json!("A")), system(json!(both)), user, system(json!("Z"))]),
        ),
        (ChatCompletions, "messages", json!([{ "role": "system" }]), json!([system(json!(text))])),
        (ChatCompletions, "messages", json!("wrong"), json!("wrong")),
        (Responses, "instructions", json!("Be brief."), json!(both)),
        (
            Responses,
            "input",
            json!([system(json!([part("input_text", "A")])), user]),
            json!([system(json!([part("input_text", "A"), part("input_text", &text)])), user]),
        ),
        (Anthropic, "system", Value::Null, json!(text)),
        (
            Anthropic,
            "system",
            json!([part("text", "A")]),
            json!([part("text", "A"), part("text", &text)]),
        ),
    ];
    for (dialect, key, before, after) in cases {
        let mut body = json!({ key: before });
        for _ in 0..2 {
            let mut sent = sent.clone();
            inject(&mut sent, &mut body, dialect);
            assert_eq!((&body, sent.len()), (&json!({ key: after }), 0));
        }
    }
}

#[test]
fn a_malformed_header_drops_only_its_own_block() {
    let too_long = format!(r#"{{"path":"{}"}}"#, "x".repeat(40_000));
    for bad in ["", "{", "null", r#"["/tmp"]"#, r#"{"path":1}"#, &too_long] {
        let sent = [(contract::SCRATCHPAD, bad), (contract::CONTEXT_MANAGEMENT, "True")];
        let (context, warnings) = decoded(&headers(&sent));
        assert_eq!(context, Context { is_managed: true, ..Context::default() });
        assert!(
            matches!(&warnings[..], [one] if one.to_string().starts_with(contract::SCRATCHPAD))
        );
    }
}

#[test]
fn an_unknown_version_is_read_as_the_first() {
    let sent = headers(&[(contract::VERSION, "7"), (contract::CONTEXT_MANAGEMENT, "true")]);
    let context = Context { is_managed: true, ..Context::default() };
    assert_eq!(decoded(&sent), (context, vec![Warning::UnknownVersion]));
}

#[test]
fn half_an_emoji_costs_one_character() {
    let sent = headers(&[(contract::SCRATCHPAD, r#"{"path":"\\ud83d \ud83d\ude00 \ud83d"}"#)]);
    assert_eq!(decoded(&sent).0.scratchpad.unwrap().path, "\\ud83d 😀 \u{fffd}");
}

const HOSTILE: &str = "(</git_status>|\n|\r|\u{2028}|\u{85}|\"|\\\\|\u{7f}|\\PC){0,30}";

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_text_crosses_a_header_unchanged(text in HOSTILE) {
        let encoded = encode(&git_status(&text));
        prop_assert!(encoded.is_ascii());
        let (context, _) = decoded(&headers(&[(contract::GIT_STATUS, &encoded)]));
        prop_assert_eq!(context.git, Some(git_status(&text)));
    }

    #[test]
    fn a_value_adds_no_tag_and_no_line_of_its_own(text in HOSTILE) {
        let own_words = |text: &str| {
            let git = encode(&git_status(&format!("a{text}")));
            let environment = encode(&json!({ "cwd": text, format!("a{text}-"): [text] }));
            let sent = [(contract::GIT_STATUS, &*git), (contract::ENVIRONMENT, &*environment)];
            let rendered = render(&headers(&sent), &format!("a{text}")).unwrap();
            let mut lines: Vec<_> = rendered
                .split(['\n', '\r', '\u{85}', '\u{2028}'])
                .map(|line| line.split('"').next().unwrap().to_owned())
                .collect();
            lines.dedup();
            (lines, rendered.matches('<').count())
        };
        prop_assert_eq!(own_words(&text), own_words(""));
    }

    #[test]
    fn any_bytes_are_either_read_or_warned_of(bytes in "[{}\":,\\\\a-z0-9\\PC]{0,40}") {
        let lookup = |name: &str| (name == contract::GIT_STATUS).then_some(bytes.as_bytes());
        let (context, warnings) = Context::decode(lookup);
        prop_assert_eq!(context.git.is_some(), warnings.is_empty());
    }

    #[test]
    fn what_fits_is_within_its_room(text in HOSTILE, room in 0..60_usize) {
        prop_assert!(encode(&fit(&text, room)).len() <= room + 2);
    }
}
