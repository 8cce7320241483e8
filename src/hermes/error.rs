//! Why a turn failed.
//!
//! Fusion decides whether to retry by matching words in the message. So a message carries the
//! provider's own words, and never a transcript or a log.

use std::fmt::Write;
use std::time::Duration;

use super::failure::{self, Cause, FailureCategory};
use crate::process::{Exit, Interruption, SpawnError};

/// Installs the current release, as Hermes's own installation page advises.
pub const INSTALL: &str = if cfg!(windows) {
    "iex (irm https://hermes-agent.nousresearch.com/install.ps1)"
} else {
    "curl -fsSL https://hermes-agent.nousresearch.com/install.sh | bash"
};
/// How much of Hermes's or the provider's words an error quotes.
const WORDS_LIMIT: usize = 1000;
/// Stands in for Hermes's words when it gave none.
pub(super) const NO_REPLY: &str = "Hermes ended without a reply";

/// Why a session did not open, or a prompt got no answer. [`Error::code`] is stable.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "binary not found at \"{program}\". Install Hermes Agent (`{}`), \
         or set `binaryPath` or HERMES_BIN to its path",
        INSTALL
    )]
    NotInstalled { program: String },
    #[error("spawn error — {0}")]
    Spawn(#[from] SpawnError),
    #[error("no port on 127.0.0.1 could be opened for Hermes: {0}")]
    NoPort(std::io::Error),
    #[error("process timed out after {}ms", .0.as_millis())]
    TimedOut(Duration),
    /// A prompt has used all its time, which `setting` gives.
    #[error("{}; raise `{setting}`", Self::TimedOut(*limit))]
    OutOfTime { limit: Duration, setting: &'static str },
    #[error("invocation aborted")]
    Aborted,
    /// Hermes ran, and gave no reply.
    #[error("{}", describe(*cause, *exit, words))]
    Failed { cause: Cause, exit: Option<Exit>, words: String },
    #[error(
        "\"{name}\" is no profile name. A name has up to 64 letters, digits, `-` and `_`; \
         see `hermes profile list`"
    )]
    BadProfile { name: String },
    #[error(
        "\"{program}\" always runs the profile \"{fixed}\", so it cannot run \"{asked}\". \
         Choose \"{fixed}\", or set `binaryPath` to `hermes` itself"
    )]
    FixedProfile { program: String, fixed: String, asked: String },
    #[error(
        "the prompt ({bytes} bytes) cannot be an argument of `hermes chat`, which takes {limit} bytes \
         and no NUL. ACP can carry it: add the `acp` extra as `fusion-hermes doctor` says, and leave `transport` at \"auto\""
    )]
    PromptTooLong { bytes: usize, limit: usize },
    #[error("the prompt and its images have more than {} MiB; put the data in a file, and name that", super::PROMPT_LIMIT >> 20)]
    PromptTooLarge,
    #[error("the prompt is empty; give it some text")]
    EmptyPrompt,
    #[error("{0}")]
    InvalidInput(String),
    #[error("Hermes wrote more than {} MiB in one turn; ask for a shorter reply, or for less work at once", super::REPLY_LIMIT >> 20)]
    OutputTooLarge,
    /// The reply does not fit the prompt's schema.
    #[error("{problem}. The error's `text` has the last answer")]
    InvalidOutput { problem: String, text: String },
    #[error("the session's budget is spent ({0}); go on in a session with a new budget")]
    BudgetExceeded(String),
    #[error("ACP turn failed: {0}")]
    Protocol(String),
    #[error("Hermes's gateway failed: {0}")]
    Gateway(String),
    #[error("{need}. To fix it, {remedy}")]
    Unavailable { need: String, remedy: String },
    #[error("Hermes cannot be given Fusion's tools, because {reason}")]
    NoHostTools { reason: String },
    #[error("{rule} cannot be enforced, because {reason}")]
    Unenforceable { rule: String, reason: String },
}

impl Error {
    pub fn failed(cause: Cause, exit: Option<Exit>, words: &str) -> Self {
        let words = failure::plain_words(words.trim());
        let words = match words.char_indices().nth(WORDS_LIMIT) {
            Some((end, _)) => format!("{}…", &words[..end]),
            None => words.into_owned(),
        };
        Self::Failed { cause, exit, words }
    }

