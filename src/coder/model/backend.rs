//! What a CLI implements in order to run as a model.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::aliases::NameRules;
use super::error::Error;
use super::login::Login;
use super::program::{Program, SetupError};
use super::prompt::Prompt;
use super::sink::{Ending, Sink};
use super::tasks::Tasks;

/// What stands in for a context length that the CLI does not tell.
const ASSUMED_WINDOW: u64 = 128_000;
/// What stands in for an output limit that the CLI does not tell.
const ASSUMED_OUTPUT: u64 = 16_000;

/// Makes a backend, without starting a process.
pub type OpenBackend = fn(Arc<Program>, Tasks) -> Result<Box<dyn Backend>, SetupError>;

/// Wherever `model` is `None`, the CLI's own default is meant.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The models that the CLI offers.
    async fn names(&self) -> Result<Vec<String>, Error>;

    async fn limits(&self, model: Option<&str>) -> Result<Limits, Error>;

    /// Asks the provider once. Every wait goes through [`Sink::watch`].
    async fn answer(
        &self,
        model: Option<&str>,
        prompt: &Prompt,
        sink: &Sink,
    ) -> Result<Ending, Error>;

    /// Fails, and says how to log in, if the CLI is logged out. Asks no model.
    async fn login(&self) -> Result<Login, Error> {
        Ok(Login::Unknown)
    }

    /// `None` if tools and calls travel as text. Otherwise `answer` is given a prompt in which the
    /// names keep to these rules, and each call has an id of its own and one result.
    fn name_rules(&self) -> Option<&'static NameRules> {
        None
    }

    /// Starts in the background what the next prompt would have to wait for.
    fn prepare(&self, _model: Option<&str>) {}

    /// What the provider last said about the account's rate limits.
    fn quota(&self) -> Option<Value> {
        None
    }
}

/// The sizes of a model, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub window: u64,
    pub output: u64,
}

impl Limits {
    pub fn new(window: Option<u64>, output: Option<u64>) -> Self {
        let known = |size: Option<u64>| size.filter(|size| *size > 0);
        Self {
            window: known(window).unwrap_or(ASSUMED_WINDOW),
            output: known(output).unwrap_or(ASSUMED_OUTPUT),
        }
    }
}
