//! Hermes's own tools: their names, what each can do, and what Fusion calls the same job.
//!
//! A new tool is one name in `TOOLS`, and a new name for a tool is one pair in `RENAMES`.

use serde::Serialize;
use serde_json::Value;

use Category::{CommandExecution, FileWriteDelete, GitWrite, NetworkApi};

/// The tools with which Hermes keeps its memory and its skills.
pub const FOR_LEARNING: &[&str] = &["memory", "skill_manage", "skill_view", "skills_list"];

/// A former name, and the present one. Hermes still dispatches the former.
const RENAMES: &[(&str, &str)] = &[
    ("cronjob", "cronjob_manage"),
    ("process", "process_manage"),
    ("tip", "show_tip"),
    ("todo", "todo_list"),
    ("tour", "gui_tour"),
];

/// Names are separated by spaces. One that ends in `*` stands for the tools of a server or an app.
/// No other family is matched by its start, since a new member may do more: `browser_exec` did.
const TOOLS: &[(&str, Tool)] = &[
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
            .unless(|args| has_action(args, &["list", "poll", "log", "wait"])),
    ),
    // Their Python runs commands and writes files where no hook sees it.
    ("execute_code", Tool::acts(&[BASH, GIT, WRITE]).on(Subject::Code)),
    ("browser_exec", Tool::acts(&[NETWORK, BASH, GIT, WRITE]).on(Subject::Code)),
    // They start work that no rule of the session reaches: a later agent, the desktop, a plugin.
    ("cronjob_manage kanban_create computer_use manage_catalog", Tool::UNKNOWN),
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
         xai_video_edit xai_video_extend text_to_speech x_search mixture_of_agents send_message \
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
    ("mcp_*", Tool::acts(&[NETWORK]).on(Subject::McpServer)),
    // The memory providers. Their store counts as `memory` does, wherever it is kept.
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
        Tool::acts(&[STORE]).unless(|args| {
            has_action(args, &["search", "probe", "related", "reason", "contradict", "list"])
        }),
    ),
    ("honcho_profile", Tool::acts(&[STORE]).unless(|args| args["card"].is_null())),
];

const BASH: Effect = Effect { category: CommandExecution, fusion_name: Some("bash") };
const GIT: Effect = Effect { category: GitWrite, fusion_name: Some("bash") };
const WRITE: Effect = Effect { category: FileWriteDelete, fusion_name: Some("write") };
const EDIT: Effect = Effect { category: FileWriteDelete, fusion_name: Some("edit") };
const FETCH: Effect = Effect { category: NetworkApi, fusion_name: Some("fn_web_fetch") };
const RUN: Effect = Effect { category: CommandExecution, fusion_name: None };
const COMMIT: Effect = Effect { category: GitWrite, fusion_name: None };
const STORE: Effect = Effect { category: FileWriteDelete, fusion_name: None };
const NETWORK: Effect = Effect { category: NetworkApi, fusion_name: None };

/// The categories of Fusion's permission policy that a tool of Hermes can fall into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Category {
    GitWrite,
    FileWriteDelete,
    CommandExecution,
    NetworkApi,
}

impl Category {
    pub const ALL: [Self; 4] = [GitWrite, FileWriteDelete, CommandExecution, NetworkApi];
}

impl From<Category> for &'static str {
    fn from(category: Category) -> Self {
        match category {
            GitWrite => "git_write",
            FileWriteDelete => "file_write_delete",
            CommandExecution => "command_execution",
            NetworkApi => "network_api",
        }
    }
}

/// One thing that a call may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    pub category: Category,
    /// Fusion's tool for the same job, so that the user's rules for that tool apply.
    pub fusion_name: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It touches nothing but the model's own view of the turn.
    Bookkeeping,
    /// It changes nothing. These are Fusion's tools for the same job.
    Reads(&'static [&'static str]),
    /// Never empty. The first is what the tool is mainly for.
    Acts(&'static [Effect]),
}

/// What a call's arguments name, where a rule depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Other,
    /// `path` is a file.
    File,
    /// `path` is where to search, by default the working folder.
    Folder,
    /// `path` is a file, or `patch` names several.
    Patch,
    /// `command` is run by a shell.
    CommandLine,
    /// `data` is typed into a running program, which may be a shell.
    Keystrokes,
    /// `code` is Python.
    Code,
    /// The tool belongs to an MCP server.
    McpServer,
}

