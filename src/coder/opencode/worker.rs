//! OpenCode as a worker: `opencode run`.

use std::path::PathBuf;
use std::time::SystemTime;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::catalog::Generation;
use super::wire::CONFIG;
use super::{project, run_events};
use crate::blocking::unblock;
use crate::coder::task::{Failure, Policy, Start, Task, Transcript, WorkerCli, command_patterns};
use crate::process::Deadline;

const AGENT: &str = "fusion-hermes-worker";

pub struct Worker;

#[async_trait]
impl WorkerCli for Worker {
    async fn prepare(&self, task: &Task, deadline: &Deadline) -> Result<Start, Failure> {
        let config = config(task).await?;
        let opencode =
            || task.bare_launch().env(CONFIG, &config).env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        let isolation = match generation(task, deadline).await? {
            Generation::First => {
                if task.policy == Policy::Review
                    && let Some(source) = project::plugins(&task.folder)
                {
                    return Err(Failure::Unsafe(format!(
                        "OpenCode 1 would run the plugins of \"{}\", which may write; review with OpenCode 2 or another CLI",
                        source.display()
                    )));
                }
                "--pure"
            }
            Generation::Second => {
                // Given an id that it has lost, it would begin a new session under that id.
                if let Some(id) = &task.resume {
                    let export = opencode().args(["session", "export", "--standalone", "--", id]);
                    task.ask(export, deadline).await?;
                }
                // The background service would see neither our policy nor our signals.
                "--standalone"
            }
        };
        // A session without a title costs a request to name it.
        let session = task.resume.as_ref().map(|id| format!("--session={id}"));
        let launch = opencode()
            .args(["run", isolation, "--format=json", "--agent", AGENT])
            .args([session.as_deref().unwrap_or("--title=Delegated task")])
            .args(task.model_flag());
        Ok(Start { launch, input: task.prompt.clone() })
    }

    fn read(&self, line: &str, transcript: &mut Transcript) {
        run_events::read(line, transcript);
    }
}

/// Asked once for each binary, because the first generation takes a second to answer.
async fn generation(task: &Task, deadline: &Deadline) -> Result<Generation, Failure> {
    type Identity = (PathBuf, Option<SystemTime>);
    static LATEST: Mutex<Option<(Identity, Generation)>> = Mutex::new(None);
    let latest = || LATEST.lock();

    let modified = task.program.metadata().and_then(|file| file.modified()).ok();
    let identity = (task.program.clone(), modified);
    if let Some((_, generation)) = latest().as_ref().filter(|(known, _)| *known == identity) {
        return Ok(*generation);
    }
    let help = task.ask(task.bare_launch().args(["run", "--help"]), deadline).await?;
    let is_second = help.stdout.contains("--standalone");
    let generation = if is_second { Generation::Second } else { Generation::First };
    *latest() = Some((identity, generation));
    Ok(generation)
}

/// The configuration that the user passes in the environment, with our agent and the project's
/// instructions added.
async fn config(task: &Task) -> Result<String, Failure> {
    let mut config: Map<_, _> = serde_json::from_str(task.env.setting(CONFIG).unwrap_or("{}"))
        .map_err(|error| task.failed(format!("make {CONFIG} a plain JSON object: {error}")))?;
    let agent = json!({ "mode": "primary", "permission": permissions(task) });
    config.insert("agent".into(), json!({ AGENT: agent }));
    if task.policy == Policy::Review {
        // Reading a file would start the project's own language server.
        config.insert("lsp".into(), false.into());
    }
    let folder = task.folder.clone();
    let (instructions, skills) =
        unblock(move || (project::instructions(&folder), project::skill_folders(&folder))).await;
    if let Value::Array(listed) = config.entry("instructions").or_insert(json!([])) {
        listed.extend(literal(&instructions));
    }
    if !skills.is_empty() {
        config.entry("skills").or_insert(json!({ "paths": literal(&skills) }));
    }
    Ok(Value::from(config).to_string())
}

/// The paths that can stand in a configuration, where a `{` could begin a `{file:…}`.
fn literal(paths: &[PathBuf]) -> Vec<Value> {
    paths
        .iter()
        .filter_map(|path| path.to_str())
        .filter(|it| !it.contains('{'))
        .map(Value::from)
        .collect()
}

/// The last rule that matches wins.
fn permissions(task: &Task) -> Value {
    let read =
        json!({ "*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow" });
    let edit = if task.policy == Policy::Code { "allow" } else { "deny" };
    let mut shell = vec![("*".to_owned(), "deny")];
    if task.policy == Policy::Code {
        let git =
            [("git status *", "allow"), ("git diff *", "allow"), ("git diff *--output*", "deny")];
        shell.extend(git.map(|(pattern, verdict)| (pattern.to_owned(), verdict)));
        shell.extend(command_patterns(&task.extra_commands).map(|pattern| (pattern, "allow")));
    }
    let shell = Value::from_iter(shell);
    json!({ "*": "deny", "read": read, "grep": "allow", "glob": "allow", "skill": "allow", "edit": edit, "bash": shell })
}
