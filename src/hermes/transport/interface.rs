//! The trait that every transport implements, and what a session gives it.

use std::sync::Arc;

use async_trait::async_trait;

use super::McpServer;
use crate::bridge::Bridge;
use crate::hermes::profile::store::Cut;
use crate::hermes::{Comments, Error, Features, Prompt, Reply, Sink, Target};

/// One Hermes session, reached in one way. Dropping it ends what it started, without waiting.
///
/// The future of [`open`](Self::open) or [`run`](Self::run) may be dropped at any point. What it
/// has started therefore lives in `self`, for [`cancel`](Self::cancel) and [`close`](Self::close).
#[async_trait]
pub trait Transport: Send + Sync {
    /// What it can do with this Hermes, or `None` if this Hermes cannot be reached this way.
    fn offers(situation: &Situation<'_>) -> Option<Offers>
    where
        Self: Sized;

    /// Whether its sessions are no more than their rows in the profile's store, so that we may
    /// give them titles there. Any other session also keeps its id when compression moves its rows.
    fn lives_in_store() -> bool
    where
        Self: Sized,
    {
        true
    }

    /// The id of a session that holds no more of `session` than `cut` keeps.
    async fn end_at(target: &Target, session: &str, cut: &Cut) -> Option<String>
    where
        Self: Sized,
    {
        target.store().end_at(session, cut).await
    }

    /// Starts nothing yet.
    fn new(setup: Setup) -> Self
    where
        Self: Sized;

    /// Resumes the session that the setup names, or else begins one. With the companion, a
    /// transport that can tell in advance that a turn would run without it fails here.
    async fn open(&mut self) -> Result<Opened, Error>;

    /// The session's id, if it is known as soon as the transport is open.
    fn session(&self) -> Option<&str> {
        None
    }

    /// Compresses the conversation, if it [offers that](Offers::compresses_between_turns).
    async fn compress(&mut self, _: Sink<'_>) -> Result<(), Error> {
        Ok(())
    }

    /// Runs one prompt. It emits the session's id, even for a turn that fails.
    async fn run(&mut self, turn: Turn<'_>) -> Result<Reply, Error>;

    /// Stops the turn whose `run` was dropped, and waits until nothing of it is left running.
    async fn cancel(&mut self, emit: Sink<'_>);

    /// Whether it can take another prompt, as far as is known without asking Hermes.
    fn is_reusable(&mut self) -> bool {
        false
    }

    /// Whether Hermes still answers, after a time of rest.
    async fn responds(&mut self) -> bool {
        self.is_reusable()
    }

    /// A digest of the instructions that Hermes stores with the session, if it stores them.
    fn stored_instructions(&self) -> Option<String> {
        None
    }

    /// Ends all that Hermes has started, and leaves Hermes running. False if it cannot.
    async fn end_commands(&mut self) -> bool {
        false
    }

    /// Waits until all that it started is gone.
    async fn close(&mut self);
}

/// What a transport is asked about.
pub struct Situation<'a> {
    pub target: &'a Target,
    pub features: Features,
    pub has_companion: bool,
    pub prompt: &'a Prompt,
}

/// What a transport can do in one situation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Offers {
    /// It stays open between turns, so it is worth opening ahead and keeping.
    pub stays_open: bool,
    /// It is the only way to reach this Hermes, whatever the setting `transport` says.
    pub is_only_way: bool,
    /// It takes the user's MCP servers.
    pub takes_servers: bool,
    /// The companion only checks and reports there. The transport carries the instructions, the
    /// thinking level and the host's tools.
    pub companion_only_checks: bool,
    /// It has the conversation compressed itself, before a turn.
    pub compresses_between_turns: bool,
    /// It resumes sessions that another transport began.
    pub resumes_any: bool,
    /// It takes this prompt as it is: of any length, and with all its images.
    pub carries_prompt: bool,
    /// The most bytes of a prompt, if there is a limit.
    pub prompt_limit: Option<usize>,
    /// A key of the profile that has no effect on this transport.
    pub ignored_key: Option<&'static str>,
    /// A key of the profile that would move the work out of the session's folder here.
    pub refused_key: Option<&'static str>,
}

/// What is fixed for the life of a transport.
#[derive(Clone)]
pub struct Setup {
    pub target: Target,
    pub features: Features,
    pub resume: Option<Resume>,
    pub tools: Tools,
    /// The session has a rule that forbids Hermes something.
    pub is_restricted: bool,
    /// The user, or else the host's policy, has allowed edits outside the session's folder.
    pub may_edit_anywhere: bool,
    /// Many tools are left to Hermes's tool search, which should name them and not describe them.
    pub lists_briefly: bool,
    /// The first turn's instructions, and the thinking level. Empty if the companion brings them.
    pub instructions: String,
    pub effort: Option<String>,
    /// The user's MCP servers.
    pub servers: Vec<McpServer>,
    /// Where the companion reaches the host. `None` for a plain session without the companion.
    pub bridge: Option<Arc<Bridge>>,
    /// What Hermes files a new session under, where the transport can choose.
    pub source: &'static str,
    /// The session will be given this title, so Hermes need not ask a model for one.
    pub title: Option<String>,
}

/// A session of Hermes to go on with.
#[derive(Clone, Debug)]
pub struct Resume {
    pub id: String,
    /// The user has named it, so no other session can take its place.
    pub is_named: bool,
    /// What [`Transport::stored_instructions`] gave for it.
    pub instructions: Option<String>,
}

/// Which of Hermes's own tools the model gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tools {
    All,
    Reading,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opened {
    New,
    Resumed,
}

pub struct Turn<'a> {
    pub prompt: &'a Prompt,
    /// Joins Hermes's own system prompt. Empty if the companion brings it.
    pub instructions: &'a str,
    /// The user's comments, for a transport that passes them on without the companion.
    pub comments: &'a Comments,
    pub emit: Sink<'a>,
}
