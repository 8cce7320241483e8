//! One `claude` process, and the stream-json spoken on its pipes.

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};

use super::relay::{Provider, Relay};
use super::request::Amendments;
use super::settings;
use crate::coder::model::answer::string;
use crate::coder::model::program::STDERR_LIMIT;
use crate::coder::model::{Error, Kind, Program, SetupError, Tasks, Tool};
use crate::process::{Child, Environment, Lines, Running, Tail};

/// The CLI repeats a whole message on one line.
const LINE_LIMIT: usize = 64 << 20;
/// The MCP server, on the same pipes, that advertises the prompt's tools.
const SERVER: &str = "hermes";

/// What all processes are started with.
pub struct Launcher {
    pub program: Arc<Program>,
    pub provider: Arc<Provider>,
    pub tasks: Tasks,
    env: Environment,
}

impl Launcher {
    pub fn new(program: Arc<Program>, tasks: Tasks) -> Result<Self, SetupError> {
        let env = settings::users_environment(program.env.clone())?;
        let provider = Arc::new(Provider::new(&env)?);
        Ok(Self { program, provider, tasks, env: settings::process_environment(env) })
    }

    pub fn start(&self, model: Option<&str>) -> Result<Process, Error> {
        let relay = Relay::open(Arc::clone(&self.provider))?;
        let temporary = tempfile::tempdir_in(self.program.scratch()).ok();
        let mut launch = self.program.launch_with(self.env.clone());
        if let Some(folder) = &temporary {
            launch = launch.env("CLAUDE_CODE_TMPDIR", folder.path().to_string_lossy());
        }
        let Running { child, stdin, stdout, stderr } = launch
            .env("ANTHROPIC_BASE_URL", relay.url())
            .args(settings::ARGUMENTS)
            .args(model.map(|model| format!("--model={model}")))
            .args(self.program.kept_arguments())
            .piped_stdin()
            .spawn()?;
        Ok(Process {
            child: Some(child),
            temporary,
            stdin: stdin.expect("the input was asked for as a pipe"),
            stdout: Lines::new(stdout, LINE_LIMIT),
            stderr: Tail::new(stderr, STDERR_LIMIT),
            relay,
            tools: Vec::new(),
            tasks: self.tasks.clone(),
        })
    }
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
    tasks: Tasks,
}

impl Process {
    /// Waits until the process has ended by itself. Safe to cancel.
    pub async fn ended(&mut self) -> Error {
        let child = self.child.as_mut().expect("the process has not been dropped");
        let exit = child.wait().await;
        Error::from_exit("claude", exit, &self.stderr.finish().await)
    }

    pub async fn initialize(&mut self, system: &str, tools: &[Tool]) -> Result<(), Error> {
        let describe = |Tool { name, description, parameters }: &Tool| json!({ "name": name, "description": description, "inputSchema": parameters });
        self.tools = tools.iter().map(describe).collect();
        let servers: &[&str] = if tools.is_empty() { &[] } else { &[SERVER] };
        let request =
            json!({ "subtype": "initialize", "systemPrompt": [system], "sdkMcpServers": servers });
        self.control(request).await.map(drop)
    }

    pub async fn control(&mut self, request: Value) -> Result<Value, Error> {
        let id = request["subtype"].clone();
        self.send(json!({ "type": "control_request", "request_id": id, "request": request }))
            .await?;
        let mut frame = self.receive_until(|frame| frame["response"]["request_id"] == id).await?;
        match frame["response"]["error"].as_str() {
            Some(problem) => Err(Error::protocol("claude", problem)),
            None => Ok(frame["response"]["response"].take()),
        }
    }

    /// Waits for the receipt, without which the next frame would overtake this one.
    pub async fn replay_user(&mut self, content: Vec<Value>) -> Result<(), Error> {
        self.send(user_frame(&content, false)).await?;
        let receipt = self.receive_until(|frame| frame["type"] == "result").await?;
        if receipt["is_error"] == true { Err(self.explain(&receipt)) } else { Ok(()) }
    }

    /// Signed thinking is dropped unless `model` is the one that will answer.
    pub async fn replay_assistant(
        &mut self,
        content: Vec<Value>,
        model: &str,
    ) -> Result<(), Error> {
        let message = json!({ "role": "assistant", "model": model, "content": content });
        self.send(json!({ "type": "assistant", "message": message })).await
    }

    /// Sends the last message, and lets the one request that it causes through the relay.
    pub async fn ask(&mut self, amendments: Amendments) -> Result<(), Error> {
        let frame = user_frame(amendments.question(), true);
        self.relay.admit(amendments);
        self.send(frame).await
    }

    /// The next frame that is no question to us.
    pub async fn receive(&mut self) -> Result<Value, Error> {
        loop {
            let line = tokio::select! {
                biased;
                line = self.stdout.next() => line.map_err(|error| Error::protocol("claude", error))?,
                failure = self.relay.failure() => return Err(failure),
            };
            let Some(line) = line else { return Err(self.ended().await) };
            match serde_json::from_str::<Value>(&line) {
                Ok(frame) if frame["type"] == "control_request" => self.serve(&frame).await?,
                Ok(frame) => return Ok(frame),
                Err(_) => {} // A wrapper script's greeting, say.
            }
        }
    }

    /// Why a `result` came in place of an answer. The relay has seen more than the CLI tells.
    pub fn explain(&mut self, result: &Value) -> Error {
        if let Some(failure) = self.relay.known_failure() {
            return failure;
        }
        if self.relay.was_used() {
            return Error::new(Kind::Unavailable, "the provider's answer broke off; try again");
        }
        let complaint = result["result"].as_str().or(result["errors"][0].as_str());
        Error::from_provider(None, complaint.unwrap_or("`claude` ended its turn without an answer"))
    }

    async fn receive_until(&mut self, wanted: impl Fn(&Value) -> bool) -> Result<Value, Error> {
        loop {
            let frame = self.receive().await?;
            if wanted(&frame) {
                return Ok(frame);
            }
        }
    }

    /// Plays an MCP server that lists tools and runs none, and refuses every other request.
    async fn serve(&mut self, frame: &Value) -> Result<(), Error> {
        let (id, message) = (&frame["request_id"], &frame["request"]["message"]);
        let result = match string(&message["method"]) {
            "initialize" => Some(json!({
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": { "tools": {} },
                "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
            })),
            "tools/list" => Some(json!({ "tools": self.tools })),
            method if method.starts_with("notifications/") => Some(json!({})),
            _ => None,
        };
        let response = match result {
            Some(result) => {
                let reply = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
                json!({ "subtype": "success", "request_id": id, "response": { "mcp_response": reply } })
            }
            None => json!({ "subtype": "error", "request_id": id, "error": "not supported" }),
        };
        self.send(json!({ "type": "control_response", "response": response })).await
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

/// Without `client_composed`, `@path` would send that file and `/word` would run a command.
fn user_frame(content: &[Value], is_question: bool) -> Value {
    let message = json!({ "role": "user", "content": content });
    json!({ "type": "user", "message": message, "client_composed": true, "shouldQuery": is_question })
}
