//! The `acp` transport: one long-lived `hermes acp` for each session.

mod permission;
mod stream;
mod titles;
mod turn;

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::ChildStdout;

pub use permission::Permissions;
pub use stream::Stream;
pub use turn::{End, Turn};

use super::chat::fits_a_variable;
use super::overlay::Overlay;
use super::{Cause, Error, Target, Usage, companion};
use crate::process::rpc::{self, Connection, Message};
use crate::process::{Child, Launch, Running, Tail};

const HINT: &str = "HERMES_ENVIRONMENT_HINT";
/// Stderr is a busy log. Only its end is of use, to explain a failure.
const STDERR_LIMIT: usize = 32 << 10;
/// A Hermes that is slower to answer a ping is busy, not gone.
const PING_WAIT: Duration = Duration::from_secs(1);

/// What is fixed for the life of a process.
pub struct Setup<'a> {
    pub target: &'a Target,
    pub resume: Option<&'a str>,
    pub instructions: &'a str,
    /// MCP servers, in ACP's form.
    pub servers: &'a [Value],
    pub read_only: bool,
    pub companion: Option<companion::Link<'a>>,
}

/// A running Hermes with one open session.
pub struct Agent {
    child: Child,
    connection: Connection<ChildStdout>,
    stderr: Tail,
    session: String,
    /// Hermes reports usage as a total since the process started.
    spent: Usage,
    /// A cancelled or broken turn can leave Hermes queueing every later prompt for good.
    is_spoilt: bool,
    /// The session that was asked for was found, with its history.
    pub is_resumed: bool,
    /// The instructions are in the system prompt of a new session.
    pub is_instructed: bool,
    overlay: Option<TempDir>,
}

