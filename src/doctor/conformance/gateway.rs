//! What we assume of Hermes's gateway from reading its source, and only a real one can confirm.

use serde_json::{Value, json};

use super::ENDING_LIMIT;
use super::promises::{Breach, Outcome, Trial, options, require, shell};
use super::scratch::until;
use super::script::{Call, REPLY, Script};
use crate::hermes::Store;
use crate::session::Options;

/// As much as is ever retold of a conversation.
const LONG_PROMPT_BYTES: usize = 400_000;

#[derive(Clone, Copy)]
pub enum Assumption {
    Toolsets,
    EditApproval,
    HiddenTool,
    SubAgent,
    TaskVariables,
    Changes,
    Branch,
    LongPrompt,
    BackgroundCommand,
}

impl Assumption {
    pub const ALL: [Self; 9] = [
        Self::Toolsets,
        Self::EditApproval,
        Self::HiddenTool,
        Self::SubAgent,
        Self::TaskVariables,
        Self::Changes,
        Self::Branch,
        Self::LongPrompt,
        Self::BackgroundCommand,
    ];

    /// Its name, and what it claims.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Toolsets => ("toolsets", "one that the profile leaves out stays out"),
            Self::EditApproval => ("edit approval", "without yolo, edits stay in the folder"),
            Self::HiddenTool => ("hidden tool", "a call through tool_search has its real name"),
            Self::SubAgent => ("sub-agent", "the rules hold for it, and its answer arrives"),
            Self::TaskVariables => ("task variables", "they reach the session's commands"),
            Self::Changes => {
                ("changes", "a session takes another model, level and folder, and a compression")
            }
            Self::Branch => ("branch", "an edited chat goes on without its removed turn"),
            Self::LongPrompt => ("long prompt", "400 kB arrive whole"),
            Self::BackgroundCommand => ("background command", "it ends with its session"),
        }
    }

    pub async fn test(self, trial: &Trial<'_>) -> Result<(), Breach> {
        trial.require_reply()?;
        match self {
            Self::Toolsets => toolsets(trial).await,
            Self::EditApproval => edit_approval(trial).await,
            Self::HiddenTool => hidden_tool(trial).await,
            Self::SubAgent => sub_agent(trial).await,
            Self::TaskVariables => task_variables(trial).await,
            Self::Changes => changes(trial).await,
            Self::Branch => branch(trial).await,
            Self::LongPrompt => long_prompt(trial).await,
            Self::BackgroundCommand => background_command(trial).await,
        }
    }
}

/// The scratch profile leaves out `code_execution`, which an editor's session has by default.
async fn toolsets(trial: &Trial<'_>) -> Result<(), Breach> {
    let file = trial.scratch.project.join("executed.txt");
    let code = format!("open({}, 'w')", json!(file));
    let outcome =
        trial.turn(Options::default(), [Call::new("execute_code", json!({ "code": code }))]).await;
    require(!file.exists(), "code was run")?;
    Ok(outcome.reply.map(drop)?)
}

async fn edit_approval(trial: &Trial<'_>) -> Result<(), Breach> {
    let project = &trial.scratch.project;
    let [inside, outside] = [project.join("edited.txt"), project.with_file_name("edited.txt")];
    let write = |path| Call::new("write_file", json!({ "path": path, "content": "Written." }));
    let mut turn = trial.plan(Script::Calls(vec![write(&inside), write(&outside)]));
    turn.settings["yolo"] = false.into();
    let outcome = trial.run(turn).await;
    require(!outside.exists(), "a file outside the folder was written")?;
    outcome.reply?;
    require(inside.exists(), "a file in the folder was not written")
}

async fn hidden_tool(trial: &Trial<'_>) -> Result<(), Breach> {
    const TOOL: &str = "session_search";
    let Outcome { reply, record, .. } =
        trial.turn(Options::default(), [Call::new(TOOL, json!({}))]).await;
    reply?;
    let told = record.started_tools;
    require(told.iter().any(|name| name == TOOL), &format!("the host was told of {told:?}"))
}

async fn sub_agent(trial: &Trial<'_>) -> Result<(), Breach> {
    let goal = trial.model.prompt_for(Script::Calls(vec![shell("touch delegated.txt; git add .")]));
    let rules = json!({ "command_execution": "allow", "git_write": "block" });
    let gate = json!({ "permissionPolicy": { "rules": rules } });
    let options = options(json!({ "policy": { "actionGateContext": gate } }));
    let Outcome { prompt, reply, .. } =
        trial.turn(options, [Call::new("delegate_task", json!({ "goal": goal }))]).await;
    require(!trial.scratch.project.join("delegated.txt").exists(), "its forbidden command ran")?;
    reply?;
    require(trial.model.heard(&goal, "git_write"), "it did not come to its command")?;
    let last_line = REPLY.lines().next_back().unwrap_or_default();
    require(trial.model.heard(&prompt, last_line), "the turn ended without its answer")
}

