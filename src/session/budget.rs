//! What a session may spend, and what it has spent. It does no I/O.

use parking_lot::Mutex;
use serde::de::{Error as _, Unexpected};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use ts_rs::TS;

use crate::hermes::{Error, Settings, Usage};

/// The most that a session may spend, with its sub-agents and its forks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, TS)]
#[serde(default, deny_unknown_fields, expecting = "{ tokens, usd }")]
#[ts(optional_fields)]
pub struct Budget {
    /// Tokens of all kinds: read, written and cached.
    #[serde(deserialize_with = "positive")]
    pub tokens: Option<f64>,
    /// US dollars, by Hermes's estimate.
    #[serde(deserialize_with = "positive")]
    pub usd: Option<f64>,
}

/// What some model calls have used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spending {
    pub usage: Usage,
    /// How many calls the companion has reported.
    calls: u64,
    usd: f64,
    /// Hermes could not price one of the calls, so `usd` is too low.
    has_unpriced_call: bool,
}

/// A budget, and what has been spent of it.
pub struct Ledger {
    budget: Budget,
    pub spent: Mutex<Spending>,
}

impl Budget {
    /// Takes each limit that is missing from the settings.
    pub(super) fn or_of(self, settings: &Settings) -> Result<Self, Error> {
        Ok(Self {
            tokens: self.tokens.or(limit_of("budgetTokens", settings.budget_tokens.as_ref())?),
            usd: self.usd.or(limit_of("budgetUsd", settings.budget_usd.as_ref())?),
        })
    }

    pub(super) fn is_set(self) -> bool {
        self != Self::default()
    }
}

impl Spending {
    /// Notes a model call, and what it has cost if Hermes knows.
    pub fn add_call(&mut self, usd: Option<f64>) {
        self.calls += 1;
        self.usd += usd.unwrap_or_default();
        self.has_unpriced_call |= usd.is_none();
    }

    pub fn cost_usd(&self) -> Option<f64> {
        (self.calls > 0 && !self.has_unpriced_call).then_some(self.usd)
    }
}

impl Ledger {
    pub fn new(budget: Budget) -> Self {
        Self { budget, spent: Mutex::default() }
    }

    /// Whether another model call may be made. `unpriced` names its model, if Hermes has no price.
    #[expect(clippy::cast_precision_loss, reason = "no session comes near 2^53 tokens")]
    pub fn admit(&self, unpriced: Option<&str>) -> Result<(), Error> {
        let (Budget { tokens, usd }, spent) = (self.budget, *self.spent.lock());
        let used = spent.usage.total();
        if let Some(limit) = tokens.filter(|limit| used as f64 >= *limit) {
            return Err(Error::BudgetExceeded(format!("{used} of {limit} tokens")));
        }
        if let Some(limit) = usd.filter(|limit| spent.usd >= *limit) {
            return Err(Error::BudgetExceeded(format!("${:.4} of ${limit}", spent.usd)));
        }
        if self.budget.is_set() && spent.calls > 0 && used == 0 {
            let reason = "the provider does not say how many tokens a call uses. Choose another";
            return Err(Error::unenforceable("the budget", reason));
        }
        match unpriced.or(spent.has_unpriced_call.then_some("one of the session's calls")) {
            Some(what) if usd.is_some() => Err(Error::unenforceable(
                "a budget in dollars",
                format!("Hermes knows no price for {what}. Give the budget in tokens"),
            )),
            _ => Ok(()),
        }
    }
}

/// JavaScript writes `NaN` as `null`, which therefore must not pass for "no limit".
fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Value::deserialize(deserializer)?.as_f64() {
        Some(limit) if limit > 0.0 => Ok(Some(limit)),
        _ => Err(D::Error::invalid_value(Unexpected::Other("the limit"), &"a number above 0")),
    }
}

/// A setting's limit. Zero is none, as for the other limits; a mistyped one is never ignored.
fn limit_of(name: &str, setting: Option<&Value>) -> Result<Option<f64>, Error> {
    let Some(setting) = setting else { return Ok(None) };
    match setting.as_f64().or_else(|| setting.as_str()?.parse().ok()) {
        Some(limit) if limit.is_finite() && limit >= 0.0 => Ok((limit > 0.0).then_some(limit)),
        _ => Err(Error::InvalidInput(format!(
            "the setting `{name}` is {setting}; give a plain number, or leave it blank"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::process::Environment;

    #[test]
    fn a_call_is_admitted_while_the_budget_is_known_to_last() {
        let (exceeded, unenforceable) = (Some("BUDGET_EXCEEDED"), Some("POLICY_UNENFORCEABLE"));
        let cases: [(_, &[_], _, _); 10] = [
            (json!({}), &[(0, None)], Some("m"), None),
            (json!({ "tokens": 100 }), &[(99, None)], Some("m"), None),
            (json!({ "tokens": 100 }), &[(60, None), (40, None)], None, exceeded),
            (json!({ "tokens": 100 }), &[(0, Some(0.0))], None, unenforceable),
            (json!({ "usd": 1 }), &[], None, None),
            (json!({ "usd": 1 }), &[(5, Some(0.5))], None, None),
            (json!({ "usd": 1, "tokens": 100 }), &[(5, Some(0.5)), (5, Some(0.5))], None, exceeded),
            (json!({ "usd": 1 }), &[], Some("m"), unenforceable),
            (json!({ "usd": 1 }), &[(5, None), (5, Some(0.1))], None, unenforceable),
            (json!({ "usd": 1 }), &[(5, Some(0.0))], None, None),
        ];
        for (budget, calls, unpriced, code) in cases {
            let ledger = Ledger::new(Budget::deserialize(&budget).unwrap());
            for (output, usd) in calls {
                let mut spent = ledger.spent.lock();
                spent.usage.output += output;
                spent.add_call(*usd);
            }
            let refusal = ledger.admit(unpriced).err().map(|error| error.code());
            assert_eq!(refusal, code, "{budget} {calls:?}");
        }
    }

    #[test]
    fn a_setting_gives_a_limit_or_none_or_an_error() {
        let cases = [
            (json!(0.5), Some(Some(0.5))),
            (json!(" 2 "), Some(Some(2.0))),
            (json!(0), Some(None)),
            (json!(""), Some(None)),
            (json!("0,5"), None),
            (json!("$5"), None),
            (json!("NaN"), None),
            (json!(-1), None),
            (json!(true), None),
        ];
        for (set, usd) in cases {
            let settings = Settings::resolve(&json!({ "budgetUsd": set }), &Environment::default());
            assert_eq!(Budget::default().or_of(&settings).ok().map(|it| it.usd), usd, "{set}");
        }
    }
}
