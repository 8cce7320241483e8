//! Reads the cause of a failure from the words in which Hermes tells of it.

use std::borrow::Cow;

use serde::Serialize;
use ts_rs::TS;

/// Hermes's name for a provider's refusal of the content.
pub const FILTERED: &str = "content_policy_blocked";

/// What Hermes's words say went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Provider,
    NoReply,
    /// The profile has no provider.
    NotConfigured,
    /// It has one, but Hermes could not build an agent from it.
    NoAgent,
    SessionLost,
    Profile,
    /// A gateway holds the turn until someone answers a question.
    AwaitingInput,
    /// The companion is not in the process that runs the turn.
    NoCompanion,
    /// This Hermes turned out to lack the transport.
    NoTransport,
    Unknown,
}

impl Cause {
    /// The cause that a line of Hermes's output announces, if it is shaped like a failure.
    pub fn of(line: &str) -> Option<Self> {
        const OPENINGS: &[(&str, Cause)] = &[
            ("API call failed after ", Cause::Provider),
            ("Error code: ", Cause::Provider),
            ("Non-retryable ", Cause::Provider),
            ("Billing or credits exhausted", Cause::Provider),
            ("Invalid API response after ", Cause::Provider),
            ("Context length exceeded", Cause::Provider),
            ("Request payload too large", Cause::Provider),
            ("Provider said: ", Cause::Provider),
            (FILTERED, Cause::Provider),
            ("⚠️  The model declined to respond", Cause::Provider),
            ("⚠️ No reply: ", Cause::NoReply),
            ("(empty)", Cause::NoReply),
            ("Model generated invalid tool call", Cause::NoReply),
            ("Response truncated due to output length", Cause::NoReply),
            ("First response truncated", Cause::NoReply),
            ("Incomplete REASONING_SCRATCHPAD", Cause::NoReply),
            ("Codex response remained incomplete", Cause::NoReply),
            ("It looks like Hermes isn't configured", Cause::NotConfigured),
            ("Hermes is not connected to any AI provider", Cause::NotConfigured),
            ("No inference provider configured", Cause::NotConfigured),
            ("No LLM provider configured", Cause::NotConfigured),
            ("Unknown provider ", Cause::NotConfigured),
            ("Failed to initialize agent:", Cause::NoAgent),
            ("Session not found", Cause::SessionLost),
            // An install without its translations prints their keys.
            ("cli.resume.session_not_found", Cause::SessionLost),
            ("No session found matching", Cause::SessionLost),
            ("Resume retains gateway session policy", Cause::SessionLost),
            ("Profile '", Cause::Profile),
            ("Unknown skill(s): fusion:", Cause::NoCompanion),
            ("ACP dependencies not installed", Cause::NoTransport),
            ("Fusion's companion cannot build ", Cause::NoTransport),
        ];
        let line = line.trim_start_matches([' ', '\t', '\r', '\n', '❌', '📝']);
        let line = line.strip_prefix("Error: ").unwrap_or(line);
        let status = line.strip_prefix("HTTP ").and_then(|rest| rest.split_once(':'));
        if status.is_some_and(|(status, _)| matches!(status.parse(), Ok(400..600_u16))) {
            return Some(Self::Provider);
        }
        OPENINGS.iter().find(|(opening, _)| line.starts_with(opening)).map(|(_, cause)| *cause)
    }

    /// The cause that a whole text announces, and the words for it. Newer releases give advice
    /// first, and the cause in their last paragraph.
    pub fn of_text(text: &str) -> Option<(Self, &str)> {
        if let Some((advice, words)) = text.split_once("\n\nProvider said: ") {
            let is_filtered = advice.contains("safety filter refused");
            return Some((Self::Provider, if is_filtered { FILTERED } else { words }));
        }
        match text.split_once("\n\nDetails: ") {
            Some((advice, words)) if advice.contains("/retry") => Some((Self::Provider, words)),
            Some((advice, words)) if advice.contains("/new") => Some((Self::NoReply, words)),
            _ => Some((Self::of(text)?, text)),
        }
    }
}

/// Hermes follows a refusal with what the model had said until then, which is no cause.
pub(super) fn plain_words(words: &str) -> Cow<'_, str> {
    if words.starts_with(FILTERED) || words.starts_with("⚠️  The model declined") {
        return "the provider refused the request (content filter); reword it, or use another model"
            .into();
    }
    crate::hermes::output::strip_ansi(words)
}

/// A note that makes Fusion queue a task again after a passing failure. It goes by set phrases, and
/// takes a bare status or "Connection error." for a permanent one.
pub(super) fn note_for_retry(words: &str) -> &'static str {
    match status_in(words) {
        Some(408 | 504 | 524) => " (request timed out)",
        Some(500..=599) => r#" {"type":"server_error"}"#,
        None if words.contains("Connection error") => " (upstream connect error)",
        _ => "",
    }
}

/// The kinds of failure by which Fusion words its notice of a fallback.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum FailureCategory {
    Authentication,
    RateLimit,
    ModelSelection,
    ProviderError,
}

impl FailureCategory {
    pub(super) fn of_words(cause: Cause, words: &str) -> Self {
        match (cause, status_in(words)) {
            (Cause::NotConfigured | Cause::NoAgent | Cause::Profile, _) | (_, Some(404)) => {
                Self::ModelSelection
            }
            (_, Some(401 | 403)) => Self::Authentication,
            (_, Some(402 | 429 | 529)) => Self::RateLimit,
            _ => Self::ProviderError,
        }
    }
}

/// The HTTP status that a provider's error names.
fn status_in(words: &str) -> Option<u16> {
    let after = |sign| words.split_once(sign)?.1.get(..3)?.parse().ok();
    after("HTTP ").or_else(|| after("Error code: "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hermes::Error;

    #[test]
    fn each_wording_gives_its_cause_and_a_message_that_fusion_can_classify() {
        let filtered =
            "the provider refused the request (content filter); reword it, or use another model";
        let cases = [
            ("HTTP 401: Bad key", "HTTP 401: Bad key"),
            ("Wait, then /retry.\n\nProvider said: HTTP 429: Slow", "HTTP 429: Slow"),
            ("HTTP 503: Unavailable", r#"HTTP 503: Unavailable {"type":"server_error"}"#),
            ("Error code: 504 - late", "Error code: 504 - late (request timed out)"),
            (
                "API call failed after 1 retries: Connection error.",
                "API call failed after 1 retries: Connection error. (upstream connect error)",
            ),
            ("Broken reply. Send /retry.\n\nDetails: no choices", "no choices"),
            ("x's safety filter refused this.\n\nProvider said: About your quota", filtered),
            ("⚠️  The model declined to respond.\n\nModel's explanation: billing", filtered),
        ];
        for (text, message) in cases {
            let (cause, words) = Cause::of_text(text).unwrap();
            let error = Error::failed(cause, None, words);
            assert_eq!((error.code(), &*error.to_string()), ("PROVIDER_ERROR", message));
        }
        assert_eq!(Cause::of_text("The plan.\n\nDetails: three steps"), None);
    }
}
