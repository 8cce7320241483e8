use proptest::prelude::*;

use super::verdict::{Evidence, judge};
use crate::hermes::output::parse;
use crate::hermes::profile::store::Record;
use crate::hermes::{Error, Reply};
use crate::process::Exit;

const ID: &str = "\nsession_id: 20260101_120000_abc123\n";
/// What Hermes may print before a reply.
const CHROME: &[&str] = &[
    "  ⚠ tirith security scanner enabled but not available — patterns only\r\n",
    "\r\n┌─ Reasoning ───┐\r\nLet me see.\r\n+ maybe\r\n",
    "  ┊ review diff\r\na/x → b/x\r\n@@ -1 +1 @@\r\n-a\r\n+b\r\n",
    "↻ Resumed session 1 \"A long \r\ntitle\" (1 user message, 2 total messages)\r\n",
    "  ⟳ compacting context…\r\n",
    "\r\n  ⏱ Timeout — denying command\r\n",
    "\n  approval.dangerous_header\n      rm -r x\n\napproval.prompt_longapproval.denied\n\n",
    "↪ restored workspace dir: /x\n",
    "\x1b[33mWarning: Unknown toolsets: x\x1b[0m\n",
];

fn chrome() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(CHROME), 0..4).prop_map(|parts| parts.concat())
}

fn verdict(code: i32, stdout: &str, stderr: &str, stored: Option<&[&str]>) -> Result<Reply, Error> {
    let record = stored.map(|pieces| Record {
        reply: pieces.iter().map(|piece| (*piece).into()).collect(),
        is_stored: true,
        ..Record::default()
    });
    let record = record.as_ref();
    judge(&Evidence { exit: Exit::Code(code), stdout, stderr, record })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn the_output_alone_gives_a_reply_whose_later_lines_look_like_anything(
        chrome in chrome(),
        reply in "[A-P日]{1,5}(\n(\t|  ┊ |Query: |╭─╮|session_id: x|\\+|)[a-z]{0,4}){0,5}z",
    ) {
        let parsed = parse(&format!("{chrome}{reply}\n"), ID).unwrap();
        prop_assert_eq!(parsed.body, reply);
        prop_assert_eq!(parsed.session_id, "20260101_120000_abc123");
    }

    #[test]
    fn with_the_store_any_reply_is_exact(
        chrome in chrome(),
        reply in "((┊ |Query: |HTTP 429: |\x1b\\[1m|\\(empty\\)|a)\t?(\r\n|\n|)){1,6}z",
    ) {
        let judged = verdict(0, &format!("{chrome}{reply}\n"), ID, Some(&[&reply])).unwrap();
        prop_assert_eq!(judged, Reply { text: reply, limit_reached: false });
    }

    #[test]
    fn no_output_causes_a_panic(stdout in "(\\PC|[\r\n\x1b┊╭─╯]|session_id: a){0,40}", code in 0..4) {
        let _ = parse(&stdout, "");
        let _ = verdict(code, &stdout, &stdout, Some(&["a\r\nb", "c"]));
    }
}

#[test]
fn a_reply_that_the_store_has_masked_or_split_comes_from_stdout() {
    let stdout = "\r\n┌─ Reasoning ─┐\r\nhm\r\nkey sk-1234567890\r\nwas cut here\n";
    for stored in [&["key sk-***\r\nwas cut here"][..], &["key sk-1234567890\r\nwas", "cut here"]] {
        let reply = verdict(0, stdout, ID, Some(stored)).unwrap();
        assert_eq!(reply.text, "key sk-1234567890\r\nwas cut here");
    }
}

#[test]
fn where_every_line_ends_in_crlf_the_reply_is_still_found() {
    let stdout = "  ┊ review diff\r\na/x → b/x\r\n+b\r\nDone:\r\n+b\r\n";
    assert_eq!(parse(stdout, ID).unwrap().body, "Done:\n+b");
    assert_eq!(verdict(0, stdout, ID, Some(&["Done:\n+b"])).unwrap().text, "Done:\n+b");
}

#[test]
fn an_id_on_stdout_ends_the_reply_and_its_box_goes() {
    let stdout =
        "Query: hi\n╭─ Hermes ─╮\nsession_id: fake\n  ┊ a tool\nHi\n╰─╯\nsession_id: real\n";
    let parsed = parse(stdout, "").unwrap();
    assert_eq!((&*parsed.body, &*parsed.session_id), ("session_id: fake\nHi", "real"));
    assert_eq!(parse("Use a session ID from a run\nsession_id: two words\n", ""), None);
}

#[test]
fn a_failure_gives_its_cause_and_never_the_transcript() {
    let crash = "Traceback (most recent call last):\n  File \"x\"\nKeyError: 1\n";
    let cases = [
        (
            1,
            "HTTP 401: Bad key\n",
            ID,
            "PROVIDER_ERROR",
            "process exited with code 1. HTTP 401: Bad key",
        ),
        (0, "HTTP 400: No such model\n", ID, "PROVIDER_ERROR", "HTTP 400: No such model"),
        (0, "(empty)\n", ID, "NO_REPLY", "(empty)"),
        (0, "", ID, "NO_REPLY", "Hermes ended without a reply"),
        (1, "About that rate limit\n", crash, "EXITED", "process exited with code 1. KeyError: 1"),
        (
            1,
            "Session not found: x\r\n",
            "",
            "SESSION_LOST",
            "process exited with code 1. Session not found: x",
        ),
    ];
    for (exit, stdout, stderr, code, message) in cases {
        let error = verdict(exit, stdout, stderr, None).unwrap_err();
        assert_eq!((error.code(), &*error.to_string()), (code, message));
    }
}

#[test]
fn the_turn_limit_gives_the_summary_with_either_exit_code() {
    let stdout = "⚠️  Reached maximum iterations (2). Requesting summary...\nHalf done.\n";
    for exit in [0, 1] {
        let reply = verdict(exit, stdout, ID, None).unwrap();
        assert_eq!(reply, Reply { text: "Half done.".into(), limit_reached: true });
    }
}
