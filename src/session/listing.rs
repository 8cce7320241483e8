//! Which tools the model is shown. Each listed tool is paid for in every request, so a session that
//! works by itself lists few, and leaves the others to Hermes's tool search.

use super::Options;
use super::options::FUSION_PREFIX;
use crate::bridge::{Listing, ToolSpec};
use crate::hermes::tools;

/// A host whose tools take no more bytes than this has them all listed.
const FEW_TOOLS_BYTES: usize = 8000;

/// How a tool is offered. It depends only on what all of a chat's sessions share, so that the list,
/// with which each request begins, stays in the provider's cache.
pub fn of(name: &str, options: &Options, may_review: bool) -> Listing {
    if options.has_tool(name) && !tools::is_built_in(name) {
        let is_optional = name.starts_with(FUSION_PREFIX)
            && options.tools.iter().map(size).sum::<usize>() > FEW_TOOLS_BYTES
            && !mentions(&options.system_prompt, name);
        return if is_optional { Listing::Searchable } else { Listing::Listed };
    }
    // The background review gets the session's list, and cannot search.
    let is_needed =
        tools::FOR_CODING.contains(&name) || may_review && tools::FOR_LEARNING.contains(&name);
    if name == tools::CLARIFY || options.policy.forbids(name) {
        Listing::Withheld
    } else if !options.is_work() {
        Listing::Usual
    } else if is_needed {
        Listing::Brief
    } else {
        Listing::Searchable
    }
}

/// The host's tools that the first prompt of a working session names. That prompt is Fusion's
/// instructions too, but Hermes is started before it is known. Every turn lists these tools, since
/// any turn may run in a new process.
pub fn named_in(prompt: &str, options: &Options) -> Vec<String> {
    let names = options.tools.iter().map(|tool| &tool.name);
    names.filter(|name| options.is_work() && mentions(prompt, name)).cloned().collect()
}

fn size(tool: &ToolSpec) -> usize {
    serde_json::to_vec(tool).map_or(0, |json| json.len())
}

fn mentions(text: &str, name: &str) -> bool {
    text.split(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_').any(|word| word == name)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::Listing::{Brief, Listed, Searchable, Usual, Withheld};
    use super::*;

    fn listings<const N: usize>(options: &Value, names: [&str; N]) -> [Listing; N] {
        let options = Options::deserialize(options).unwrap();
        names.map(|name| of(name, &options, options.task_id.is_some()))
    }

    #[test]
    fn of_many_tools_of_fusion_those_that_the_instructions_name_are_listed() {
        let names = ["fn_task_log", "fn_task_logs_read", "deploy"];
        let options = |description: &str| {
            let tools = names.map(|name| json!({ "name": name, "description": description }));
            json!({ "customTools": tools, "systemPrompt": "Use `fn_task_logs_read(id)`." })
        };
        assert_eq!(listings(&options("Short."), names), [Listed; 3]);
        assert_eq!(listings(&options(&"Long. ".repeat(500)), names), [Searchable, Listed, Listed]);
    }

    #[test]
    fn a_working_session_lists_only_what_coding_and_learning_need() {
        let names = ["terminal", "memory", "delegate_task", "mcp_a_b", "clarify"];
        let cases = [
            (json!({}), [Usual, Usual, Usual, Usual, Withheld]),
            (json!({ "taskId": "KB-1" }), [Brief, Brief, Searchable, Searchable, Withheld]),
            (
                json!({ "sessionPurpose": "merger" }),
                [Brief, Searchable, Searchable, Searchable, Withheld],
            ),
        ];
        for (options, expected) in cases {
            assert_eq!(listings(&options, names), expected, "{options}");
        }
    }

    #[test]
    fn a_tool_is_withheld_if_the_rules_refuse_its_every_call() {
        let names = ["read_file", "patch", "terminal", "execute_code", "web_search", "process"];
        let gate = |blocked: &[&str], tool_rules: Value| {
            let rules: serde_json::Map<_, _> =
                blocked.iter().map(|&category| (category.into(), "block".into())).collect();
            json!({ "actionGateContext": { "permissionPolicy": { "rules": rules, "toolRules": tool_rules } } })
        };
        let mut with_authority = gate(&["file_write_delete"], json!({}));
        with_authority["actionGateContext"]["workflowAuthority"] =
            json!({ "principalAgentId": "" });
        let cases: [(Value, &[&str]); 9] = [
            (json!({ "readOnly": true }), &["patch", "terminal", "execute_code", "web_search"]),
            (
                json!({ "readOnly": true, "builtinToolsAllowlist": ["WebSearch"] }),
                &["patch", "terminal", "execute_code"],
            ),
            (json!({ "readOnly": true, "noTools": true }), &names),
            (json!({ "toolsAllowlist": ["read", "edit"] }), &names[2..]),
            // What needs an approval can still run, and so can `git add`.
            (gate(&[], json!({})), &[]),
            (gate(&["command_execution"], json!({})), &["execute_code"]),
            (gate(&["command_execution", "git_write"], json!({})), &["terminal", "execute_code"]),
            (gate(&[], json!({ "edit": "block", "read_file": "block" })), &["read_file", "patch"]),
            (with_authority, &[]),
        ];
        for (policy, withheld) in cases {
            let listed = names.into_iter().zip(listings(&json!({ "policy": policy }), names));
            let found = listed.filter_map(|(name, listing)| (listing == Withheld).then_some(name));
            assert_eq!(found.collect::<Vec<_>>(), withheld, "{policy}");
        }
    }
}
