//! Which settings limit a session's prompts, and what a person is told at a limit.

use super::{Host, Options};
use crate::hermes::{Error, Event, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limits {
    /// `maxTurns` and `cliTimeoutMs`.
    Program,
    /// `taskMaxTurns` and `taskTimeoutMs`.
    Task,
    /// Those of a task. A person reads the reply, and no log.
    Chat,
}

impl Limits {
    pub fn of(options: &Options) -> Self {
        match (options.is_work(), options.is_fusions_chat()) {
            (true, _) => Self::Task,
            (_, true) => Self::Chat,
            _ => Self::Program,
        }
    }

    pub fn apply(self, settings: Settings) -> Settings {
        if self == Self::Program { settings } else { settings.for_task() }
    }

    /// Tells the host that a prompt has used all its model calls.
    pub fn report_turns(self, max_turns: u64, host: &dyn Host) {
        let setting = if self == Self::Program { "maxTurns" } else { "taskMaxTurns" };
        let notice = format!("stopped at its limit of {max_turns} model calls; raise `{setting}`");
        host.emit(Event::Warning(format!("the turn {notice}")));
        if self == Self::Chat {
            let text =
                format!("\n\n(Hermes {notice} in the plugin's settings, or ask it to go on.)");
            host.emit(Event::Text(text));
        }
    }

    /// Adds the name of the setting to a time-out.
    pub fn explain(self, error: Error) -> Error {
        let setting = if self == Self::Program { "cliTimeoutMs" } else { "taskTimeoutMs" };
        match error {
            Error::TimedOut(limit) => Error::OutOfTime { limit, setting },
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_fusions_tasks_and_chats_get_the_limits_of_a_task() {
        let (tool, log) = (|name| json!([{ "name": name }]), json!({ "entries": [] }));
        let cases = [
            (json!({}), Limits::Program),
            (json!({ "log": log, "customTools": tool("fn_note") }), Limits::Program),
            (json!({ "sessionPurpose": "terminal", "log": log }), Limits::Program),
            (json!({ "sessionPurpose": "notes", "customTools": tool("note") }), Limits::Program),
            (json!({ "sessionPurpose": "executor", "log": log }), Limits::Chat),
            (
                json!({ "sessionPurpose": "heartbeat", "customTools": tool("fn_note") }),
                Limits::Chat,
            ),
            (json!({ "sessionPurpose": "executor", "log": log, "taskId": "KB-1" }), Limits::Task),
        ];
        for (options, limits) in cases {
            assert_eq!(Limits::of(&Options::deserialize(&options).unwrap()), limits, "{options}");
        }
    }
}
