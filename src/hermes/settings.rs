//! The plugin's settings: what the user set, then the environment, then the default.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use crate::process::Environment;

const MAX_TURNS: u64 = 12;
const TIMEOUT_MS: u64 = 300_000;
const TASK_MAX_TURNS: u64 = 90;
const TASK_TIMEOUT_MS: u64 = 90 * 60_000;
/// Well below the time after which a gateway gives up on an MCP call.
const TOOL_WAIT_MS: u64 = 100_000;
/// A review makes up to 16 model calls, and usually three or four.
const REVIEW_WAIT_MS: u64 = 180_000;

/// Resolved settings. Serialised, a key without a default is absent unless it was set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "HermesCliSettings", optional_fields)]
pub struct Settings {
    pub binary_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    pub max_turns: u64,
    pub yolo: bool,
    pub cli_timeout_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// Absent, or `"auto"`, leaves the choice to each session.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional, type = r#""auto" | "chat" | "acp" | "gateway""#)]
    pub transport: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_max_turns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_unenforced_rules: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_wait_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cold_start: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_review: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    review_wait_ms: Option<u64>,
    /// The most tokens that a session may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional, type = "number | string")]
    pub budget_tokens: Option<Value>,
    /// The most US dollars that a session may spend.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional, type = "number | string")]
    pub budget_usd: Option<Value>,
}

impl Settings {
    /// Takes each setting from `set`, an object with the keys of `docs/settings.md`, or else from its
    /// variable in `env`, or else its default.
    pub fn resolve(set: &Value, env: &Environment) -> Self {
        let sources = Sources { set, env };
        let chosen = |key, variable| sources.text(key, variable, |text| !is_auto(text));
        let text = |key, variable| sources.text(key, variable, |_| true);
        Self {
            binary_path: text("binaryPath", "HERMES_BIN").unwrap_or_else(|| "hermes".into()),
            model: text("model", "HERMES_MODEL_ID"),
            provider: chosen("provider", "HERMES_PROVIDER"),
            max_turns: sources.number("maxTurns", "HERMES_MAX_TURNS").unwrap_or(MAX_TURNS),
            yolo: sources.flag("yolo", "HERMES_YOLO").unwrap_or(false),
            cli_timeout_ms: sources
                .number("cliTimeoutMs", "HERMES_CLI_TIMEOUT_MS")
                .unwrap_or(TIMEOUT_MS),
            profile: text("profile", "HERMES_PROFILE"),
            transport: chosen("transport", "HERMES_TRANSPORT").map(|name| name.to_lowercase()),
            task_max_turns: sources.number("taskMaxTurns", "HERMES_TASK_MAX_TURNS"),
            task_timeout_ms: sources.number("taskTimeoutMs", "HERMES_TASK_TIMEOUT_MS"),
            allow_unenforced_rules: sources
                .flag("allowUnenforcedRules", "HERMES_ALLOW_UNENFORCED_RULES"),
            tool_wait_ms: sources.number("toolWaitMs", "HERMES_TOOL_WAIT_MS"),
            cold_start: sources.flag("coldStart", "HERMES_COLD_START"),
            skip_review: sources.flag("skipReview", "HERMES_SKIP_REVIEW"),
            review_wait_ms: sources.number("reviewWaitMs", "HERMES_REVIEW_WAIT_MS"),
            budget_tokens: sources.as_given("budgetTokens", "HERMES_BUDGET_TOKENS"),
            budget_usd: sources.as_given("budgetUsd", "HERMES_BUDGET_USD"),
        }
    }

    /// The same settings with the room that a task needs.
    pub fn for_task(self) -> Self {
        Self {
            max_turns: self.task_max_turns.unwrap_or(self.max_turns.max(TASK_MAX_TURNS)),
            cli_timeout_ms: self
                .task_timeout_ms
                .unwrap_or(self.cli_timeout_ms.max(TASK_TIMEOUT_MS)),
            ..self
        }
    }

    /// The same settings for a session that no other will follow, so that a spare would be wasted.
    pub fn without_spare(self) -> Self {
        Self { cold_start: Some(true), ..self }
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.cli_timeout_ms)
    }

    /// Whether a session may run although its rules cannot be held.
    pub fn allows_unenforced_rules(&self) -> bool {
        self.allow_unenforced_rules == Some(true)
    }

    /// How long an MCP call waits for a host tool before the model is told to ask again.
    pub fn tool_wait(&self) -> Duration {
        Duration::from_millis(self.tool_wait_ms.unwrap_or(TOOL_WAIT_MS))
    }

    /// How long Hermes may go on with its background review after its session is closed.
    pub fn review_wait(&self) -> Duration {
        Duration::from_millis(self.review_wait_ms.unwrap_or(REVIEW_WAIT_MS))
    }

    /// `hermes[/provider][/model]`
    pub fn describe_model(&self) -> String {
        let parts = [Some("hermes"), self.provider.as_deref(), self.model.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }
}

