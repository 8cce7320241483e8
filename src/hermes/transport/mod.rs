//! What every way of running a turn has in common.
//!
//! A transport is one folder that implements [`Transport`], and one entry in [`ALL`]. The session
//! above chooses among them by their [`Offers`], and knows nothing else of them.

pub mod acp;
pub mod chat;
pub mod gateway;
mod overlay;
mod proxy;
mod side_jobs;
pub mod spare;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::profile::store;
use super::{Cause, Error, Features, Prompt, Reply, Sink, Target};
use crate::bridge::{self, Bridge};
use crate::process::Deadline;
use acp::Acp;
use chat::Chat;
use gateway::Gateway;

/// Of two that suit a session equally well, the earlier is taken.
pub const ALL: &[Kind] =
    &[Kind::of::<Chat>("chat"), Kind::of::<Acp>("acp"), Kind::of::<Gateway>("gateway")];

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
    /// give them titles and branches there.
    fn lives_in_store() -> bool
    where
        Self: Sized,
    {
        true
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

/// A transport as an entry of a list.
pub struct Kind {
    /// The value of the setting `transport`, which is also stored in checkpoints.
    pub name: &'static str,
    pub offers: fn(&Situation<'_>) -> Option<Offers>,
    pub lives_in_store: fn() -> bool,
    pub create: fn(Setup) -> Box<dyn Transport>,
}

impl Kind {
    const fn of<T: Transport + 'static>(name: &'static str) -> Self {
        Self {
            name,
            offers: T::offers,
            lives_in_store: T::lives_in_store,
            create: |setup| Box::new(T::new(setup)),
        }
    }
}

/// [`Transport::lives_in_store`], for the transport of this name.
pub fn lives_in_store(name: &str) -> bool {
    ALL.iter().any(|kind| kind.name == name && (kind.lives_in_store)())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|kind| kind.name)
}

/// What a transport is asked about.
pub struct Situation<'a> {
    pub target: &'a Target,
    pub features: Features,
    pub has_companion: bool,
    pub prompt: &'a Prompt,
    pub system_prompt: &'a str,
}

/// What a transport can do in one situation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Offers {
    /// It stays open between turns, so it is worth opening ahead and keeping.
    pub stays_open: bool,
    /// It is the only way to reach this Hermes, whatever the setting `transport` says.
    pub is_only_way: bool,
    /// It takes MCP servers, and so the host's tools without the companion.
    pub takes_servers: bool,
    /// The companion only checks and reports there. The transport carries the instructions, the
    /// thinking level and the host's tools.
    pub companion_only_checks: bool,
    /// It resumes sessions that another transport began.
    pub resumes_any: bool,
    /// It takes this prompt as it is: of any length, and with all its images.
    pub carries_prompt: bool,
    /// The most bytes of a prompt, if there is a limit.
    pub prompt_limit: Option<usize>,
    pub read_only: ReadOnly,
    /// Keys of the profile that it passes over.
    pub ignored_keys: Vec<&'static str>,
    /// Keys that it must not pass over, and cannot honour.
    pub refused_keys: Vec<&'static str>,
}

/// How well a transport holds a session to reading without the companion, the best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadOnly {
    Full,
    /// Full if our flags and variables reach the turn, which nothing shows.
    Unproven,
    #[default]
    Partial,
}

/// What is fixed for the life of a transport.
#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Setup {
    pub target: Target,
    pub features: Features,
    pub resume: Option<Resume>,
    pub tools: Tools,
    /// Hermes may edit files outside the working folder.
    pub may_edit_anywhere: bool,
    /// The session has a rule that forbids Hermes something.
    pub is_restricted: bool,
    /// The first turn's instructions, and the thinking level. Empty if the companion brings them.
    pub instructions: String,
    pub effort: Option<String>,
    /// The user's MCP servers.
    pub servers: Vec<McpServer>,
    pub link: Option<Link>,
    /// Hermes may be started in a [spare](spare), and another be left for the next start.
    pub may_start_warm: bool,
    /// What Hermes files a new session under, where the transport can choose.
    pub source: &'static str,
    /// The session will be given this title, so Hermes need not ask a model for one.
    pub title: Option<String>,
    /// Hermes may start its background review, since that will be able to finish.
    pub may_review: bool,
}

