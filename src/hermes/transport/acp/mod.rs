//! The `acp` transport: one long-lived `hermes acp` for each session.
//!
//! The Agent Client Protocol only opens the session and carries its prompts. The companion builds
//! the agent, and reports all that happens in a turn, so this transport needs it.

mod open;
mod permission;
mod process;
mod protocol;
mod turn;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;

use super::companion::{self, Plugins};
use super::overlay::Overlay;
use super::{Offers, Opened, Setup, Situation, Tools, Transport, Turn};
use crate::bridge::Role;
use crate::hermes::profile::keys;
use crate::hermes::{Error, Event, Reply, Sink};
use process::AcpProcess;

/// A Hermes that is slower to answer a ping is busy, not gone.
const PING_WAIT: Duration = Duration::from_secs(1);
/// Time for the profile's hooks and its memory provider as a session ends, and after a stopped turn.
const END_WAIT: Duration = Duration::from_secs(30);
const STOPPED_END_WAIT: Duration = Duration::from_secs(2);
const YOLO: &str = "HERMES_YOLO_MODE";

pub struct Acp {
    setup: Setup,
    /// Present from the start of [`Transport::open`] on.
    process: Option<AcpProcess>,
    /// Present once the session is open.
    session: Option<String>,
    /// The request of a prompt that has not ended. Hermes would queue every later one behind it.
    unfinished: Option<u64>,
    /// The temporary files that the process reads.
    files: Option<(Overlay, Plugins)>,
}

#[async_trait]
impl Transport for Acp {
    fn offers(situation: &Situation<'_>) -> Option<Offers> {
        let Situation { target, features, has_companion, .. } = *situation;
        // On a Hermes with a gateway, `acp` would start that gateway with our environment.
        (has_companion && features.acp && !features.gateway).then(|| Offers {
            stays_open: true,
            carries_prompt: true,
            takes_servers: features.mcp,
            resumes_any: true,
            ignored_key: keys::only_for_chat(&target.config),
            ..Offers::default()
        })
    }

    fn new(setup: Setup) -> Self {
        Self { setup, process: None, session: None, unfinished: None, files: None }
    }

    async fn open(&mut self) -> Result<Opened, Error> {
        let setup @ Setup { target, .. } = &self.setup;
        let bridge = setup.bridge.as_deref().ok_or_else(not_open)?;
        let read_only = setup.tools != Tools::All;
        let mut launch = target.launch(read_only).args(["acp"]);
        let mut overlay = Overlay::for_session(setup);
        // The command has no `--yolo`.
        if read_only || target.settings.yolo {
            let yolo = if read_only { "0" } else { "1" };
            launch = launch.env(YOLO, yolo);
            overlay.keep_variable(YOLO, yolo);
        }
        let role = Role::Acp(companion::agent_flags(&target.settings));
        let (launch, plugins) =
            companion::bring(launch, target, &mut overlay, bridge, role).await?;
        let launch = overlay.apply(launch);
        let (overlay, _) = self.files.insert((overlay, plugins));

        let process = self.process.insert(AcpProcess::start(launch, setup).await?);
        let (session, opened) = open::open(process, setup, bridge).await?;
        self.session = Some(session);
        if !read_only {
            // Hermes has read the overlay by now, and commands are about to run.
            overlay.give_way();
        }
        Ok(opened)
    }

    fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    async fn run(&mut self, turn: Turn<'_>) -> Result<Reply, Error> {
        let Self { setup, process: Some(process), session: Some(session), unfinished, .. } = self
        else {
            return Err(not_open());
        };
        let bridge = setup.bridge.as_deref().ok_or_else(not_open)?;
        (turn.emit)(Event::Session(session.clone()));
        let request = *unfinished.insert(turn::send(process, session, turn.prompt));
        let ended = turn::wait(process, request, setup).await;
        ended.map_err(|error| companion::explain(error, bridge))?;
        *unfinished = None;
        turn::outcome(bridge.take_turn_end().ok_or_else(|| companion::absence(bridge))?)
    }

    async fn cancel(&mut self, _: Sink<'_>) {
        let Some(process) = &mut self.process else { return };
        if let (Some(request), Some(session)) = (self.unfinished, &self.session) {
            turn::cancel(process, session, request).await;
        }
        // A cancelled Hermes cannot be relied on to take another prompt.
        self.end(STOPPED_END_WAIT).await;
    }

    fn is_reusable(&mut self) -> bool {
        let is_alive = |process: &mut AcpProcess| process.child.wait().now_or_never().is_none();
        self.session.is_some()
            && self.unfinished.is_none()
            && self.process.as_mut().is_some_and(is_alive)
    }

    /// The system may not say yet that Hermes has died, but a request finds out.
    async fn responds(&mut self) -> bool {
        let Some(process) = &mut self.process else { return false };
        !matches!(tokio::time::timeout(PING_WAIT, process.ping()).await, Ok(Err(_)))
    }

    async fn end_commands(&mut self) -> bool {
        let Some(process) = &mut self.process else { return false };
        process.child.stop_descendants().await
    }

    async fn close(&mut self) {
        self.end(END_WAIT).await;
    }
}

impl Acp {
    /// Lets Hermes remove its temporary files and run the profile's hooks, then ends what is left.
    async fn end(&mut self, wait: Duration) {
        let Some(process) = &mut self.process else { return };
        if let (Some(bridge), Some(_)) = (&self.setup.bridge, &self.session) {
            bridge.dismiss();
            let _ = tokio::time::timeout(wait, process.child.wait()).await;
        }
        process.child.stop().await;
        self.files = None;
    }
}

fn not_open() -> Error {
    Error::Protocol("the session was not opened with the companion".into())
}
