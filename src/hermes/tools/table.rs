//! What each of Hermes's tools can do.
//!
//! A new tool is one name in `TOOLS`, and a new name for a tool is one pair in `RENAMES`.

use serde_json::Value;

use super::Category::{CommandExecution, FileWriteDelete, GitWrite, NetworkApi};
use super::{Access, Effect, Subject, Tool};

/// A former name, and the present one. Hermes still dispatches the former.
pub const RENAMES: &[(&str, &str)] = &[
    ("cronjob", "cronjob_manage"),
    ("process", "process_manage"),
    ("tip", "show_tip"),
    ("todo", "todo_list"),
    ("tour", "gui_tour"),
];

/// The names of tools, separated by spaces, and what those tools can do. The first match counts.
/// A `*` stands for any text, and is used only for the tools of servers: a pattern such as
/// `browser_*` would also take in a future tool that can do more than its namesakes.
pub const TOOLS: &[(&str, Tool)] = &[
    ("todo_list clarify tool_search tool_describe", Tool::BOOKKEEPING),
    ("read_file", Tool::reads(&["read"]).on(Subject::File)),
    ("search_files", Tool::reads(&["grep", "find", "ls"]).on(Subject::Folder)),
    ("skills_list skill_view", Tool::reads(&["read"])),
    (
        "session_search read_terminal project_list kanban_show kanban_list kanban_attachments",
        Tool::reads(&[]),
    ),
    ("write_file", Tool::acts(&[WRITE]).on(Subject::File)),
    ("patch", Tool::acts(&[EDIT]).on(Subject::Patch)),
    ("terminal", Tool::acts(&[BASH]).on(Subject::CommandLine)),
    (
        "process_manage",
        Tool::acts(&[BASH])
            .on(Subject::Keystrokes)
            .unless(|args| has_action(args, &["list", "poll", "log", "wait"]), READS),
    ),
    // The Python of these two tools can run commands and write files where no hook sees it.
    ("execute_code", Tool::acts(&[BASH, GIT, WRITE]).on(Subject::Code)),
    ("browser_exec", Tool::acts(&[NETWORK, BASH, GIT, WRITE]).on(Subject::Code)),
    // These start work that the session's rules do not reach: a later agent, the desktop, a plugin.
    ("computer_use manage_catalog", UNKNOWN),
    ("cronjob_manage", UNKNOWN.on(Subject::Destination("workdir"))),
    ("kanban_create", UNKNOWN.on(Subject::Destination("workspace_path"))),
    // A sub-agent's own calls are checked one by one.
    ("delegate_task", Tool::acts(&[RUN])),
    (
        "close_terminal desktop_preview drive_preview annotate_preview read_window_below \
         focus_pane react_to_message gui_tour show_tip set_theme setup_beat \
         rl_check_status rl_edit_config rl_get_current_config rl_get_results rl_list_environments \
         rl_list_runs rl_select_environment rl_start_training rl_stop_training rl_test_inference",
        Tool::acts(&[RUN]),
    ),
    (
        "memory skill_manage project_create project_switch desktop_project kanban_comment \
         kanban_link kanban_block kanban_unblock kanban_complete kanban_heartbeat kanban_attach \
         kanban_request_review kanban_request_changes",
        Tool::acts(&[STORE]),
    ),
    ("kanban_attach_url", Tool::acts(&[STORE, NETWORK])),
    ("web_search", Tool::acts(&[NETWORK]).granted_as("WebSearch")),
    ("web_extract", Tool::acts(&[FETCH]).granted_as("WebFetch")),
    (
        "browser_navigate browser_snapshot browser_click browser_type browser_scroll browser_back \
         browser_press browser_console browser_get_images browser_vision browser_cdp \
         browser_dialog browser_vault vision_analyze video_analyze video_generate image_generate \
         xai_video_edit xai_video_extend x_search mixture_of_agents send_message \
         discord discord_admin manage_connections connectors__* \
         ha_call_service ha_get_state ha_list_entities ha_list_services \
         feishu_doc_read feishu_drive_add_comment feishu_drive_list_comments \
         feishu_drive_list_comment_replies feishu_drive_reply_comment \
         meet_join meet_leave meet_say meet_status meet_transcript \
         mqtt_publish mqtt_subscribe_recent mqtt_device_command \
         spotify_albums spotify_devices spotify_library spotify_playback spotify_playlists \
         spotify_queue spotify_search \
         yb_query_group_info yb_query_group_members yb_search_sticker yb_send_dm yb_send_sticker",
        Tool::acts(&[NETWORK]),
    ),
    (
        "text_to_speech",
        Tool::acts(&[NETWORK, WRITE])
            .on(Subject::Destination("output_path"))
            .unless(|args| args["output_path"].is_null(), Access::Acts(&[NETWORK])),
    ),
    // The coding workers, under any server's name. Codex runs commands even to read.
    (
        "mcp_*_claude_delegate mcp_*_opencode_delegate",
        CODING.on(Subject::Worker).unless(is_review, Access::Acts(&[NETWORK])),
    ),
    (
        "mcp_*_codex_delegate",
        CODING.on(Subject::Worker).unless(is_review, Access::Acts(&[NETWORK, BASH])),
    ),
    (
        "mcp_*_claude_continue mcp_*_codex_continue mcp_*_opencode_continue",
        CODING.on(Subject::WorkerSession),
    ),
    ("mcp_*_claude_review mcp_*_opencode_review", Tool::acts(&[NETWORK]).on(Subject::Worker)),
    ("mcp_*_codex_review", Tool::acts(&[NETWORK, BASH]).on(Subject::Worker)),
    ("mcp_*", Tool::acts(&[NETWORK]).on(Subject::McpServer)),
    // The tools of memory providers. A write counts like one of `memory`, even to a remote store.
    (
        "brv_query brv_status hindsight_recall hindsight_reflect honcho_context honcho_reasoning \
         honcho_search mem0_profile mem0_search retaindb_context retaindb_list_files \
         retaindb_profile retaindb_read_file retaindb_search supermemory_profile \
         supermemory_search viking_browse viking_read viking_search",
        Tool::reads(&[]),
    ),
    (
        "brv_curate fact_feedback hindsight_retain honcho_conclude mem0_add mem0_conclude \
         mem0_delete mem0_update retaindb_delete_file retaindb_forget retaindb_ingest_file \
         retaindb_remember supermemory_forget supermemory_store viking_forget viking_remember",
        Tool::acts(&[STORE]),
    ),
    ("retaindb_upload_file viking_add_resource", Tool::acts(&[STORE, NETWORK])),
    (
        "fact_store",
        Tool::acts(&[STORE]).unless(
            |args| {
                has_action(args, &["search", "probe", "related", "reason", "contradict", "list"])
            },
            READS,
        ),
    ),
    ("honcho_profile", Tool::acts(&[STORE]).unless(|args| args["card"].is_null(), READS)),
];