#[derive(Clone, Copy)]
pub struct Tool {
    access: Access,
    /// Tells the calls that only read, of a tool that can also act.
    only_reads: Option<fn(&Value) -> bool>,
    pub subject: Subject,
    /// The name under which Fusion can grant it to a read-only session.
    pub grant_name: Option<&'static str>,
}

impl Tool {
    const BOOKKEEPING: Self = Self::new(Access::Bookkeeping);
    /// It may do anything, so every category's rule applies, and those for Fusion's acting tools.
    const UNKNOWN: Self = Self::acts(&[RUN, COMMIT, STORE, NETWORK, BASH, WRITE, EDIT, FETCH]);

    /// The tool of this name, present or former. One that is not in the table may do anything.
    pub fn named(name: &str) -> Self {
        find(name).unwrap_or(Self::UNKNOWN)
    }

    /// What a call with these arguments can do.
    pub fn access(&self, args: &Value) -> Access {
        let only_reads = self.only_reads.is_some_and(|only_reads| only_reads(args));
        if only_reads { Access::Reads(&[]) } else { self.access }
    }

    /// What Fusion calls the job that the tool is mainly for.
    pub fn fusion_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let (of_reader, of_effect) = match self.access {
            Access::Bookkeeping => (&[][..], None),
            Access::Reads(names) => (names, None),
            Access::Acts(effects) => (&[][..], effects[0].fusion_name),
        };
        of_reader.iter().copied().chain(of_effect).chain(self.grant_name)
    }

    const fn new(access: Access) -> Self {
        Self { access, only_reads: None, subject: Subject::Other, grant_name: None }
    }

    const fn reads(fusion_names: &'static [&'static str]) -> Self {
        Self::new(Access::Reads(fusion_names))
    }

    const fn acts(effects: &'static [Effect]) -> Self {
        Self::new(Access::Acts(effects))
    }

    const fn on(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    const fn unless(self, only_reads: fn(&Value) -> bool) -> Self {
        Self { only_reads: Some(only_reads), ..self }
    }

    const fn granted_as(self, name: &'static str) -> Self {
        Self { grant_name: Some(name), ..self }
    }
}

/// Every name of a tool: this one first, then its former or present one.
pub fn names(name: &str) -> impl Iterator<Item = &str> {
    let other = RENAMES.iter().find_map(|&(former, present)| {
        (name == former).then_some(present).or((name == present).then_some(former))
    });
    [name].into_iter().chain(other)
}

/// Whether some release of Hermes has a tool of this name.
pub fn is_built_in(name: &str) -> bool {
    find(name).is_some()
}

/// Whether running a turn again could repeat what a call of this tool did.
pub fn has_effect(name: &str) -> bool {
    matches!(Tool::named(name).access, Access::Acts(_))
}

/// Whether this is a name that Hermes gives to the tools of the MCP server `server`.
pub fn is_of_server(name: &str, server: &str) -> bool {
    let server = server.replace(|sign: char| !sign.is_ascii_alphanumeric(), "_");
    // A gateway adds eight digits that stand for the session.
    let of_gateway = name.strip_prefix(&format!("mcp__editor_{server}_"));
    of_gateway.is_some_and(|rest| rest.find("__") == Some(8))
        || name.starts_with(&format!("mcp__{server}__"))
        || name.starts_with(&format!("mcp_{server}_"))
}

fn find(name: &str) -> Option<Tool> {
    let name = RENAMES.iter().find(|(former, _)| *former == name).map_or(name, |pair| pair.1);
    let matches = |listed: &str| match listed.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => listed == name,
    };
    TOOLS.iter().find(|(names, _)| names.split(' ').any(matches)).map(|&(_, tool)| tool)
}

fn has_action(args: &Value, actions: &[&str]) -> bool {
    args["action"].as_str().is_some_and(|action| actions.contains(&action))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;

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
            ("browser_teleport", json!({}), Tool::UNKNOWN.access),
        ];
        for (name, args, access) in cases {
            assert_eq!(Tool::named(name).access(&args), access, "{name} {args}");
        }
    }

    #[test]
    fn a_tool_has_an_effect_unless_it_is_known_to_have_none() {
        let names = ["read_file", "todo_list", "mem0_search", "fact_store", "terminal", "new_tool"];
        assert_eq!(names.map(has_effect), [false, false, false, true, true, true]);
    }
}
