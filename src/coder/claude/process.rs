//! One `claude` process, and the stream-json spoken on its pipes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};

use super::frames::{ControlRequest, Frame, TurnResult, user_message};
use super::raw_log::RawLog;
use super::relay::{Provider, Relay};
use super::request::Amendments;
use super::settings::{self, Settings};
use crate::coder::model::{Effort, Error, Kind, Program, STDERR_LIMIT, SetupError, Tasks, Tool};
use crate::process::{Child, Lines, Running, Tail};

/// The CLI repeats a whole message on one line.
const LINE_LIMIT: usize = 64 << 20;
/// Characters of the first message that the CLI is shown.
const OPENING_LIMIT: usize = 1000;
/// Prompts that one process answers. It remembers each answer, and gets slower with them.
const TURN_LIMIT: u32 = 50;
/// The end of a turn follows its answer within milliseconds. The next prompt may be waiting for it.
const TURN_END_WAIT: Duration = Duration::from_secs(1);
/// The MCP server, on the same pipes, that advertises the prompt's tools.
const MCP_SERVER: &str = "hermes";

/// What all processes are started with.
pub struct Launcher {
    pub program: Arc<Program>,
    pub provider: Arc<Provider>,
    pub tasks: Tasks,
    pub settings: Settings,
}

impl Launcher {
    pub fn new(program: Arc<Program>, tasks: Tasks) -> Result<Self, SetupError> {
        let settings = Settings::read(&program);
        let provider = Arc::new(Provider::new(&settings.env)?);
        Ok(Self { program, provider, tasks, settings })
    }

    pub fn start(&self, model: Option<&str>) -> Result<Process, Error> {
        let relay = Relay::open(Arc::clone(&self.provider))?;
        let (temporary, settings_flag) = self.settings.prepare_folder(&self.program)?;
        let launch = self.program.launch_with(self.settings.process_environment());
        let Running { child, stdin, stdout, stderr } = launch
            .env("CLAUDE_CODE_TMPDIR", temporary.path().to_string_lossy())
            .env("ANTHROPIC_BASE_URL", relay.url())
            .args(settings::NO_SETTINGS)
            .args(settings_flag)
            .args(settings::ARGUMENTS)
            .args(model.map(|model| format!("--model={model}")))
            .args(self.program.kept_arguments())
            .piped_stdin()
            .spawn()?;
        Ok(Process {
            child: Some(child),
            temporary: Some(temporary),
            stdin: stdin.expect("the input was asked for as a pipe"),
            stdout: Lines::new(stdout, LINE_LIMIT),
            stderr: Tail::new(stderr, STDERR_LIMIT),
            relay,
            tools: Vec::new(),
            log: RawLog::default(),
            turns: 0,
            tasks: self.tasks.clone(),
        })
    }
}

/// What the CLI knows of the model that it was started with.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContextUsage {
    pub model: String,
    pub max_tokens: Option<u64>,
}

/// Dropping it ends the process.
pub struct Process {
    /// `None` only while it is dropped.
    child: Option<Child>,
    /// A process that is stopped young leaves files in its temporary folder.
    temporary: Option<TempDir>,
    stdin: ChildStdin,
    stdout: Lines<ChildStdout>,
    stderr: Tail,
    relay: Relay,
    tools: Vec<Value>,
    log: RawLog,
    turns: u32,
    tasks: Tasks,
}

impl Process {
    /// Whether its temporary folder is still there.
    pub fn has_its_files(&self, program: &Program) -> bool {
        self.temporary.as_ref().is_some_and(|folder| program.scratch.still_holds(folder.path()))
    }

    /// Waits until the process has ended by itself. Safe to cancel.
    pub async fn ended(&mut self) -> Error {
        let child = self.child.as_mut().expect("the process has not been dropped");
        let exit = child.wait().await;
        Error::from_exit("claude", exit, &self.stderr.finish().await)
    }

    /// Copies what the CLI prints from now on to a new file in `folder`, if there is one.
    pub async fn start_log(&mut self, folder: Option<&Path>) {
        self.log = RawLog::create(folder).await;
    }

    pub async fn initialize(
        &mut self,
        system: &str,
        tools: &[Tool],
        effort: Option<Effort>,
    ) -> Result<(), Error> {
        let describe = |Tool { name, description, parameters }: &Tool| json!({ "name": name, "description": description, "inputSchema": parameters });
        self.tools = tools.iter().map(describe).collect();
        let servers: &[&str] = if tools.is_empty() { &[] } else { &[MCP_SERVER] };
        let request =
            json!({ "subtype": "initialize", "systemPrompt": [system], "sdkMcpServers": servers });
        self.control("initialize", request).await?;
        let Some(effort) = effort else { return Ok(()) };
        let request =
            json!({ "subtype": "apply_flag_settings", "settings": { "effortLevel": effort } });
        self.control("effort", request).await.map(drop)
    }