/// An unknown tool may do anything, so the rule of every category applies to it, and so do the
/// rules for Fusion's `bash`, `write`, `edit` and `fn_web_fetch`.
pub const UNKNOWN: Tool = Tool::acts(&[RUN, COMMIT, STORE, NETWORK, BASH, WRITE, EDIT, FETCH]);
/// A coding worker that may edit: it calls a provider, runs commands and may commit.
const CODING: Tool = Tool::acts(&[NETWORK, BASH, GIT, WRITE, EDIT]);
const READS: Access = Access::Reads(&[]);

const BASH: Effect = Effect { category: CommandExecution, fusion_name: Some("bash") };
const GIT: Effect = Effect { category: GitWrite, fusion_name: Some("bash") };
const WRITE: Effect = Effect { category: FileWriteDelete, fusion_name: Some("write") };
const EDIT: Effect = Effect { category: FileWriteDelete, fusion_name: Some("edit") };
const FETCH: Effect = Effect { category: NetworkApi, fusion_name: Some("fn_web_fetch") };
const RUN: Effect = Effect { category: CommandExecution, fusion_name: None };
const COMMIT: Effect = Effect { category: GitWrite, fusion_name: None };
const STORE: Effect = Effect { category: FileWriteDelete, fusion_name: None };
const NETWORK: Effect = Effect { category: NetworkApi, fusion_name: None };

fn has_action(args: &Value, actions: &[&str]) -> bool {
    args["action"].as_str().is_some_and(|action| actions.contains(&action))
}

/// Whether a worker is told only to read. A worktree of its own would add a branch.
fn is_review(args: &Value) -> bool {
    (args["readonly"] == true || args["policy"] == "review")
        && matches!(args["worktree"], Value::Null | Value::Bool(false))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;
    use crate::hermes::tools::{has_effect, is_built_in};

    #[test]
    fn each_name_stands_once() {
        let mut seen = HashSet::new();
        let listed = TOOLS.iter().flat_map(|(names, _)| names.split(' '));
        for name in listed.chain(RENAMES.iter().map(|(former, _)| *former)) {
            assert!(!name.is_empty() && seen.insert(name) && is_built_in(name), "{name:?}");
        }
    }

    #[test]
    fn a_call_can_do_what_its_tool_and_arguments_say() {
        let cases = [
            ("todo", json!({}), Access::Bookkeeping),
            ("honcho_search", json!({}), Access::Reads(&[])),
            ("fact_store", json!({ "action": "search" }), Access::Reads(&[])),
            ("fact_store", json!({ "action": "add" }), Access::Acts(&[STORE])),
            ("fact_store", json!({ "action": ["search"] }), Access::Acts(&[STORE])),
            ("honcho_profile", json!({}), Access::Reads(&[])),
            ("honcho_profile", json!({ "card": ["a"] }), Access::Acts(&[STORE])),
            ("process", json!({ "action": "poll" }), Access::Reads(&[])),
            ("process_manage", json!({ "action": "submit" }), Access::Acts(&[BASH])),
            ("connectors__mail__send", json!({}), Access::Acts(&[NETWORK])),
            ("text_to_speech", json!({}), Access::Acts(&[NETWORK])),
            ("text_to_speech", json!({ "output_path": "a" }), Access::Acts(&[NETWORK, WRITE])),
            ("mcp_a_claude_delegate", json!({ "readonly": true }), Access::Acts(&[NETWORK])),
            (
                "mcp__a__codex_delegate",
                json!({ "policy": "review" }),
                Access::Acts(&[NETWORK, BASH]),
            ),
            ("mcp_a_claude_delegate", json!({ "readonly": true, "worktree": true }), CODING.access),
            ("browser_teleport", json!({}), UNKNOWN.access),
        ];
        for (name, args, access) in cases {
            assert_eq!(Tool::named(name).access(&args), access, "{name} {args}");
        }
    }

    #[test]
    fn each_coding_cli_has_its_worker_listed() {
        for coder in crate::coder::Coder::ALL {
            let tool = |verb| Tool::named(&format!("mcp__workers__{}_{verb}", coder.command()));
            assert_eq!([tool("delegate").access, tool("continue").access], [CODING.access; 2]);
            assert_eq!(tool("review").subject, Subject::Worker);
        }
    }

    #[test]
    fn a_tool_has_an_effect_unless_it_is_known_to_have_none() {
        let names = ["read_file", "todo_list", "mem0_search", "fact_store", "terminal", "new_tool"];
        assert_eq!(names.map(has_effect), [false, false, false, true, true, true]);
    }
}
