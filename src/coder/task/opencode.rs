//! `opencode run`, of either generation.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::transcript::{Verdict, count, text};
use super::{Failure, Names, Policy, Task, Transcript, Usage};
use crate::process::{Deadline, Launch};

pub const NAMES: Names = Names {
    product: "OpenCode",
    command: "opencode",
    variable: "OPENCODE_BIN",
    package: "opencode-ai",
    login: "opencode auth login",
};

const AGENT: &str = "fusion-hermes-worker";
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

#[derive(Clone, Copy)]
enum Generation {
    First,
    Second,
}

pub async fn launch(task: &Task, deadline: &Deadline) -> Result<Launch, Failure> {
    let config = config(task)?;
    let opencode =
        || task.bare_launch().env(CONFIG, &config).env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    let isolation = match generation(task, deadline).await? {
        Generation::First => {
            if task.policy == Policy::Review
                && let Some(source) = project_plugins(&task.folder)
            {
                return Err(Failure::ProjectPlugins(source));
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
    let mut rules = json!({ "*": "deny", "read": read, "grep": "allow", "glob": "allow" });
    if task.policy == Policy::Code {
        rules["edit"] = "allow".into();
        rules["bash"] = json!({
            "*": "deny",
            "git status *": "allow",
            "git diff *": "allow",
            "git diff *--output*": "deny",
        });
        for pattern in task.command_patterns() {
            rules["bash"][pattern] = "allow".into();
        }
    }
    rules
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

pub fn read(transcript: &mut Transcript, event: &Value) {
    transcript.began(&event["sessionID"]);
    let part = &event["part"];
    match text(&event["type"]) {
        "text" => transcript.said(text(&part["text"])),
        "tool_use" => read_tool_call(transcript, text(&part["tool"]), &part["state"]),
        "step_finish" => read_step(transcript, part),
        "error" => {
            // The first generation keeps the details one level down.
            let error = event["error"].get("data").unwrap_or(&event["error"]);
            let name = &event["error"]["name"];
            let cause = error["message"].as_str().unwrap_or(text(name)).to_owned();
            let is_logged_out = error["statusCode"] == 401
                || error["type"] == "provider.auth"
                || name == "ProviderAuthError";
            let verdict = if is_logged_out { Verdict::LoggedOut } else { Verdict::Failed };
            transcript.verdict = Some(verdict(cause));
        }
        _ => {}
    }
}

fn read_tool_call(transcript: &mut Transcript, tool: &str, state: &Value) {
    let input = &state["input"];
    transcript.used(tool, input);
    let refusals = ["Permission denied", "The user has specified a rule"];
    if refusals.iter().any(|refusal| text(&state["error"]).starts_with(refusal)) {
        transcript.was_denied(tool, input);
    } else if matches!(tool, "write" | "edit") && state["status"] == "completed" {
        transcript.wrote(input.get("filePath").unwrap_or(&input["path"]));
    }
}

fn read_step(transcript: &mut Transcript, step: &Value) {
    let (tokens, cache) = (&step["tokens"], &step["tokens"]["cache"]);
    transcript.turns += 1;
    *transcript.usage.get_or_insert_default() += Usage {
        input_tokens: count([&tokens["input"], &cache["read"], &cache["write"]]),
        cached_input_tokens: count([&cache["read"]]),
        output_tokens: count([&tokens["output"], &tokens["reasoning"]]),
    };
    *transcript.cost_usd.get_or_insert(0.0) += step["cost"].as_f64().unwrap_or_default();
    // Work that goes on after a pause, such as a summary, is not done yet.
    if matches!(transcript.verdict, None | Some(Verdict::Done)) {
        transcript.verdict = (step["reason"] != "tool-calls").then_some(Verdict::Done);
    }
}