/// A session of Hermes to go on with.
#[derive(Clone, Debug)]
pub struct Resume {
    pub id: String,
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

/// How Hermes reaches the host.
#[derive(Clone)]
pub enum Link {
    /// The companion asks about each call, and offers the host's tools.
    Companion(Arc<Bridge>),
    /// The host's tools are an MCP server, and nothing else passes the bridge.
    Mcp(Arc<Bridge>),
}

#[derive(Clone, Hash)]
pub struct McpServer {
    pub name: String,
    pub reach: Reach,
}

#[derive(Clone, Hash)]
pub enum Reach {
    Command { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Url { url: String, is_sse: bool, headers: BTreeMap<String, String> },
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
    /// The user's comments. Those that cannot reach the running turn stay in the queue.
    pub steering: &'a mut UnboundedReceiver<String>,
    pub emit: Sink<'a>,
}

impl Setup {
    /// For a turn without a host: no tools of ours, no rules and no instructions.
    pub fn plain(target: Target, features: Features, resume: Option<String>) -> Self {
        Self {
            may_edit_anywhere: target.settings.yolo,
            target,
            features,
            resume: resume.map(|id| Resume { id, instructions: None }),
            tools: Tools::All,
            is_restricted: false,
            instructions: String::new(),
            effort: None,
            servers: Vec::new(),
            link: None,
            may_start_warm: false,
            source: store::UNLISTED_SOURCE,
            title: None,
            may_review: false,
        }
    }

    /// The bridge, if the companion is to use it.
    pub fn companion(&self) -> Option<&Bridge> {
        match &self.link {
            Some(Link::Companion(bridge)) => Some(bridge),
            Some(Link::Mcp(_)) | None => None,
        }
    }

    /// Whether the session has rules or tools of the host, so that no turn may begin without them.
    pub fn needs_proof(&self) -> bool {
        self.is_restricted || self.link.as_ref().is_some_and(|link| link.bridge().has_tools())
    }

    /// The user's MCP servers, and the host's tools if they go that way.
    pub fn all_servers(&self) -> Vec<McpServer> {
        let mut servers = self.servers.clone();
        if let Some(Link::Mcp(bridge)) = &self.link {
            servers.push(McpServer::of_bridge(bridge));
        }
        servers
    }
}

impl McpServer {
    /// The host's tools.
    pub fn of_bridge(bridge: &Bridge) -> Self {
        let (url, authorization) = bridge.mcp_endpoint();
        let headers = [("Authorization".into(), authorization)].into();
        Self { name: bridge::SERVER_NAME.into(), reach: Reach::Url { url, is_sse: false, headers } }
    }
}

impl Link {
    pub fn bridge(&self) -> &Bridge {
        let (Self::Companion(bridge) | Self::Mcp(bridge)) = self;
        bridge
    }
}

/// Runs one prompt without a session, on the first transport that reaches this Hermes.
pub async fn run_once(
    target: Target,
    resume: Option<String>,
    prompt: &Prompt,
    emit: Sink<'_>,
    deadline: &Deadline,
) -> Result<Reply, Error> {
    let features = target.install.features(&target.env, deadline).await?;
    let situation =
        Situation { target: &target, features, has_companion: false, prompt, system_prompt: "" };
    let kind = ALL.iter().find(|kind| (kind.offers)(&situation).is_some());
    let kind = kind.ok_or_else(no_way_to_hermes)?;
    let mut transport = (kind.create)(Setup::plain(target, features, resume.clone()));
    let (_, mut steering) = mpsc::unbounded_channel();
    let turn = async {
        if let (Opened::New, Some(id)) = (transport.open().await?, resume) {
            let words = format!("Session not found, or begun with other settings: {id}");
            return Err(Error::failed(Cause::SessionLost, None, &words));
        }
        transport.run(Turn { prompt, instructions: "", steering: &mut steering, emit }).await
    };
    let outcome = deadline.run(turn).await;
    if outcome.is_err() {
        transport.cancel(emit).await;
    }
    transport.close().await;
    outcome?
}

pub fn no_way_to_hermes() -> Error {
    Error::unavailable("no transport reaches this Hermes", "see `fusion-hermes doctor`")
}
