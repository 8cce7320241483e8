use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::*;
use crate::hermes::Event;
use crate::session::Question;

/// A Fusion that has one approval request on file.
#[derive(Default)]
struct Board {
    approval: Value,
    asked: Mutex<Vec<Value>>,
}

impl Host for Board {
    fn emit(&self, _: Event) {}

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, String>> {
        self.asked.lock().unwrap().push(json!(question));
        let answer = match question {
            Question::FindApproval(_) => self.approval.clone(),
            Question::CreateApproval { .. } => "new".into(),
            _ => true.into(),
        };
        async { Ok(answer) }.boxed()
    }
}

fn gated(rules: &Value, tool_rules: &Value) -> Value {
    let mut all = json!({ "git_write": "allow", "file_write_delete": "allow", "command_execution": "allow", "network_api": "allow" });
    all.as_object_mut().unwrap().extend(rules.as_object().unwrap().clone());
    json!({ "actionGateContext": { "agentId": "ada", "taskId": "KB-1", "permissionPolicy": { "rules": all, "toolRules": tool_rules } } })
}

fn parse(policy: &Value) -> Policy {
    let mut policy: Policy = serde_json::from_value(policy.clone()).unwrap();
    policy.surroundings.servers = vec!["my-docs".into()];
    policy
}

/// `text` is given under each name that a tool takes its main argument by.
fn check_with(policy: &Policy, tool: &str, text: &str, board: &Board) -> Result<(), String> {
    let args = json!({ "command": text, "data": text, "code": text, "path": text });
    judge(policy, &Call { tool_name: tool.into(), args, ..Call::default() }, board)
}

fn judge(policy: &Policy, call: &Call, board: &Board) -> Result<(), String> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(policy.check(call, Path::new("/hermes"), board))
}

fn check(policy: &Value, tool: &str, text: &str, board: &Board) -> Result<(), String> {
    check_with(&parse(policy), tool, text, board)
}

fn allowed<'a>(policy: &Value, calls: &[&'a str]) -> Vec<&'a str> {
    let passes = |call: &&str| {
        let (tool, command) = call.split_once(' ').unwrap_or((call, ""));
        check(policy, tool, command, &Board::default()).is_ok()
    };
    calls.iter().copied().filter(passes).collect()
}

#[test]
fn read_only_is_an_allow_list() {
    let calls = [
        "read_file",
        "todo",
        "write_file",
        "terminal ls",
        "delegate_task",
        "new_tool",
        "web_search",
        "web_extract",
    ];
    let policy = json!({ "readOnly": true, "builtinToolsAllowlist": ["WebSearch", "terminal"] });
    assert_eq!(allowed(&policy, &calls), ["read_file", "todo", "web_search"]);
}

#[test]
fn an_allow_list_takes_fusions_names_and_hermess() {
    let calls = ["read_file", "search_files", "patch", "write_file", "terminal ls"];
    assert_eq!(
        allowed(&json!({ "toolsAllowlist": [" Read", "patch"] }), &calls),
        ["read_file", "patch"]
    );
}

#[test]
fn each_category_holds_back_its_own_calls() {
    let calls = [
        "terminal ls",
        "terminal git commit",
        "terminal git log && git push",
        "patch",
        "execute_code",
        "mcp__a__b",
    ];
    let blocked = |policy: Value| {
        let allowed = allowed(&policy, &calls);
        calls.into_iter().filter(|call| !allowed.contains(call)).collect::<Vec<_>>()
    };
    let by_rule = |category: &str| blocked(gated(&json!({ category: "block" }), &json!({})));
    assert_eq!(
        by_rule("git_write"),
        ["terminal git commit", "terminal git log && git push", "execute_code"]
    );
    assert_eq!(
        by_rule("command_execution"),
        ["terminal ls", "terminal git log && git push", "execute_code"]
    );
    assert_eq!(by_rule("file_write_delete"), ["patch", "execute_code"]);
    assert_eq!(by_rule("network_api"), ["mcp__a__b"]);
    assert_eq!(blocked(gated(&json!({}), &json!({ "edit": "block" }))), ["patch"]);
}

