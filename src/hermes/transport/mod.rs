//! The ways of running a turn, and the list that a session chooses from.
//!
//! A transport is one folder that implements [`Transport`], and one entry in [`ALL`]. The session
//! above chooses among them by their [`Offers`], and knows nothing else of them.

pub(crate) mod acp;
pub mod chat;
pub(crate) mod companion;
mod edits;
pub mod gateway;
mod interface;
mod mcp_server;
mod overlay;
pub(crate) mod spare;

pub(crate) use interface::{Offers, Opened, Resume, Setup, Situation, Tools, Transport, Turn};
pub(crate) use mcp_server::{McpServer, Reach};

use futures_util::future::BoxFuture;

use super::profile::store::Cut;
use super::{Error, Target};

/// Of two that suit a session equally well, the earlier is taken.
pub const ALL: &[Kind] = &[
    Kind::of::<chat::Chat>("chat"),
    Kind::of::<acp::Acp>("acp"),
    Kind::of::<gateway::Gateway>("gateway"),
];

/// A transport as an entry of [`ALL`].
pub struct Kind {
    /// The value of the setting `transport`, which is also stored in checkpoints.
    pub name: &'static str,
    pub offers: fn(&Situation<'_>) -> Option<Offers>,
    pub lives_in_store: fn() -> bool,
    pub end_at: for<'a> fn(&'a Target, &'a str, &'a Cut) -> BoxFuture<'a, Option<String>>,
    pub create: fn(Setup) -> Box<dyn Transport>,
}

impl Kind {
    const fn of<T: Transport + 'static>(name: &'static str) -> Self {
        Self {
            name,
            offers: T::offers,
            lives_in_store: T::lives_in_store,
            end_at: |target, session, cut| T::end_at(target, session, cut),
            create: |setup| Box::new(T::new(setup)),
        }
    }
}

/// [`Transport::lives_in_store`], for the transport of this name.
pub fn lives_in_store(name: &str) -> bool {
    named(name).is_ok_and(|kind| (kind.lives_in_store)())
}

pub fn named(name: &str) -> Result<&'static Kind, Error> {
    ALL.iter().find(|kind| kind.name == name).ok_or_else(no_way_to_hermes)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|kind| kind.name)
}

pub fn no_way_to_hermes() -> Error {
    Error::unavailable("no transport reaches this Hermes", "see `fusion-hermes doctor`")
}