    /// The error for a turn that Hermes has ended with `text` in the place of a reply.
    pub(super) fn of_failed_turn(text: &str, error: Option<&str>, exit: Option<Exit>) -> Self {
        let announced = Cause::of_text(text).or_else(|| Cause::of_text(error?));
        let unexplained = error.filter(|error| !error.is_empty()).unwrap_or(NO_REPLY);
        let (cause, words) = announced.unwrap_or((Cause::NoReply, unexplained));
        Self::failed(cause, exit, words)
    }

    pub fn unavailable(need: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unavailable { need: need.into(), remedy: remedy.into() }
    }

    pub fn unenforceable(rule: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Unenforceable { rule: rule.into(), reason: reason.into() }
    }

    /// The error for a turn that the companion is not with. `reason` follows the word "because".
    pub fn without_companion(reason: &str) -> Self {
        Self::failed(Cause::NoCompanion, None, reason)
    }

    /// The error for a Hermes that loads the companion, and then hands its turn to another process.
    pub fn runs_elsewhere() -> Self {
        Self::without_companion(
            "this Hermes runs its turns outside the process in which Fusion's companion loads. \
             `fusion-hermes doctor --conformance` shows what works with it",
        )
    }

    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Failed { cause, .. } => Some(*cause),
            _ => None,
        }
    }

    /// The model's answer, where the error is that it will not do.
    pub fn text(&self) -> Option<&str> {
        if let Self::InvalidOutput { text, .. } = self { Some(text) } else { None }
    }

    pub fn category(&self) -> FailureCategory {
        match self {
            Self::Failed { cause, words, .. } => FailureCategory::of_words(*cause, words),
            _ => FailureCategory::ProviderError,
        }
    }

    /// What a program tells errors apart by. Codes never change their meaning.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotInstalled { .. } => "NOT_INSTALLED",
            Self::Spawn(_) | Self::NoPort(_) => "SPAWN_FAILED",
            Self::TimedOut(_) | Self::OutOfTime { .. } => "TIMEOUT",
            Self::Aborted => "ABORTED",
            Self::BadProfile { .. } | Self::FixedProfile { .. } => "PROFILE",
            Self::PromptTooLong { .. } | Self::PromptTooLarge => "PROMPT_TOO_LONG",
            Self::EmptyPrompt | Self::InvalidInput(_) => "INVALID_INPUT",
            Self::OutputTooLarge => "OUTPUT_TOO_LARGE",
            Self::InvalidOutput { .. } => "INVALID_OUTPUT",
            Self::BudgetExceeded(_) => "BUDGET_EXCEEDED",
            Self::Protocol(_) | Self::Gateway(_) => "PROTOCOL",
            Self::Unavailable { .. } | Self::NoHostTools { .. } => "TRANSPORT_UNAVAILABLE",
            Self::Unenforceable { .. } => "POLICY_UNENFORCEABLE",
            Self::Failed { cause, .. } => match cause {
                Cause::Provider => "PROVIDER_ERROR",
                Cause::NoReply => "NO_REPLY",
                Cause::NotConfigured | Cause::NoAgent => "NOT_CONFIGURED",
                Cause::SessionLost => "SESSION_LOST",
                Cause::Profile => "PROFILE",
                Cause::AwaitingInput => "AWAITING_INPUT",
                Cause::NoTransport => "TRANSPORT_UNAVAILABLE",
                Cause::NoCompanion => "POLICY_UNENFORCEABLE",
                Cause::Unknown => "EXITED",
            },
        }
    }
}

impl From<Interruption> for Error {
    fn from(interruption: Interruption) -> Self {
        match interruption {
            Interruption::Cancelled => Self::Aborted,
            Interruption::TimedOut(limit) => Self::TimedOut(limit),
        }
    }
}

fn describe(cause: Cause, exit: Option<Exit>, words: &str) -> String {
    let mut text = String::new();
    if let Some(exit) = exit.filter(|exit| !exit.success()) {
        let _ = write!(text, "process {exit}. ");
    }
    text.push_str(words);
    text.push_str(match cause {
        Cause::NotConfigured => " (run `hermes model` to choose a provider)",
        Cause::Provider => failure::note_for_retry(words),
        Cause::AwaitingInput => " (the turn waits in Hermes's gateway; answer or discard it there)",
        _ => "",
    });
    text.trim_end().to_owned()
}
