//! The `gateway` transport: a session in the process that runs all the user's turns.
//!
//! That process is the user's. We attach to it, cancel our own turn in it, and never end it.

mod attach;
pub(crate) mod companion;
mod control;
pub mod events;
mod expected;
mod feed;
mod mutation;
mod opening;
mod prompts;
mod proxy;
pub mod reader;
mod request;
mod session;
mod snapshot;
mod socket;
#[cfg(test)]
mod tests;
mod text;
mod turn;
mod watchdog;

use std::time::Duration;

use async_trait::async_trait;

use super::{Offers, Opened, Setup, Situation, Transport, Turn};
use crate::digest;
use crate::hermes::profile::store::Cut;
use crate::hermes::profile::target::SYSTEM_PROMPT;
use crate::hermes::{Error, Event, Home, Prompt, Reply, Sink, Target, with_instructions};
use session::Session;
use socket::Socket;
use turn::Running;

/// How long it may take to reach a gateway again, to cancel a turn in it.
const RETURN_WAIT: Duration = Duration::from_secs(15);
/// The gateway names MCP tools in a way of its own, with a tag that is not known in advance.
const TOOL_NAMES: &str = "In this session the names of Fusion's tools begin with \
    mcp__editor_fusion_ and a tag, and end with the name that the instructions use. If one is not \
    listed, find it with tool_search and run it with tool_call.";

pub struct Gateway {
    setup: Setup,
    session: Option<Session>,
    /// The last turn, until it is known to have ended.
    running: Option<Running>,
    /// A digest of the instructions that the session has been given.
    instructions: Option<String>,
    /// Those that came up before a turn could be told.
    warnings: Vec<String>,
}

#[async_trait]
impl Transport for Gateway {
    fn offers(situation: &Situation<'_>) -> Option<Offers> {
        situation.features.gateway.then(|| Offers {
            stays_open: true,
            is_only_way: true,
            takes_servers: true,
            companion_only_checks: true,
            compresses_between_turns: true,
            carries_prompt: true,
            ..Offers::default()
        })
    }

    fn lives_in_store() -> bool {
        false
    }

    async fn end_at(target: &Target, session: &str, cut: &Cut) -> Option<String> {
        let ending = async {
            let socket = Socket::connect(&attach::attach(target).await?, &target.home).await?;
            let ended = mutation::end_at(&socket, session, cut).await;
            socket.close().await;
            Ok::<_, Error>(ended?)
        };
        ending.await.inspect_err(|error| tracing::warn!(%error, "the session was not cut")).ok()?
    }

    fn new(setup: Setup) -> Self {
        Self { setup, session: None, running: None, instructions: None, warnings: Vec::new() }
    }

    async fn open(&mut self) -> Result<Opened, Error> {
        self.warnings.clear();
        let instructions = self.instructions_for(&self.setup.instructions);
        let target = &self.setup.target;
        let system = target.after_own(SYSTEM_PROMPT, "agent.system_prompt", &instructions);
        let session = Session::open(&self.setup, system.trim(), &mut self.warnings).await?;
        self.instructions = match (session.opened, &self.setup.resume) {
            (Opened::Resumed, Some(resume)) => resume.instructions.clone(),
            _ => session.has_system_prompt.then(|| digest::stable(&instructions)),
        };
        Ok(self.session.insert(session).opened)
    }

    fn session(&self) -> Option<&str> {
        self.session.as_ref().map(|session| &*session.id)
    }

    async fn compress(&mut self, emit: Sink<'_>) -> Result<(), Error> {
        self.session.as_mut().ok_or_else(not_open)?.compress(emit).await
    }

    async fn run(&mut self, turn: Turn<'_>) -> Result<Reply, Error> {
        self.warnings.drain(..).map(Event::Warning).for_each(turn.emit);
        let mut prompt = turn.prompt.clone();
        let instructions = self.instructions_for(turn.instructions);
        let digest = digest::stable(&instructions);
        // The system prompt is frozen, so other instructions go with the prompt.
        if self.instructions.as_ref() != Some(&digest) && !instructions.is_empty() {
            prompt.text = with_instructions(&instructions, &prompt.text);
        }
        let outcome = self.prompt(&prompt, &turn).await;
        let Some(ended) = self.running.take_if(|running| running.has_ended) else {
            self.cancel(turn.emit).await;
            return outcome;
        };
        turn.comments.put_back(ended.unsent);
        outcome.inspect(|_| self.instructions = Some(digest))
    }

    async fn cancel(&mut self, emit: Sink<'_>) {
        let (Some(session), Some(running)) = (&mut self.session, &mut self.running) else { return };
        running.cancel(session, emit).await;
        session.commands.end().await;
        if running.has_ended {
            self.running = None;
        } else if !session.socket.is_open() {
            // A turn outlasts its connection.
            let ids = running.ids(session);
            let target = &self.setup.target;
            let cancelling = async {
                let socket = Socket::connect(&attach::attach(target).await?, &target.home).await?;
                Ok::<_, Error>(socket.tell("prompt.cancel", ids).await?)
            };
            let cancelled = tokio::time::timeout(RETURN_WAIT, cancelling).await;
            if !matches!(cancelled, Ok(Ok(()))) {
                tracing::warn!(?cancelled, "the turn was not cancelled in the gateway");
            }
        }
    }

    fn is_reusable(&mut self) -> bool {
        self.running.is_none() && self.session.as_ref().is_some_and(|open| open.socket.is_open())
    }

    async fn responds(&mut self) -> bool {
        self.is_reusable()
            && match &mut self.session {
                Some(session) => session.is_as_wanted().await,
                None => false,
            }
    }

    fn stored_instructions(&self) -> Option<String> {
        self.instructions.clone()
    }

    async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }
}

impl Gateway {
    fn instructions_for(&self, hosts: &str) -> String {
        let note = session::host_tools(&self.setup).map_or("", |_| TOOL_NAMES);
        format!("{hosts}\n\n{note}").trim().into()
    }

    async fn prompt(&mut self, prompt: &Prompt, turn: &Turn<'_>) -> Result<Reply, Error> {
        let session = self.session.as_mut().ok_or_else(not_open)?;
        let mut attachments = Vec::new();
        for image in &prompt.images {
            attachments.push(turn::upload(session, image).await?);
        }
        let text = text::literal(&prompt.text);
        let snapshot = session.prepare(&self.setup, &text, turn.emit).await?;
        (turn.emit)(Event::Session(session.id.clone()));
        let running = self.running.insert(Running::submit(session, snapshot, &text, &attachments));
        running.follow(session, &self.setup, turn).await
    }
}

/// The error for a gateway that does what we did not expect.
fn unexpected(what: impl Into<String>) -> Error {
    Error::Gateway(what.into())
}

fn not_open() -> Error {
    unexpected("no session is open")
}

/// What mends a gateway that lacks something which later releases have.
fn update_remedy(home: &Home) -> String {
    format!("run `hermes update`, and then `{}`", home.command("gateway restart"))
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
