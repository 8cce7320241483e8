//! Hermes's own tools: their names, what each can do, and what Fusion calls the same job.

mod table;

use serde::Serialize;
use serde_json::Value;

use Category::{CommandExecution, FileWriteDelete, GitWrite, NetworkApi};
use table::{RENAMES, TOOLS, UNKNOWN};

/// The tools with which Hermes keeps its memory and its skills.
pub const FOR_LEARNING: &[&str] = &["memory", "skill_manage", "skill_view", "skills_list"];

/// The tools that nearly every coding task uses.
pub const FOR_CODING: &[&str] =
    &["terminal", "read_file", "write_file", "patch", "search_files", "skill_view"];
/// The tool that asks the user a question, and would wait two minutes for a keyboard.
pub const CLARIFY: &str = "clarify";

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
    /// It has these effects. There is at least one, and the first is what the tool is mainly for.
    Acts(&'static [Effect]),
}

impl Access {
    pub fn includes(self, category: Category) -> bool {
        matches!(self, Self::Acts(effects) if effects.iter().any(|it| it.category == category))
    }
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
    /// This argument, if it is given, is a path that the tool writes at.
    Destination(&'static str),
    /// A coding worker starts in `work_dir`, by default the working folder.
    Worker,
    /// A coding worker goes on with the session `session_id`.
    WorkerSession,
}

/// A test of a call's arguments.
type Test = fn(&Value) -> bool;

#[derive(Clone, Copy)]
pub struct Tool {
    access: Access,
    /// Recognises the calls that do less than `access` says, and gives their access.
    exception: Option<(Test, Access)>,
    pub subject: Subject,
    /// The name under which Fusion can grant it to a read-only session.
    pub grant_name: Option<&'static str>,
}

impl Tool {
    const BOOKKEEPING: Self = Self::new(Access::Bookkeeping);

    /// The tool of this name, present or former. One that is not in the table may do anything.
    pub fn named(name: &str) -> Self {
        find(name).unwrap_or(UNKNOWN)
    }

    /// What a call with these arguments can do.
    pub fn access(&self, args: &Value) -> Access {
        self.exception.filter(|(applies, _)| applies(args)).map_or(self.access, |(_, less)| less)
    }

    /// What the most harmless of its calls can do.
    pub fn least_access(&self) -> Access {
        self.exception.map_or(self.access, |(_, less)| less)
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
        Self { access, exception: None, subject: Subject::Other, grant_name: None }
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

    const fn unless(self, applies: Test, less: Access) -> Self {
        Self { exception: Some((applies, less)), ..self }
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
    // A gateway puts eight digits, which stand for the session, after the server's name.
    let of_gateway = name.strip_prefix(&format!("mcp__editor_{server}_"));
    of_gateway.is_some_and(|rest| rest.find("__") == Some(8))
        || name.starts_with(&format!("mcp__{server}__"))
        || name.starts_with(&format!("mcp_{server}_"))
}

fn find(name: &str) -> Option<Tool> {
    let name = RENAMES.iter().find(|(former, _)| *former == name).map_or(name, |pair| pair.1);
    let matches = |listed: &str| match listed.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => listed == name,
    };
    TOOLS.iter().find(|(names, _)| names.split(' ').any(matches)).map(|&(_, tool)| tool)
}
