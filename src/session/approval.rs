//! Asks the host's user whether a call may run.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ts_rs::TS;

use super::{Host, Question};
use crate::bridge::{Call, Danger};
use crate::hermes::tools::{Access, Tool};

const DENIED: &str = "The user did not approve this call. Do not try it again, or in another way.";

/// What the host is asked about, with [`Question::Approve`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Approvals {
    /// Nobody is asked, so Hermes refuses a command that it finds dangerous.
    #[default]
    None,
    /// Each command that Hermes finds dangerous.
    DangerousCommands,
    /// Each call that has an effect. Hermes then does not ask about the command as well.
    Effects,
}

/// A call that runs only if the host answers `true`.
#[derive(Debug, Serialize, TS)]
pub struct ApprovalRequest {
    /// The tool, such as `terminal` or `write_file`.
    pub name: String,
    #[ts(type = "Record<string, unknown>")]
    pub args: Value,
    /// Why Hermes finds the command dangerous, under [`Approvals::DangerousCommands`].
    #[serde(skip)]
    pub danger: Option<String>,
}

impl Approvals {
    /// Lets a call run, or gives the refusal that the model is told. What a tool of the host does
    /// is not known, so each counts as having an effect.
    pub(super) async fn admit(self, call: &Call, host: &dyn Host) -> Result<(), String> {
        let Call { tool_name: name, args, is_hosts, .. } = call;
        let has_effect = *is_hosts || matches!(Tool::named(name).access(args), Access::Acts(_));
        if self != Self::Effects || !has_effect {
            return Ok(());
        }
        let request = ApprovalRequest { name: name.clone(), args: args.clone(), danger: None };
        if is_approved(request, host).await { Ok(()) } else { Err(DENIED.into()) }
    }

    /// Whether a command that Hermes is about to refuse may run after all.
    pub(super) async fn confirm(self, Danger { command, reason }: Danger, host: &dyn Host) -> bool {
        let args = json!({ "command": command });
        let request = ApprovalRequest { name: "terminal".into(), args, danger: Some(reason) };
        self == Self::DangerousCommands && is_approved(request, host).await
    }
}

async fn is_approved(request: ApprovalRequest, host: &dyn Host) -> bool {
    host.answer(Question::Approve(request)).await == Ok(true)
}