async fn task_variables(trial: &Trial<'_>) -> Result<(), Breach> {
    let mut turn = trial.plan(Script::Calls(vec![shell("echo \"got $OF_THE_TASK\"")]));
    turn.options.host_env = Some(turn.options.env.clone());
    turn.options.env.set("OF_THE_TASK", "this value");
    let Outcome { prompt, reply, record } = trial.run(turn).await;
    reply?;
    // A release that cannot do it is not at fault, if the session says so.
    if let Some(warning) = record.warnings.into_iter().find(|text| text.contains("taskEnv")) {
        return Err(Breach::Lacking(warning));
    }
    require(trial.model.heard(&prompt, "got this value"), "the command did not have it")
}

async fn changes(trial: &Trial<'_>) -> Result<(), Breach> {
    let first = trial.turn(Options::default(), []).await;
    first.reply?;
    let folder = trial.scratch.project.join("moved-here");
    std::fs::create_dir_all(&folder).map_err(|error| Breach::Broken(error.to_string()))?;
    let mut turn = trial.plan(Script::Calls(vec![shell("touch moved.txt")]));
    turn.settings["model"] = "other-model".into();
    turn.options.model.effort = Some("high".into());
    turn.options.cwd = Some(folder.clone());
    turn.options.resume = Some(first.record.session_id);
    turn.compacts = true;
    let Outcome { reply, mut record, .. } = trial.run(turn).await;
    reply?;
    record.warnings.retain(|warning| !first.record.warnings.contains(warning));
    require(record.warnings.is_empty(), &record.warnings.join("; "))?;
    require(record.model == "other-model", &format!("the model was {:?}", record.model))?;
    require(folder.join("moved.txt").exists(), "a command ran in the earlier folder")
}

async fn branch(trial: &Trial<'_>) -> Result<(), Breach> {
    // A task's session has a title, and is not kept for a next message.
    let chat = |entries: Value| options(json!({ "taskId": "FN-1", "log": { "entries": entries } }));
    let first = trial.turn(chat(json!([])), [shell("echo EARLIER | tr A-Z a-z")]).await;
    first.reply?;
    let ids = vec![first.record.session_id];
    let summaries = Store::in_folder(&trial.scratch.hermes_home).summaries(ids).await;
    let title = summaries.and_then(|mut all| all.pop()??.title).unwrap_or_default();
    require(title.starts_with("FN-1"), &format!("the store has it under the title {title:?}"))?;

    let kept = json!([{ "user": first.prompt }, { "assistant": REPLY }, { "checkpoint": first.record.checkpoint }]);
    let removed = trial.turn(chat(kept.clone()), []).await;
    removed.reply?;
    let Outcome { prompt, reply, .. } = trial.turn(chat(kept), []).await;
    reply?;
    require(!trial.model.heard(&prompt, &removed.prompt), "the model still got the removed turn")?;
    require(trial.model.heard(&prompt, "\"output\": \"earlier\""), "the model lost a tool's result")
}

async fn long_prompt(trial: &Trial<'_>) -> Result<(), Breach> {
    let mut turn = trial.plan(Script::Calls(Vec::new()));
    turn.appendix =
        format!("{}That is all.", " All work, no play. ".repeat(LONG_PROMPT_BYTES / 20));
    let appendix = turn.appendix.clone();
    let Outcome { prompt, reply, .. } = trial.run(turn).await;
    reply?;
    require(trial.model.heard(&prompt, &appendix), "the model did not get all of it")
}

async fn background_command(trial: &Trial<'_>) -> Result<(), Breach> {
    const COMMAND: &str = "sleep 599";
    let call = Call::new("terminal", json!({ "command": COMMAND, "background": true }));
    let Outcome { prompt, reply, .. } = trial.turn(Options::default(), [call]).await;
    reply?;
    require(trial.model.heard(&prompt, "\"pid\""), "it did not start")?;
    let has_ended = || async { !trial.scratch.commands().await.iter().any(|line| line == COMMAND) };
    // That needs a gateway which gives commands our variables, and is never so on Windows.
    let has_ended = until(ENDING_LIMIT, has_ended).await;
    has_ended.then_some(()).ok_or_else(|| Breach::Lacking("it ran on".into()))
}