impl Agent {
    pub async fn start(setup: &Setup<'_>) -> Result<Self, Error> {
        let (launch, overlay, is_instructed) = setup.launch();
        let Running { child, stdin, stdout, stderr } = launch.piped_stdin().spawn()?;
        let mut agent = Self {
            child,
            connection: Connection::new(stdin.expect("it was asked for as a pipe"), stdout),
            stderr: Tail::new(stderr, STDERR_LIMIT),
            session: String::new(),
            spent: Usage::default(),
            is_spoilt: false,
            is_resumed: false,
            is_instructed,
            overlay,
        };
        agent
            .call("initialize", &json!({ "protocolVersion": 1, "clientCapabilities": {} }))
            .await?;
        agent.open(setup).await?;
        if !setup.read_only {
            // The model is chosen by now, and commands are about to run.
            agent.overlay = None;
        }
        Ok(agent)
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    /// Whether it can take another prompt.
    pub fn is_sound(&mut self) -> bool {
        !self.is_spoilt && self.child.wait().now_or_never().is_none()
    }

    /// Whether it has died while idle. The system may not say so yet, but a request finds out.
    pub async fn is_gone(&mut self) -> bool {
        let id = self.ping();
        matches!(tokio::time::timeout(PING_WAIT, self.answer_to(id)).await, Ok(Err(_)))
    }

    /// Ends the process and all that it started.
    pub async fn stop(mut self) {
        self.child.stop().await;
    }

    async fn open(&mut self, setup: &Setup<'_>) -> Result<(), Error> {
        let Setup { target, resume, servers, .. } = *setup;
        let cwd = target.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let mut params = json!({ "cwd": cwd.to_string_lossy(), "mcpServers": servers });
        let mut opened = Value::Null;
        if let Some(id) = resume {
            let mut params = params.clone();
            params["sessionId"] = id.into();
            opened = self.call("session/load", &params).await?;
            // An unknown id is answered with an empty success.
            self.is_resumed = opened.as_object().is_some_and(|fields| !fields.is_empty());
            self.session = id.into();
        }
        if !self.is_resumed {
            opened = self.call("session/new", &params).await?;
            let id = opened["sessionId"].as_str();
            self.session = id.ok_or(Error::Protocol("the new session has no id".into()))?.into();
        }
        params["sessionId"] = self.session.as_str().into();

        let current = opened["models"]["currentModelId"].as_str().unwrap_or_default();
        let wanted = model_to_set(target, current, self.is_resumed);
        if let Some(model) = &wanted {
            self.call("session/set_model", &json!({ "sessionId": self.session, "modelId": model }))
                .await?;
            if !servers.is_empty() {
                // A change of model drops the MCP tools until the servers are named again.
                self.call("session/resume", &params).await?;
            }
        }
        if self.is_resumed {
            self.outlast_replay().await?;
        }
        Ok(())
    }

    /// Some releases replay the history after they have answered. It is over once a request goes
    /// there and back with no update in between.
    async fn outlast_replay(&mut self) -> Result<(), Error> {
        loop {
            let id = self.ping();
            if self.answer_to(id).await?.1 == 0 {
                return Ok(());
            }
        }
    }

    /// Hermes has no such method. Its refusal is the answer.
    fn ping(&mut self) -> u64 {
        self.connection.request("_fusion/ping", &json!({}))
    }

    async fn call(&mut self, method: &str, params: &Value) -> Result<Value, Error> {
        let id = self.connection.request(method, params);
        self.answer_to(id).await?.0.map_err(|error| refusal(&error))
    }

    /// The response to `request`, and how many notifications came before it.
    async fn answer_to(
        &mut self,
        request: u64,
    ) -> Result<(Result<Value, rpc::Error>, usize), Error> {
        let mut passed = 0;
        loop {
            match self.receive().await? {
                Message::Response { id, result } if id == request => return Ok((result, passed)),
                Message::Request { id, .. } => {
                    self.connection.respond(&id, Err(rpc::Error::method_not_found()));
                }
                Message::Response { .. } | Message::Notification { .. } => passed += 1,
            }
        }
    }

    /// The next message, or why there will be none. Safe to cancel.
    async fn receive(&mut self) -> Result<Message, Error> {
        // A descendant may hold the pipe open, so its end is not waited for once Hermes is gone.
        let gone = self.child.wait().then(|_| tokio::time::sleep(Duration::from_millis(100)));
        let received = tokio::select! {
            biased;
            received = self.connection.receive() => received,
            () = gone => Ok(None),
        };
        if let Ok(Some(message)) = received {
            return Ok(message);
        }
        self.is_spoilt = true;
        let exit = self.child.stop().await;
        if received.is_err() {
            return Err(Error::OutputTooLarge);
        }
        let stderr = self.stderr.finish().await;
        let complaints: Vec<_> = stderr.lines().filter(|line| !is_log_line(line)).collect();
        Err(super::chat::failure(exit, "", &complaints.join("\n")))
    }
}

impl Setup<'_> {
    /// With the overlay's folder, and whether the instructions go with it.
    fn launch(&self) -> (Launch, Option<TempDir>, bool) {
        let Self { target, read_only, .. } = *self;
        let mut launch = target.launch(read_only).args(["acp"]);
        if read_only || target.settings.yolo {
            launch = launch.env("HERMES_YOLO_MODE", if read_only { "0" } else { "1" });
        }
        if let Some(link) = self.companion {
            launch = link.connect(launch);
        }
        let hint = target.after_own(HINT, "agent.environment_hint", self.instructions);
        let is_instructed = target.install.known_features().is_some_and(|features| features.hint)
            && !target.config.overrides(HINT)
            && fits_a_variable(&hint);
        if is_instructed {
            launch = launch.env(HINT, hint);
        }

        let mut overlay = Overlay::new(target);
        if let Some(model) = &target.settings.model {
            // Asked by `set_model`, Hermes may move a well-known model to another provider.
            overlay.force("model.default", model.as_str());
        }
        if read_only {
            overlay.force("approvals.deny", ["*"]);
        }
        let (launch, overlay) = overlay.apply(launch);
        (launch, overlay, is_instructed)
    }
}

/// The `provider:model` to switch to, unless `current` is right. A loaded session has the model that
/// it was stored with, where `chat` would take the profile's.
fn model_to_set(target: &Target, current: &str, is_resumed: bool) -> Option<String> {
    let (provider, model) = current.split_once(':').unwrap_or(("", current));
    let profiles = target.config.model().filter(|_| is_resumed);
    let wanted_model = target.settings.model.as_deref().or(profiles).unwrap_or(model);
    let wanted_provider = target.settings.provider.as_deref().unwrap_or(provider);
    let is_right = wanted_model == model && wanted_provider.eq_ignore_ascii_case(provider);
    (!is_right).then(|| format!("{wanted_provider}:{wanted_model}").trim_start_matches(':').into())
}

fn refusal(error: &rpc::Error) -> Error {
    let details = error.data["details"].as_str().unwrap_or_default();
    match Cause::of(details) {
        Some(cause) => Error::failed(cause, None, details),
        None => {
            Error::Protocol(format!("{error} {details}").trim_end().chars().take(1000).collect())
        }
    }
}

/// Log lines open with a date, and may quote the conversation.
fn is_log_line(line: &str) -> bool {
    line.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok())
}
