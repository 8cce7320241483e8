//! Decides what follows a failed attempt. It does no I/O.
//!
//! A prompt is sent again only while nothing has had an effect. After that the same Hermes session
//! is asked to go on, or the error stands.

use crate::hermes::Cause;

/// What is known when an attempt has failed.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct AfterFailure {
    /// A tool has run, or may have, whose effect must not be repeated.
    pub has_acted: bool,
    /// The attempt went on with a session of Hermes, or has begun one.
    pub has_session: bool,
    /// A new session could be told the conversation so far.
    pub can_retell: bool,
    /// The attempt counted on the companion.
    pub used_companion: bool,
    pub fallback: Option<Fallback>,
}

/// Where the session's fallback, if it is still unused, keeps its conversations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    SameProfile,
    OtherProfile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Plan again without what turned out to be missing, and send the prompt again.
    Retry(Missing),
    /// Send the prompt to a new session, after the conversation so far.
    Retell,
    /// Send the prompt to the fallback.
    FallBack,
    /// Ask the fallback to go on in the same session, where it sees what has been done.
    GoOn,
    GiveUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Companion,
    Transport,
}

/// Each step but the last uses something up, so a prompt cannot go round for ever.
pub fn next(cause: Option<Cause>, now: AfterFailure) -> Next {
    let is_models = matches!(
        cause,
        Some(Cause::Provider | Cause::NotConfigured | Cause::NoAgent | Cause::Profile)
    );
    if now.has_acted {
        let can_go_on = now.has_session && now.fallback == Some(Fallback::SameProfile);
        return if is_models && can_go_on { Next::GoOn } else { Next::GiveUp };
    }
    match cause {
        Some(Cause::SessionLost) if now.has_session && now.can_retell => Next::Retell,
        // The plan refuses whatever cannot do without it.
        Some(Cause::NoCompanion) if now.used_companion => Next::Retry(Missing::Companion),
        Some(Cause::NoTransport) => Next::Retry(Missing::Transport),
        _ if is_models && now.fallback.is_some() => Next::FallBack,
        _ => Next::GiveUp,
    }
}

#[cfg(test)]
mod tests {
    use super::Missing::{Companion, Transport};
    use super::Next::{FallBack, GiveUp, GoOn, Retell, Retry};
    use super::*;

    fn situation(words: &str) -> AfterFailure {
        let has = |word| words.split(' ').any(|each| each == word);
        let fallbacks = [("same", Fallback::SameProfile), ("other", Fallback::OtherProfile)];
        AfterFailure {
            has_acted: has("acted"),
            has_session: has("session"),
            can_retell: has("retellable"),
            used_companion: has("companion"),
            fallback: fallbacks.into_iter().find(|(word, _)| has(word)).map(|pair| pair.1),
        }
    }

    #[test]
    fn each_failure_has_its_next_step() {
        let cases = [
            (Cause::Provider, "", GiveUp),
            (Cause::Provider, "other", FallBack),
            (Cause::NotConfigured, "same", FallBack),
            (Cause::NoAgent, "other", FallBack),
            (Cause::Profile, "other", FallBack),
            (Cause::Provider, "acted session same", GoOn),
            (Cause::Provider, "acted session other", GiveUp),
            (Cause::Provider, "acted same", GiveUp),
            (Cause::NoReply, "session same", GiveUp),
            (Cause::Unknown, "session same retellable", GiveUp),
            (Cause::AwaitingInput, "session same retellable", GiveUp),
            (Cause::SessionLost, "session retellable", Retell),
            (Cause::SessionLost, "session", GiveUp),
            (Cause::SessionLost, "retellable", GiveUp),
            (Cause::SessionLost, "acted session retellable same", GiveUp),
            (Cause::NoCompanion, "companion", Retry(Companion)),
            (Cause::NoCompanion, "", GiveUp),
            (Cause::NoCompanion, "acted companion", GiveUp),
            (Cause::NoTransport, "", Retry(Transport)),
        ];
        for (cause, words, expected) in cases {
            assert_eq!(next(Some(cause), situation(words)), expected, "{cause:?}, {words}");
        }
    }

    #[test]
    fn an_abort_or_a_time_out_is_never_followed_by_anything() {
        for words in ["session retellable companion same", "acted session same"] {
            assert_eq!(next(None, situation(words)), GiveUp);
        }
    }
}
