//! Who pays for a CLI's answers.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    Subscription {
        /// Whether the provider may charge for another program's requests on top of the plan.
        may_cost_extra: bool,
    },
    Key {
        /// Where the CLI takes it from, such as the name of a variable.
        source: String,
        /// Whether a subscription would pay if the key were not there.
        displaces_subscription: bool,
    },
    Cloud {
        /// The variable that chooses it.
        variable: &'static str,
    },
    /// The CLI does not tell.
    Unknown,
}

impl Login {
    pub fn key(source: impl Into<String>) -> Self {
        Self::Key { source: source.into(), displaces_subscription: false }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subscription { may_cost_extra: false } => {
                write!(formatter, "a subscription will be billed")
            }
            Self::Subscription { may_cost_extra: true } => write!(
                formatter,
                "your subscription's account will be billed, possibly as extra usage on top of the plan"
            ),
            Self::Key { source, displaces_subscription: false } => {
                write!(formatter, "an API key will be billed, from {source}")
            }
            Self::Key { source, displaces_subscription: true } => write!(
                formatter,
                "an API key will be billed, from {source}; remove it to use your subscription"
            ),
            Self::Cloud { variable } => {
                write!(formatter, "a cloud account will be billed, because of {variable}")
            }
            Self::Unknown => write!(formatter, "the CLI does not tell how its provider bills"),
        }
    }
}
