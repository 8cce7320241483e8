//! Why a turn failed.
//!
//! Fusion decides whether to retry by matching words in the message. So a message carries the
//! provider's own words, and never a transcript or a log.

use std::fmt::Write;
use std::time::Duration;

use crate::process::{Exit, Interruption, SpawnError};

/// How much of Hermes's or the provider's words an error quotes.
const WORDS_LIMIT: usize = 1000;
/// Stands in for Hermes's words when it gave none.
pub(super) const NO_REPLY: &str = "Hermes ended without a reply";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "binary not found at \"{program}\". Install Hermes Agent (`pipx install 'hermes-agent[acp,mcp]'`), \
         or set `binaryPath` or HERMES_BIN to its path"
    )]
    NotInstalled { program: String },
    #[error("spawn error — {0}")]
    Spawn(#[from] SpawnError),
    #[error("process timed out after {}ms", .0.as_millis())]
    TimedOut(Duration),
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
        "the prompt ({bytes} bytes) cannot be an argument of `hermes chat`, which takes {limit} bytes \
         and no NUL. ACP can carry it: {ACP_REMEDY}, and leave `transport` at \"auto\""
    )]
    PromptTooLong { bytes: usize, limit: usize },
    #[error("the prompt is empty; give it some text")]
    EmptyPrompt,
    #[error("{0}")]
    InvalidInput(String),
    #[error("Hermes wrote more than {} MiB in one turn; ask for a shorter reply", super::REPLY_LIMIT >> 20)]
    OutputTooLarge,
    #[error("ACP turn failed: {0}")]
    Protocol(String),
    #[error("{need}. To fix it, {remedy}")]
    Unavailable { need: &'static str, remedy: &'static str },
    #[error(
        "{rule} cannot be enforced, because Fusion's companion plugin is not loaded in Hermes. \
         Run `fusion-hermes setup`"
    )]
    Unenforceable { rule: &'static str },
}

pub const ACP_REMEDY: &str = "run `pip install 'hermes-agent[acp,mcp]'` where Hermes is installed";

/// What Hermes's words say went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Provider,
    NoReply,
    NotConfigured,
    SessionLost,
    Profile,
    /// A gateway holds the turn until someone answers a question.
    AwaitingInput,
    /// The companion was needed, and did not load.
    NoCompanion,
    NoAcp,
    Unknown,
}

impl Error {
    pub fn failed(cause: Cause, exit: Option<Exit>, words: &str) -> Self {
        let words = words.trim();
        let words = match words.char_indices().nth(WORDS_LIMIT) {
            Some((end, _)) => format!("{}…", &words[..end]),
            None => words.to_owned(),
        };
        Self::Failed { cause, exit, words }
    }

    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Failed { cause, .. } => Some(*cause),
            _ => None,
        }
    }

    /// What a program tells errors apart by. Codes never change their meaning.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotInstalled { .. } => "NOT_INSTALLED",
            Self::Spawn(_) => "SPAWN_FAILED",
            Self::TimedOut(_) => "TIMEOUT",
            Self::Aborted => "ABORTED",
            Self::BadProfile { .. } => "PROFILE",
            Self::PromptTooLong { .. } => "PROMPT_TOO_LONG",
            Self::EmptyPrompt | Self::InvalidInput(_) => "INVALID_INPUT",
            Self::OutputTooLarge => "OUTPUT_TOO_LARGE",
            Self::Protocol(_) => "PROTOCOL",
            Self::Unavailable { .. } => "TRANSPORT_UNAVAILABLE",
            Self::Unenforceable { .. } => "POLICY_UNENFORCEABLE",
            Self::Failed { cause, .. } => match cause {
                Cause::Provider => "PROVIDER_ERROR",
                Cause::NoReply => "NO_REPLY",
                Cause::NotConfigured => "NOT_CONFIGURED",
                Cause::SessionLost => "SESSION_LOST",
                Cause::Profile => "PROFILE",
                Cause::AwaitingInput => "AWAITING_INPUT",
                Cause::NoAcp => "TRANSPORT_UNAVAILABLE",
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
        Cause::AwaitingInput => " (the turn waits in Hermes's gateway; answer or discard it there)",
        _ => "",
    });
    text.trim_end().to_owned()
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
            ("⚠️ No reply: ", Cause::NoReply),
            ("(empty)", Cause::NoReply),
            ("Model generated invalid tool call", Cause::NoReply),
            ("Response truncated due to output length", Cause::NoReply),
            ("First response truncated", Cause::NoReply),
            ("Incomplete REASONING_SCRATCHPAD", Cause::NoReply),
            ("Codex response remained incomplete", Cause::NoReply),
            ("It looks like Hermes isn't configured", Cause::NotConfigured),
            ("No inference provider configured", Cause::NotConfigured),
            ("No LLM provider configured", Cause::NotConfigured),
            ("Unknown provider ", Cause::NotConfigured),
            ("Session not found", Cause::SessionLost),
            ("No session found matching", Cause::SessionLost),
            ("Resume retains gateway session policy", Cause::SessionLost),
            ("Profile '", Cause::Profile),
            ("Unknown skill(s): fusion:", Cause::NoCompanion),
            ("ACP dependencies not installed", Cause::NoAcp),
        ];
        let line = line.trim_start_matches([' ', '\t', '\r', '\n', '❌', '📝']);
        let line = line.strip_prefix("Error: ").unwrap_or(line);
        let status = line.strip_prefix("HTTP ").and_then(|rest| rest.split_once(':'));
        if status.is_some_and(|(status, _)| matches!(status.parse(), Ok(400..600_u16))) {
            return Some(Self::Provider);
        }
        OPENINGS.iter().find(|(opening, _)| line.starts_with(opening)).map(|(_, cause)| *cause)
    }
}