#[test]
fn the_strictest_command_of_a_line_decides() {
    let calls = [
        "terminal git add .",
        "terminal git add . && npm publish",
        "terminal (VAR=x git push)",
        "terminal npm test",
        "terminal echo 'open",
        "process git push",
        "process y",
    ];
    let allowed_without =
        |category: &str| allowed(&gated(&json!({ category: "block" }), &json!({})), &calls);
    assert_eq!(allowed_without("git_write"), [calls[3], calls[6]]);
    assert_eq!(allowed_without("command_execution"), [calls[0], calls[2]]);
    assert_eq!(allowed_without("network_api"), calls);

    let rules = json!({ "git_write": "require-approval", "command_execution": "block" });
    let board = Board::default();
    let refusal =
        check(&gated(&rules, &json!({})), "terminal", "git push; ls", &board).unwrap_err();
    assert!(refusal.contains("command_execution") && board.asked.lock().unwrap().is_empty());
}

#[test]
fn a_worker_is_held_back_by_each_thing_that_it_can_do() {
    let calls = ["mcp__w__claude_review", "mcp__w__codex_review", "mcp__w__claude_delegate"];
    let cases =
        [("network_api", 0), ("command_execution", 1), ("git_write", 2), ("file_write_delete", 2)];
    for (category, count) in cases {
        let policy = gated(&json!({ category: "block" }), &json!({}));
        assert_eq!(allowed(&policy, &calls), calls[..count], "{category}");
    }
}

#[test]
fn a_rewritten_call_is_judged_in_both_forms_and_needs_one_approval() {
    let rewritten = |asked: &str, command: &str| Call {
        tool_name: "terminal".into(),
        args: json!({ "command": command }),
        asked: Some(json!({ "command": asked })),
        ..Call::default()
    };
    let policy = parse(&gated(&json!({ "git_write": "block" }), &json!({})));
    let passes = |asked, runs| judge(&policy, &rewritten(asked, runs), &Board::default()).is_ok();
    assert!(passes("ls", "brief ls"));
    assert!(!passes("git tag a", "brief git tag a") && !passes("ls", "ls; git tag a"));
    assert!(!passes("cat ~/.ssh/id", "brief 1"));

    let rules = json!({ "git_write": "require-approval", "command_execution": "require-approval" });
    let board = Board { approval: json!({ "id": "1", "status": "approved" }), ..Board::default() };
    judge(&parse(&gated(&rules, &json!({}))), &rewritten("git push", "brief 1"), &board).unwrap();
    let asked = board.asked.into_inner().unwrap();
    assert!(asked.len() == 2 && asked[0]["data"].as_str().unwrap().ends_with("|git push"));
}

#[test]
fn a_rule_for_a_reader_holds_unless_it_names_fusions() {
    let calls = ["read_file", "search_files", "todo_list"];
    let rules = json!({ "command_execution": "block" });
    assert_eq!(
        allowed(&gated(&rules, &json!({ "read": "block", "grep": "block" })), &calls),
        calls
    );
    let own = json!({ "read_file": "block", "todo": "require-approval" });
    assert_eq!(allowed(&gated(&json!({}), &own), &calls), ["search_files"]);
}

#[test]
fn a_session_without_tools_has_none_and_a_read_only_one_may_keep_its_servers() {
    let calls = [
        "read_file",
        "mcp__my_docs__find",
        "mcp_my_docs_find",
        "mcp__editor_my_docs_0123abcd__find",
        "mcp__my_docs_admin__drop",
        "mcp__editor_my_docs_admin_0123abcd__drop",
        "mcp__my_docs__claude_delegate",
        "terminal ls",
    ];
    let cases = [
        (json!({ "readOnly": true }), 1),
        (json!({ "readOnly": true, "allowMcpToolsInReadonly": true }), 4),
        (json!({ "readOnly": true, "allowMcpToolsInReadonly": true, "noTools": true }), 0),
    ];
    for (policy, count) in cases {
        assert_eq!(allowed(&policy, &calls), calls[..count]);
        assert_eq!(parse(&policy).admits_servers(), count > 1);
        assert_eq!(parse(&policy).lists(&["fn_task_show"]), count > 0);
    }
}

