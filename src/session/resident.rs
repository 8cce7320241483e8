//! The Hermes that stays between a session's turns, with its bridge.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::Options;
use super::options::Server;
use super::plan::{Needs, Plan};
use crate::bridge::{self, Bridge};
use crate::hermes::acp::{Agent, Setup};
use crate::hermes::{ACP_REMEDY, Cause, Error, Target, Transport, companion};

pub struct Resident {
    pub agent: Agent,
    pub bridge: Option<Bridge>,
}

/// A resident, or one on its way. Dropping it ends the process.
pub struct Lodging {
    /// Equal only where one process would do for the other.
    pub fingerprint: u64,
    state: State,
}

enum State {
    Starting(AbortOnDropHandle<Result<Resident, Error>>),
    Ready(Box<Resident>),
}

pub fn fingerprint(target: &Target, options: &Options, plan: Plan) -> u64 {
    crate::digest::of(&(target.digest(), &options.tools, servers(options), &options.policy, plan))
}

/// A bridge for one process, if it will have any use for one.
pub async fn open_bridge(
    target: &Target,
    options: &Options,
    plan: Plan,
) -> Result<Option<Bridge>, Error> {
    if options.tools.is_empty() && !plan.companion {
        return Ok(None);
    }
    let toolset =
        if plan.transport == Transport::Acp { companion::ACP_TOOLSET } else { companion::NAME };
    let bridge = Bridge::open(bridge::Options {
        tools: Arc::clone(&options.tools),
        toolset: plan.companion.then_some(toolset),
        patience: target.settings.tool_wait(),
        is_unrestricted: !options.policy.read_only && !options.policy.is_restrictive(),
    });
    let failed = |error| {
        Error::failed(
            Cause::Unknown,
            None,
            &format!("no port on 127.0.0.1 could be opened for Hermes: {error}"),
        )
    };
    bridge.await.map(Some).map_err(failed)
}

pub fn link<'a>(
    bridge: Option<&'a Bridge>,
    options: &Options,
    plan: Plan,
) -> Option<companion::Link<'a>> {
    let address = bridge.filter(|_| plan.companion)?.companion_address();
    Some(companion::Link { address, must_load: Needs::of(options).rests_on_companion() })
}

impl Lodging {
    /// Starts Hermes in the background.
    pub fn start(
        target: Target,
        options: Arc<Options>,
        plan: Plan,
        resume: Option<String>,
        fingerprint: u64,
    ) -> Self {
        let starting = tokio::spawn(async move {
            Resident::start(&target, &options, plan, resume.as_deref()).await
        });
        Self { fingerprint, state: State::Starting(AbortOnDropHandle::new(starting)) }
    }

    pub fn of(resident: Resident, fingerprint: u64) -> Self {
        Self { fingerprint, state: State::Ready(Box::new(resident)) }
    }

    /// Whether it is, or may yet become, able to take a prompt.
    pub fn is_sound(&mut self) -> bool {
        match &mut self.state {
            State::Starting(_) => true,
            State::Ready(resident) => resident.agent.is_sound(),
        }
    }

    pub fn session(&self) -> Option<&str> {
        match &self.state {
            State::Starting(_) => None,
            State::Ready(resident) => Some(resident.agent.session()),
        }
    }

    pub async fn resident(self) -> Result<Resident, Error> {
        match self.state {
            State::Starting(starting) => {
                starting.await.unwrap_or_else(|error| Err(Error::Protocol(error.to_string())))
            }
            State::Ready(resident) => Ok(*resident),
        }
    }

    /// Waits until the process is gone, if it was up.
    pub async fn stop(self) {
        if let State::Ready(resident) = self.state {
            resident.agent.stop().await;
        }
    }
}

impl Resident {
    async fn start(
        target: &Target,
        options: &Options,
        plan: Plan,
        resume: Option<&str>,
    ) -> Result<Self, Error> {
        let bridge = open_bridge(target, options, plan).await?;
        let over_mcp = bridge.as_ref().filter(|_| !plan.companion);
        let mut servers = servers(options);
        servers.extend(over_mcp.map(Bridge::mcp_server));
        let companion = link(bridge.as_ref(), options, plan);
        let instructions = super::instructions::compose(options, plan);
        let read_only = options.policy.read_only;
        let setup = Setup {
            target,
            resume,
            instructions: &instructions,
            servers: &servers,
            read_only,
            companion,
        };
        let agent = Agent::start(&setup).await?;

        if companion.is_some_and(|link| link.must_load)
            && !bridge.as_ref().is_some_and(Bridge::is_greeted)
        {
            return Err(Error::failed(Cause::NoCompanion, None, "Fusion's companion did not load"));
        }
        if over_mcp.is_some_and(|bridge| !bridge.is_listed()) {
            return Err(Error::Unavailable {
                need: "Hermes did not fetch Fusion's tools over MCP",
                remedy: ACP_REMEDY,
            });
        }
        Ok(Self { agent, bridge })
    }
}

fn servers(options: &Options) -> Vec<Value> {
    options.servers.iter().map(Server::for_acp).collect()
}