/// Fusion's settings card saves "auto" when untouched. Passed on, it overrides Hermes's own choice.
fn is_auto(text: &str) -> bool {
    text.eq_ignore_ascii_case("auto")
}

struct Sources<'a> {
    set: &'a Value,
    env: &'a Environment,
}

impl Sources<'_> {
    fn text(&self, key: &str, variable: &str, counts: fn(&str) -> bool) -> Option<String> {
        let set = self.set[key].as_str().map(str::trim).filter(|text| !text.is_empty());
        set.into_iter().chain(self.env.setting(variable)).find(|text| counts(text)).map(Into::into)
    }

    fn number(&self, key: &str, variable: &str) -> Option<u64> {
        let from_text = || self.text(key, variable, |_| true)?.parse().ok().and_then(whole);
        self.set[key].as_f64().and_then(whole).or_else(from_text)
    }

    /// For a setting whose bad value is refused later, because no default could stand in for it.
    fn as_given(&self, key: &str, variable: &str) -> Option<Value> {
        let value = &self.set[key];
        if value.is_null() || value.is_string() || *value == 0 {
            return self.text(key, variable, |_| true).map(Value::from);
        }
        Some(value.clone())
    }

    fn flag(&self, key: &str, variable: &str) -> Option<bool> {
        self.set[key].as_bool().or_else(|| {
            let text = self.text(key, variable, |_| true)?;
            Some(text == "1" || text.eq_ignore_ascii_case("true"))
        })
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is in range")]
fn whole(number: f64) -> Option<u64> {
    const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
    (number.is_finite() && number > 0.0).then(|| number.ceil().min(MAX_SAFE_INTEGER) as u64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(set: &Value, env: &[(&str, &str)]) -> Settings {
        Settings::resolve(set, &env.iter().copied().collect())
    }

    #[test]
    fn an_untouched_settings_card_hides_no_variable() {
        let card = json!({ "binaryPath": "", "model": " ", "provider": "auto", "profile": "" });
        let env = [("HERMES_PROVIDER", "nous"), ("HERMES_MODEL_ID", " m ")];
        assert_eq!(resolve(&card, &env), resolve(&json!({}), &env));
        assert_eq!(resolve(&card, &env).describe_model(), "hermes/nous/m");
        assert_eq!(resolve(&card, &[("HERMES_PROVIDER", "Auto")]).provider, None);
    }

    #[test]
    fn a_bad_number_falls_to_the_variable_and_a_bad_string_to_the_default() {
        let cases = [
            (json!(3), 3),
            (json!(" 4 "), 4),
            (json!(0.5), 1),
            (json!(0), 7),
            (json!(-1), 7),
            (json!(""), 7),
            (json!("many"), 12),
            (json!("inf"), 12),
        ];
        for (set, turns) in cases {
            let settings = resolve(&json!({ "maxTurns": set }), &[("HERMES_MAX_TURNS", "7")]);
            assert_eq!(settings.max_turns, turns, "{set}");
        }
    }

    #[test]
    fn only_one_and_true_switch_a_flag_on() {
        for (set, yolo) in [(json!(false), false), (json!("TRUE"), true), (json!("yes"), false)] {
            assert_eq!(resolve(&json!({ "yolo": set }), &[("HERMES_YOLO", "1")]).yolo, yolo);
        }
    }

    #[test]
    fn a_task_gets_its_own_limits_or_the_larger_of_the_defaults_and_the_chats() {
        let limits = |set| {
            let settings = resolve(&set, &[]).for_task();
            (settings.max_turns, settings.cli_timeout_ms)
        };
        assert_eq!(limits(json!({ "maxTurns": 12, "cliTimeoutMs": 300_000 })), (90, 5_400_000));
        assert_eq!(limits(json!({ "maxTurns": 200, "cliTimeoutMs": 9e6 })), (200, 9_000_000));
        assert_eq!(limits(json!({ "taskMaxTurns": 2, "taskTimeoutMs": 5 })), (2, 5));
    }
}
