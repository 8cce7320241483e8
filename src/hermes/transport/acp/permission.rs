//! Answers Hermes's requests for permission, at once.

use serde::Deserialize;
use serde_json::{Value, json};

use super::protocol::{PermissionRequest, ToolCall};
use crate::hermes::transport::{Setup, Tools, edits};

/// The result for `session/request_permission`. Hermes reads an id it did not offer as a denial.
pub fn answer(setup: &Setup, params: Value) -> Value {
    let PermissionRequest { tool_call, options } = <_>::deserialize(params).unwrap_or_default();
    let kind = if allows(setup, &tool_call) { "allow_once" } else { "reject_once" };
    match options.into_iter().find(|option| option.kind == kind) {
        Some(option) => {
            json!({ "outcome": { "outcome": "selected", "optionId": option.option_id } })
        }
        None => json!({ "outcome": { "outcome": "cancelled" } }),
    }
}

/// Hermes asks about edits and about dangerous commands.
fn allows(setup: &Setup, call: &ToolCall) -> bool {
    match call.content.iter().find_map(|content| content.path.as_deref()) {
        Some(paths) => edits::may_edit(setup, paths),
        None => setup.tools == Tools::All && setup.target.settings.yolo,
    }
}