#[test]
fn the_floor_and_the_boundary_come_before_any_approval() {
    let rules =
        json!({ "command_execution": "require-approval", "file_write_delete": "require-approval" });
    let project = std::env::temp_dir().join("project");
    let outside = project.join("a.txt");
    let cases = [
        ("terminal", "cat ~/.ssh/id", "credential-store"),
        ("process_manage", "cat ~/.ssh/id", "credential-store"),
        ("execute_code", "open('.fusion/settings.json')", "fusion-settings-file"),
        ("write_file", outside.to_str().unwrap(), "worktree boundary"),
        ("read_file", outside.to_str().unwrap(), "worktree boundary"),
    ];
    for mut policy in [parse(&gated(&rules, &json!({}))), Policy::default()] {
        let folder = project.join(".worktrees/a");
        policy.surroundings.worktree = Some(Worktree { folder, project: project.clone() });
        for (tool, text, words) in cases {
            let board = Board::default();
            assert!(check_with(&policy, tool, text, &board).unwrap_err().contains(words), "{tool}");
            assert!(board.asked.into_inner().unwrap().is_empty());
        }
    }
}

#[test]
fn any_rule_that_could_apply_holds_back_an_unknown_tool() {
    for category in ["git_write", "file_write_delete", "command_execution", "network_api"] {
        let policy = gated(&json!({ category: "block" }), &json!({ "bash": "allow" }));
        assert_eq!(allowed(&policy, &["web_teleport", "honcho_search"]), ["honcho_search"]);
        let policy = gated(&json!({ category: "block" }), &json!({ "web_teleport": "allow" }));
        assert_eq!(allowed(&policy, &["web_teleport"]), ["web_teleport"]);
    }
    assert!(allowed(&gated(&json!({}), &json!({ "bash": "block" })), &["shell"]).is_empty());
}

#[test]
fn a_rule_for_one_name_of_a_tool_holds_for_the_other() {
    let calls = ["process", "process_manage", "cronjob", "cronjob_manage"];
    for name in ["process", "process_manage"] {
        assert_eq!(allowed(&gated(&json!({}), &json!({ name: "block" })), &calls), calls[2..]);
        assert_eq!(allowed(&json!({ "toolsAllowlist": [name] }), &calls), calls[..2]);
    }
}

#[test]
fn only_rules_that_reach_hermess_tools_need_the_companion() {
    let is_restrictive =
        |policy| serde_json::from_value::<Policy>(policy).unwrap().is_restrictive();
    assert!(!is_restrictive(gated(
        &json!({ "review_gate_bypass": "block" }),
        &json!({ "fn_task_create": "block" })
    )));
    assert!(is_restrictive(gated(&json!({}), &json!({ "bash": "require-approval" }))));
    assert!(is_restrictive(gated(&json!({ "git_write": "something-new" }), &json!({}))));
}

#[test]
fn an_approval_takes_the_course_that_it_takes_in_fusion() {
    let policy = gated(&json!({ "git_write": "require-approval" }), &json!({}));
    let anew: &[&str] = &["findApproval", "createApproval", "pauseForApproval"];
    let cases = [
        (Value::Null, anew, false),
        (json!({ "id": "1", "status": "completed" }), anew, false),
        (json!({ "id": "1", "status": "approved", "ageMs": 3_600_001 }), anew, false),
        (json!({ "id": "1", "status": "pending" }), &["findApproval", "pauseForApproval"], false),
        (json!({ "id": "1", "status": "denied" }), &["findApproval"], false),
        (
            json!({ "id": "1", "status": "approved", "ageMs": 5 }),
            &["findApproval", "completeApproval"],
            true,
        ),
        (json!("nonsense"), &["findApproval"], false),
    ];
    for (approval, questions, runs) in cases {
        let board = Board { approval, ..Board::default() };
        assert_eq!(check(&policy, "terminal", " git push ", &board).is_ok(), runs);
        let asked = board.asked.into_inner().unwrap();
        assert_eq!(asked.iter().map(|question| &question["type"]).collect::<Vec<_>>(), questions);
        let key = format!(
            "ada|KB-1|bash|git_write|git|cmd:{}|git push",
            crate::digest::stable("git push")
        );
        assert_eq!(asked[0]["data"], key);
    }
}

#[test]
fn a_live_workflow_authority_counts_only_for_its_own_agent() {
    let mut policy = gated(&json!({ "command_execution": "block" }), &json!({}));
    for (principal, runs) in [("ada", true), ("bob", false)] {
        policy["actionGateContext"]["workflowAuthority"] =
            json!({ "principalAgentId": principal, "taskId": "KB-1" });
        assert_eq!(check(&policy, "terminal", "ls", &Board::default()).is_ok(), runs);
    }
}
