//! The shapes that `opencode serve` and `opencode run` both print.

use serde::Deserialize;

use crate::coder::count::Count;
use crate::coder::model::Usage;

/// The variable that holds a configuration on top of the user's files.
pub const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// `input` leaves out the cache, and `output` the reasoning.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    input: Count,
    output: Count,
    reasoning: Count,
    cache: CacheTokens,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CacheTokens {
    read: Count,
    write: Count,
}

impl From<Tokens> for Usage {
    fn from(Tokens { input, output, reasoning, cache }: Tokens) -> Self {
        Self {
            input: input.get() + cache.read.get() + cache.write.get(),
            cached: cache.read.get(),
            cache_written: cache.write.get(),
            output: output.get() + reasoning.get(),
            reasoning: reasoning.get(),
            estimated: false,
        }
    }
}

/// Why a step of the model ended.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finish {
    Stop,
    ToolCalls,
    Length,
    ContentFilter,
    #[default]
    #[serde(other)]
    Other,
}

/// An error of either generation. The first has a `name`, and its details under `data`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Problem {
    #[serde(alias = "type")]
    pub name: String,
    data: Option<Details>,
    #[serde(flatten)]
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    message: Option<String>,
    #[serde(alias = "statusCode")]
    pub status: Option<u64>,
    pub retry_after_ms: Option<u64>,
    pub response_headers: Option<Headers>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Headers {
    pub retry_after: Option<String>,
}

impl Problem {
    pub fn details(&self) -> &Details {
        self.data.as_ref().unwrap_or(&self.details)
    }

    pub fn words(&self) -> &str {
        self.details().message.as_deref().unwrap_or(&self.name)
    }

    pub fn is_logged_out(&self) -> bool {
        match self.details().status {
            Some(401) => true,
            _ => matches!(self.name.as_str(), "ProviderAuthError" | "provider.auth"),
        }
    }
}
