//! OpenCode as a worker: `opencode run`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::catalog::Generation;
use super::run_events;
use super::wire::CONFIG;
use crate::coder::task::{Agent, Failure, Policy, Task, Transcript, command_patterns};
use crate::process::{Deadline, Launch};

const AGENT: &str = "fusion-hermes-worker";

pub struct Worker;

#[async_trait]
impl Agent for Worker {
    async fn launch(&self, task: &Task, deadline: &Deadline) -> Result<Launch, Failure> {
        let config = config(task)?;
        let opencode =
            || task.bare_launch().env(CONFIG, &config).env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        let isolation = match generation(task, deadline).await? {
            Generation::First => {
                if task.policy == Policy::Review
                    && let Some(source) = project_plugins(&task.folder)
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
        Ok(opencode()
            .args(["run", isolation, "--format=json", "--agent", AGENT])
            .args([session.as_deref().unwrap_or("--title=Delegated task")])
            .args(task.model_flag()))
    }

    fn read(&self, line: &str, transcript: &mut Transcript) {
        run_events::read(line, transcript);
    }
}

/// Asked once for each binary, because the first generation takes a second to answer.
async fn generation(task: &Task, deadline: &Deadline) -> Result<Generation, Failure> {
    type Identity = (PathBuf, Option<SystemTime>);
    static LATEST: Mutex<Option<(Identity, Generation)>> = Mutex::new(None);
    let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);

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

/// The configuration that the user passes in the environment, with our agent added.
fn config(task: &Task) -> Result<String, Failure> {
    let mut config: Map<_, _> = serde_json::from_str(task.env.setting(CONFIG).unwrap_or("{}"))
        .map_err(|error| task.failed(format!("make {CONFIG} a plain JSON object: {error}")))?;
    let agent = json!({ "mode": "primary", "permission": permissions(task) });
    config.insert("agent".into(), json!({ AGENT: agent }));
    if task.policy == Policy::Review {
        // Reading a file would start the project's own language server.
        config.insert("lsp".into(), false.into());
    }
    // The project's AGENTS.md goes with its configuration. A `{` could begin a `{file:…}`.
    let instructions = task.folder.join("AGENTS.md");
    if let Some(path) = instructions.to_str().filter(|path| !path.contains('{')) {
        config.entry("instructions").or_insert(json!([path]));
    }
    Ok(Value::from(config).to_string())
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
    json!({ "*": "deny", "read": read, "grep": "allow", "glob": "allow", "edit": edit, "bash": shell })
}

/// A place from which the first generation loads a project's code, whatever it is told.
fn project_plugins(folder: &Path) -> Option<PathBuf> {
    let depth = folder.ancestors().position(|folder| folder.join(".git").exists());
    let mut folders = folder.ancestors().take(depth.map_or(usize::MAX, |depth| depth + 1));
    folders.find_map(|folder| {
        let own = folder.join(".opencode");
        let code = ["plugin", "plugins"].map(|name| own.join(name));
        let configs = ["opencode.json", "opencode.jsonc"].map(|it| [folder.join(it), own.join(it)]);
        let mut configs = configs.into_iter().flatten();
        code.into_iter().find(|it| it.exists()).or_else(|| configs.find(|it| may_name_plugins(it)))
    })
}

/// An escape could spell the key.
fn may_name_plugins(config: &Path) -> bool {
    config.is_file()
        && fs::read_to_string(config)
            .map_or(true, |config| config.contains("\"plugin") || config.contains("\\u"))
}
