//! Fusion's action gate: whether its policy allows a call, blocks it or asks for an approval.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use super::action::Action;
use crate::hermes::tools::{self, Category};
use crate::session::{Host, Question};

/// How long Fusion lets an approval wait to be used.
const APPROVAL_LIFE_MS: f64 = 3_600_000.0;

#[derive(Hash, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "GateRules", optional_fields)]
pub struct Gate {
    #[serde(default)]
    agent_id: String,
    task_id: Option<String>,
    run_id: Option<String>,
    #[ts(inline)]
    permission_policy: Rules,
    #[ts(inline)]
    workflow_authority: Option<Authority>,
}

#[derive(Hash, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
struct Rules {
    #[serde(default)]
    #[ts(type = "Partial<Record<string, string>>")]
    rules: BTreeMap<String, Disposition>,
    #[serde(default)]
    #[ts(type = "Partial<Record<string, string>>", optional)]
    tool_rules: BTreeMap<String, Disposition>,
}

#[derive(Hash, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
#[expect(clippy::struct_field_names, reason = "Fusion names these fields")]
struct Authority {
    principal_agent_id: String,
    task_id: Option<String>,
    run_id: Option<String>,
}

/// What a rule says, from mild to strict. A value that a later Fusion adds counts as `Block`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
enum Disposition {
    Allow,
    RequireApproval,
    #[serde(other)]
    Block,
}

/// The gate's verdict on a call, in the shape that Fusion stores with an approval request.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "GateDecision")]
pub struct Decision {
    disposition: Disposition,
    #[serde(flatten)]
    action: Action,
    summary: String,
    approval_dedupe_key: String,
    metadata: BTreeMap<&'static str, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Approval {
    id: String,
    status: String,
    /// The time since the approver decided.
    age_ms: Option<f64>,
}

impl Gate {
    /// Whether the policy holds back anything that Hermes's own tools can do.
    pub fn is_restrictive(&self) -> bool {
        let Rules { tool_rules, .. } = &self.permission_policy;
        // Fusion gates its `fn_` tools itself, and ignores rules for its four reading tools.
        let is_hermes = |tool: &str| {
            tool == "fn_web_fetch"
                || !tool.starts_with("fn_") && !matches!(tool, "read" | "grep" | "find" | "ls")
        };
        Category::ALL.into_iter().any(|category| self.rule_for(category) != Disposition::Allow)
            || tool_rules.iter().any(|(tool, rule)| *rule != Disposition::Allow && is_hermes(tool))
    }

    /// Whether a rule names this very tool of Hermes.
    pub fn has_rule_for(&self, tool: &str) -> bool {
        self.rule_by_name(tool).is_some()
    }

    /// Whether a tool of Hermes that writes files may run without a question.
    pub fn allows_writing(&self, tool: &str) -> bool {
        let by_name = self.rule_by_name(tool).copied();
        by_name.unwrap_or_else(|| self.rule_for(Category::FileWriteDelete)) == Disposition::Allow
    }

    /// Whether neither an approval nor a workflow's authority could let these actions run.
    pub fn blocks(&self, tool: &str, actions: Vec<Action>) -> bool {
        let decision = self.decide(tool, actions).filter(|_| !self.has_authority());
        decision.is_some_and(|decision| decision.disposition == Disposition::Block)
    }

    /// Lets a call with these actions run, or gives the refusal that the model is told.
    pub async fn admit(
        &self,
        tool: &str,
        args: &Value,
        actions: Vec<Action>,
        host: &dyn Host,
    ) -> Result<(), String> {
        let Some(decision) = self.decide(tool, actions) else { return Ok(()) };
        if self.has_authority() && host.answer(Question::IsAuthorityLive).await == Ok(true) {
            return Ok(());
        }
        if decision.disposition == Disposition::Block {
            let category: &str = decision.action.category.into();
            return Err(format!(
                "Blocked by this agent's permission policy in Fusion ({category}: {}).",
                decision.action.operation
            ));
        }
        seek_approval(decision, args, host).await.unwrap_or_else(|error| {
            Err(format!("Blocked: this needs approval, and Fusion could not ask for it ({error})."))
        })
    }

    /// The verdict on the strictest action, or `None` if the rules allow them all.
    fn decide(&self, tool: &str, actions: Vec<Action>) -> Option<Decision> {
        let Rules { tool_rules, .. } = &self.permission_policy;
        let by_name = self.rule_by_name(tool);
        let disposed = actions.into_iter().map(|action| {
            let own = by_name.or_else(|| tool_rules.get(&action.tool_name));
            (own.copied().unwrap_or_else(|| self.rule_for(action.category)), action)
        });
        let (disposition, action) = disposed.rev().max_by_key(|(disposition, _)| *disposition)?;
        let resource = action.resource_id.as_deref().unwrap_or_default();
        let scope =
            self.task_id.as_deref().map(str::trim).filter(|id| !id.is_empty()).unwrap_or(resource);
        let Action { tool_name, category, resource_type, operation, .. } = &action;
        let key = [
            &self.agent_id,
            scope,
            tool_name,
            (*category).into(),
            resource_type,
            resource,
            operation,
        ]
        .join("|");
        let summary = format!("{tool_name}: {operation}");
        let metadata = [("hermesTool", tool.into())].into();
        (disposition != Disposition::Allow).then_some(Decision {
            disposition,
            action,
            summary,
            approval_dedupe_key: key,
            metadata,
        })
    }

    /// The rule that names this tool. If its former and present names each have one, the stricter.
    fn rule_by_name(&self, tool: &str) -> Option<&Disposition> {
        tools::names(tool).filter_map(|name| self.permission_policy.tool_rules.get(name)).max()
    }

    /// As in Fusion, a category without a rule needs approval.
    fn rule_for(&self, category: Category) -> Disposition {
        let rule = self.permission_policy.rules.get(<&str>::from(category));
        rule.copied().unwrap_or(Disposition::RequireApproval)
    }

    fn has_authority(&self) -> bool {
        self.workflow_authority.as_ref().is_some_and(|authority| {
            (&authority.principal_agent_id, &authority.task_id, &authority.run_id)
                == (&self.agent_id, &self.task_id, &self.run_id)
        })
    }
}

/// Spends an approval that has been given, or asks for one. Nothing waits for the approver: Fusion
/// pauses the task, and a later session repeats the call. The outer error is a failure of the host.
async fn seek_approval(
    decision: Decision,
    args: &Value,
    host: &dyn Host,
) -> Result<Result<(), String>, String> {
    let latest: Option<Approval> =
        host.answer(Question::FindApproval(decision.approval_dedupe_key.clone())).await?;
    let id = match latest {
        Some(Approval { status, .. }) if status == "denied" => {
            return Ok(Err("The approver in Fusion denied this. Do not try it again.".into()));
        }
        Some(Approval { id, status, age_ms })
            if status == "approved" && age_ms.is_none_or(|age| age <= APPROVAL_LIFE_MS) =>
        {
            // The approval is spent before the call runs, so that a crash cannot make it run twice.
            host.ask(Question::CompleteApproval(id)).await?;
            return Ok(Ok(()));
        }
        Some(Approval { id, status, .. }) if status == "pending" => Some(id),
        _ => {
            host.answer(Question::CreateApproval { decision: decision.clone(), args: args.clone() })
                .await?
        }
    };
    let name = id.clone().unwrap_or_else(|| "pending".into());
    if let Some(id) = id {
        host.ask(Question::PauseForApproval { id, decision }).await?;
    }
    Ok(Err(format!(
        "This needs approval in Fusion (request {name}). Stop and wait for the decision; try nothing else instead."
    )))
}
