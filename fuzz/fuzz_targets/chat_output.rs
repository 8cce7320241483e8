//! What `hermes chat` prints, and the verdict on it.

#![no_main]

use fusion_hermes::hermes::output::parse;
use fusion_hermes::hermes::profile::store::Record;
use fusion_hermes::hermes::transport::chat::verdict::{Evidence, judge};
use fusion_hermes::process::Exit;
use fuzz::{Input, Result, text};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "session_id: ", "20260101_abc", "Hello", "\n\n", "╭─ Hermes ╮", "╰─╯", "┊ review diff", "┊ ",
    "@@",
    "┌─ Reasoning ", "└─", "↻ Resumed session ", "(2 messages)", "DANGEROUS COMMAND:", "✗ Denied",
    "⚠️  Reached maximum iterations (", "\n\n⚠️ File-mutation verifier: ", "  • ", "Query:",
    "Error: ", "HTTP 429: ", "API call failed after 3 retries: ", "Traceback (",
];

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let (stdout, stderr) = (&text(input, WORDS)?, &text(input, WORDS)?);
    if let Some(parsed) = parse(stdout, stderr) {
        assert!(parsed.session_id.starts_with(|first: char| first.is_ascii_alphanumeric()));
        assert!(!parsed.body.contains(['\r', '\x1b']), "{parsed:?}");
    }
    let marked = parse(stdout, &format!("{stderr}\nsession_id: ours\n"));
    assert_eq!(marked.unwrap().session_id, "ours", "a reply cannot set the id");

    let reply =
        (0..input.int_in_range(0..=2)?).map(|_| text(input, WORDS)).collect::<Result<_>>()?;
    let (limit_reached, is_stored, is_read) = input.arbitrary()?;
    let record = Record { reply, limit_reached, is_stored, ..Record::default() };
    let exit = Exit::Code(input.int_in_range(0..=3)?);
    let record = bool::then_some(is_read, &record);
    if let Ok(reply) = judge(&Evidence { exit, stdout, stderr, record }) {
        assert!(!reply.text.trim().is_empty() && (exit.success() || reply.limit_reached));
    }
    Ok(())
}
