//! Why a model gave no answer.

use std::fmt::Display;
use std::time::Duration;

use serde::Deserialize;

use crate::process::{Exit, Interruption, SpawnError};

/// As much of a provider's or a CLI's complaint as is worth passing on.
const QUOTE_LIMIT: usize = 2000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

/// What a caller can do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unauthenticated,
    Forbidden,
    /// Too many requests, or no quota or credit left.
    RateLimited,
    /// The prompt has more tokens than the model takes.
    Overflow,
    /// The prompt has more bytes than the provider takes.
    TooLarge,
    UnknownModel,
    Invalid,
    Unavailable,
    TimedOut,
    Failed,
}

/// How providers and CLIs put each kind into words, in lower case.
const PHRASES: [(Kind, &[&str]); 5] = [
    (
        Kind::RateLimited,
        &["rate limit", "rate_limit", "too many requests", "usage limit", "quota exceeded"],
    ),
    (
        Kind::Overflow,
        &[
            "prompt is too long",
            "context length",
            "context_length",
            "context window",
            "context limit",
        ],
    ),
    (
        Kind::Unauthenticated,
        &["not logged in", "unauthorized", "invalid api key", "authentication", "please log in"],
    ),
    (Kind::Unavailable, &["overloaded", "service unavailable"]),
    (Kind::Invalid, &["invalid_request_error"]),
];

/// How providers say that an account has run dry, whatever status they give it.
const OUT_OF_CREDIT: [&str; 4] = [
    "credit balance is too low",
    "insufficient_quota",
    "usage_limit_reached",
    // Anthropic's "out of extra usage" and "Third-party apps now draw from your extra usage".
    "extra usage",
];

impl Kind {
    /// The kind that a complaint with no status seems to be of.
    pub(in crate::coder) fn from_words(complaint: &str) -> Option<Self> {
        let complaint = complaint.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
        PHRASES.iter().find(|(_, phrases)| mentions(phrases)).map(|(kind, _)| *kind)
    }

    pub(in crate::coder) fn classify(status: Option<u64>, complaint: &str) -> Self {
        match (status, Self::from_words(complaint)) {
            _ if OUT_OF_CREDIT.iter().any(|phrase| complaint.contains(phrase)) => Self::RateLimited,
            (Some(401), _) => Self::Unauthenticated,
            (Some(403), _) => Self::Forbidden,
            (Some(404), _) => Self::UnknownModel,
            (Some(402 | 429), _) => Self::RateLimited,
            (Some(400..500), Some(Self::Overflow)) => Self::Overflow,
            (Some(413), _) => Self::TooLarge,
            (Some(408 | 500..), _) => Self::Unavailable,
            (Some(400..500), _) => Self::Invalid,
            (_, kind) => kind.unwrap_or(Self::Failed),
        }
    }
}

/// The body of an error, as Anthropic and OpenAI both write it.
#[derive(Deserialize)]
struct Refusal {
    error: Cause,
}

#[derive(Deserialize)]
struct Cause {
    message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), retry_after: None }
    }

    /// A provider's complaint, with the remedy where there is one.
    pub(in crate::coder) fn quoting(kind: Kind, complaint: &str) -> Self {
        let complaint: String = complaint.trim().chars().take(QUOTE_LIMIT).collect();
        let message = match kind {
            Kind::Unauthenticated => {
                format!("the CLI's login was refused ({complaint}); run the CLI and log in")
            }
            // Hermes compresses its history when it reads these words.
            Kind::Overflow => format!("context length exceeded, prompt is too long: {complaint}"),
            _ => complaint,
        };
        Self::new(kind, message)
    }

    /// A provider's refusal. `body` is JSON with an `error.message`, or any text.
    pub(in crate::coder) fn from_provider(status: Option<u64>, body: &str) -> Self {
        let message = serde_json::from_str(body).map(|Refusal { error }| error.message);
        let kind = Kind::classify(status, body);
        match (message.as_deref().unwrap_or(body).trim(), status) {
            ("", Some(status)) => Self::quoting(kind, &format!("the provider answered {status}")),
            (complaint, _) => Self::quoting(kind, complaint),
        }
    }

    /// A CLI that ended without an answer. The cause stands at the end of what it printed.
    pub(in crate::coder) fn from_exit(name: &str, exit: Exit, printed: &str) -> Self {
        let printed = printed.trim();
        let start = printed.char_indices().rev().take(QUOTE_LIMIT / 2).last();
        let cause = start.map_or("it printed nothing", |(start, _)| &printed[start..]);
        Self::quoting(Kind::classify(None, cause), &format!("`{name}` {exit}: {cause}"))
    }

    /// An answer that ended for a reason which is not known to mean that it is whole.
    pub(in crate::coder) fn unknown_stop(reason: &str) -> Self {
        let problem =
            format!("the provider ended its answer with the stop reason `{reason}`; try again");
        Self::quoting(Kind::Failed, &problem)
    }

    /// A CLI that does not speak as the tested releases do.
    pub(in crate::coder) fn protocol(name: &str, problem: impl Display) -> Self {
        let remedy = "check its release, or run it with `--profile generic`";
        Self::new(
            Kind::Failed,
            format!("`{name}` did not answer as expected ({problem}); {remedy}"),
        )
    }

    pub fn retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }
}

/// Reads a `Retry-After` given in seconds.
pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

impl From<SpawnError> for Error {
    fn from(error: SpawnError) -> Self {
        Self::new(Kind::Failed, error)
    }
}

impl From<Interruption> for Error {
    fn from(interruption: Interruption) -> Self {
        match interruption {
            Interruption::Cancelled => Self::new(Kind::Unavailable, "the shim is shutting down"),
            Interruption::TimedOut(limit) => Self::new(
                Kind::TimedOut,
                format!("the CLI was silent for {limit:?}; raise `--timeout` if it needs longer"),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_status_outranks_the_words_beside_it() {
        let cases = [
            (Some(429), "the context window is busy", Kind::RateLimited),
            (Some(400), "prompt is too long: 9 tokens > 5 maximum", Kind::Overflow),
            (Some(400), "authentication is no field", Kind::Invalid),
            (Some(400), "Your credit balance is too low", Kind::RateLimited),
            (Some(400), "Third-party apps now draw from your extra usage", Kind::RateLimited),
            (Some(400), "Third-party apps now draw from extra usage", Kind::RateLimited),
            (Some(402), "", Kind::RateLimited),
            (None, r#"{"error":{"type":"invalid_request_error"}}"#, Kind::Invalid),
            (Some(413), "too big", Kind::TooLarge),
            (Some(529), "", Kind::Unavailable),
            (None, "Not logged in", Kind::Unauthenticated),
            (None, "segmentation fault", Kind::Failed),
        ];
        for (status, words, kind) in cases {
            assert_eq!(Error::from_provider(status, words).kind, kind, "{words}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_quote_is_short_whatever_was_printed(piece in ".{0,40}", times in 0..200_usize) {
            let printed = piece.repeat(times);
            for error in [Error::from_exit("x", Exit::Code(1), &printed), Error::from_provider(None, &printed)] {
                prop_assert!(error.message.chars().count() < QUOTE_LIMIT + 100);
            }
        }
    }
}