    pub async fn context_usage(&mut self) -> Result<ContextUsage, Error> {
        let request = json!({ "subtype": "get_context_usage", "detail": "summary" });
        let usage = self.control("context", request).await?;
        serde_json::from_value(usage).map_err(|error| Error::protocol("claude", error))
    }

    /// Sends a control request under `id`, and waits for its response.
    async fn control(&mut self, id: &str, request: Value) -> Result<Value, Error> {
        self.send(json!({ "type": "control_request", "request_id": id, "request": request }))
            .await?;
        loop {
            match self.receive().await? {
                Frame::ControlResponse { response } if response.request_id == id => {
                    return match response.error {
                        Some(problem) => Err(Error::protocol("claude", problem)),
                        None => Ok(response.response),
                    };
                }
                _ => {}
            }
        }
    }

    /// Lets one request through the relay, and causes it. The CLI is told only how the conversation
    /// opens, from which it derives a part of its system prompt; the relay writes the messages.
    pub async fn ask(&mut self, opening: &str, amendments: Amendments) -> Result<(), Error> {
        let opening: String = opening.chars().take(OPENING_LIMIT).collect();
        self.relay.admit(amendments);
        self.send(user_message(opening.trim())).await
    }

    /// Sends a whole message, for a request that does not pass the relay.
    pub async fn tell(&mut self, content: Vec<Value>) -> Result<(), Error> {
        self.send(user_message(content)).await
    }

    /// Whether the request that [`Process::ask`] allowed has been made.
    pub fn has_asked_provider(&self) -> bool {
        self.relay.has_passed_a_request()
    }

    /// Reads on from a complete answer to the end of the turn, and says whether the process can be
    /// asked again. It cannot if it has tried to go on by itself, which the relay refuses.
    pub async fn finish_turn(&mut self) -> bool {
        self.turns += 1;
        let may_go_on = self.turns < TURN_LIMIT;
        let ends_cleanly = async {
            loop {
                match self.receive().await {
                    // A tool call ends in this error, since the CLI is allowed one turn.
                    Ok(Frame::Result(end)) => {
                        return !end.is_error || end.subtype == "error_max_turns";
                    }
                    Ok(_) => {}
                    Err(_) => return false,
                }
            }
        };
        may_go_on && tokio::time::timeout(TURN_END_WAIT, ends_cleanly).await == Ok(true)
    }

    /// The next frame that is no question to us.
    pub async fn receive(&mut self) -> Result<Frame, Error> {
        loop {
            let line = tokio::select! {
                biased;
                line = self.stdout.next() => line.map_err(|error| Error::protocol("claude", error))?,
                failure = self.relay.failure() => return Err(failure),
            };
            let Some(line) = line else { return Err(self.ended().await) };
            let frame = serde_json::from_str(&line);
            if frame.is_ok() {
                self.log.write(&line).await;
            }
            match frame {
                Ok(Frame::ControlRequest { request_id, request }) => {
                    self.serve(request_id, request).await?;
                }
                Ok(frame) => return Ok(frame),
                Err(_) => {} // A wrapper script's greeting, say.
            }
        }
    }

    /// Why a `result` came in place of an answer. The relay has seen more than the CLI tells.
    pub fn explain(&mut self, result: &TurnResult) -> Error {
        if let Some(failure) = self.relay.known_failure() {
            return failure;
        }
        if self.has_asked_provider() {
            return Error::new(Kind::Unavailable, "the provider's answer broke off; try again");
        }
        result.error()
    }

    /// Plays an MCP server that lists tools and runs none, and refuses every other request.
    async fn serve(&mut self, id: Value, request: ControlRequest) -> Result<(), Error> {
        let response = match self.mcp_reply(request) {
            Some(reply) => {
                json!({ "subtype": "success", "request_id": id, "response": { "mcp_response": reply } })
            }
            None => json!({ "subtype": "error", "request_id": id, "error": "not supported" }),
        };
        self.send(json!({ "type": "control_response", "response": response })).await
    }

    fn mcp_reply(&self, request: ControlRequest) -> Option<Value> {
        let ControlRequest::McpMessage { message } = request else { return None };
        let result = match message.method.as_str() {
            "initialize" => json!({
                "protocolVersion": message.params.protocol_version,
                "capabilities": { "tools": {} },
                "serverInfo": { "name": MCP_SERVER, "version": crate::package::version() },
            }),
            "tools/list" => json!({ "tools": self.tools }),
            method if method.starts_with("notifications/") => json!({}),
            _ => return None,
        };
        Some(json!({ "jsonrpc": "2.0", "id": message.id, "result": result }))
    }

    async fn send(&mut self, frame: Value) -> Result<(), Error> {
        match self.stdin.write_all(format!("{frame}\n").as_bytes()).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.ended().await),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = self.child.take() {
            self.tasks.stop(child, self.temporary.take());
        }
    }
}
