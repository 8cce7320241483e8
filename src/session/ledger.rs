//! One account of a turn, from the two witnesses that it has: the transport and the companion.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::{Host, Options, policy};
use crate::bridge::{self, Bridge, Call, Report};
use crate::hermes::{Event, ToolCall, ToolResult, Usage};

pub struct Ledger<'a> {
    host: &'a dyn Host,
    options: &'a Options,
    facts: Mutex<Facts>,
}

#[derive(Default)]
pub struct Facts {
    pub session_id: Option<String>,
    /// A tool has run whose effect must not be repeated.
    pub has_acted: bool,
    /// The latest reply and provider error that the companion saw.
    pub reply: Option<String>,
    pub failure: Option<String>,
    /// The commands that a person has approved.
    pub approved: Vec<String>,
    open: Vec<Call>,
}

impl<'a> Ledger<'a> {
    pub fn new(host: &'a dyn Host, options: &'a Options) -> Self {
        Self { host, options, facts: Mutex::default() }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Passes on a transport's event, unless a better witness tells of the same.
    pub fn hear_transport(&self, event: Event, bridge: Option<&Bridge>) {
        match &event {
            Event::Session(id) => self.facts().session_id = Some(id.clone()),
            Event::ToolStart(_) | Event::ToolEnd(_) | Event::Usage(_)
                if bridge.is_some_and(Bridge::is_greeted) =>
            {
                return;
            }
            Event::ToolStart(ToolCall { name, .. }) | Event::ToolEnd(ToolResult { name, .. })
                if self.is_hosts(name) =>
            {
                return;
            }
            Event::ToolStart(call) => self.facts().has_acted |= policy::has_effect(&call.name),
            _ => {}
        }
        self.host.emit(event);
    }

    pub fn start(&self, call: &Call) {
        self.facts().open.push(call.clone());
        self.host.emit(Event::ToolStart(ToolCall {
            name: call.tool_name.clone(),
            args: call.args.clone(),
        }));
    }

    /// Ends the call that is most like this one. Older releases give calls no ids.
    pub fn end(&self, call: &Call, result: ToolResult) {
        let open = &mut self.facts().open;
        let namesakes =
            open.iter().enumerate().filter(|(_, other)| other.tool_name == call.tool_name);
        let likeness =
            |other: &Call| (other.tool_call_id == call.tool_call_id, other.args == call.args);
        if let Some((index, _)) = namesakes.rev().max_by_key(|(_, other)| likeness(other)) {
            open.remove(index);
            self.host.emit(Event::ToolEnd(result));
        }
    }

    pub fn hear_companion(&self, report: Report) {
        match report {
            // We blocked it, and have ended it.
            Report::Result { status: Some(status), .. } if status == "blocked" => {}
            Report::Result { call, result, .. } => {
                let text = if let Value::String(text) = result { text } else { result.to_string() };
                self.end(&call, ToolResult::of_hermes(call.tool_name.clone(), text));
            }
            Report::Usage { task_id, usage } => {
                self.facts().failure = None;
                // Older releases report no end for some tools. The agent has moved on from them.
                self.close(false, |call| call.task_id == task_id);
                let count = |key: &str| usage[key].as_u64().unwrap_or_default();
                self.host.emit(Event::Usage(Usage {
                    input: count("input_tokens"),
                    output: count("output_tokens"),
                    cache_read: count("cache_read_tokens"),
                    cache_write: count("cache_write_tokens"),
                }));
            }
            Report::Failure { status_code, error } => {
                let status =
                    status_code.map(|status| format!("HTTP {status}: ")).unwrap_or_default();
                self.facts().failure =
                    error["message"].as_str().map(|message| format!("{status}{message}"));
            }
            Report::Reply { assistant_response } => self.facts().reply = Some(assistant_response),
        }
    }

    /// Ends the calls that no result came for.
    pub fn close(&self, is_error: bool, which: impl Fn(&Call) -> bool) {
        for call in self.facts().open.extract_if(.., |call| which(call)) {
            self.host.emit(Event::ToolEnd(ToolResult {
                name: call.tool_name,
                is_error,
                text: String::new(),
            }));
        }
    }

    /// Whether this is Hermes's name for one of the host's tools over MCP.
    fn is_hosts(&self, name: &str) -> bool {
        let server = name.strip_prefix("mcp_").map(|rest| rest.trim_start_matches('_'));
        let Some(tool) = server.and_then(|rest| rest.strip_prefix(bridge::SERVER_NAME)) else {
            return false;
        };
        let plain = |name: &str| {
            name.replace(|each: char| !each.is_ascii_alphanumeric(), "_")
                .trim_start_matches('_')
                .to_owned()
        };
        self.options.tools.iter().any(|spec| plain(&spec.name) == plain(tool))
    }
}
