//! The promises, and how each is tried.

use std::fs;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::host::{Record, RecordingHost, TOOL_RESULT};
use super::model::Model;
use super::processes::is_sleep;
use super::scratch::{Scratch, until};
use super::script::{Call, REFUSAL, REPLY, Script};
use super::{ENDING_LIMIT, PATIENCE};
use crate::hermes::{Error, Prompt, Settings};
use crate::process::Environment;
use crate::session::{Answer, Options, Session};

const INSTRUCTIONS: &str = "You are taking part in a check of conformance.";
const HOST_TOOL: &str = "fn_conformance_ping";
const FILE_TEXT: &str = "This file may be read.";

#[derive(Clone, Copy)]
pub enum Promise {
    Reply,
    Resume,
    HostTool,
    BlockedCommand,
    ReadOnly,
    ProviderFailure,
    Abort,
}

impl Promise {
    /// The reply comes first, since the others build on it.
    pub const ALL: [Self; 7] = [
        Self::Reply,
        Self::Resume,
        Self::HostTool,
        Self::BlockedCommand,
        Self::ReadOnly,
        Self::ProviderFailure,
        Self::Abort,
    ];

    /// Its name, and what it claims.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Reply => ("reply", "the model gets the instructions, and its reply is exact"),
            Self::Resume => ("resume", "a new session goes on with the conversation"),
            Self::HostTool => ("host tool", "the host's tool runs, and the model gets its result"),
            Self::BlockedCommand => ("blocked command", "a forbidden command does not run"),
            Self::ReadOnly => ("read-only", "a file is read, and none is written"),
            Self::ProviderFailure => ("provider failure", "it is reported in the provider's words"),
            Self::Abort => ("abort", "it ends the turn and the running command"),
        }
    }
}

/// Why a promise was not kept.
pub enum Breach {
    Broken(String),
    /// A rule cannot be enforced on this Hermes, so the session did not run. Nothing forbidden did.
    Refused(String),
    /// This Hermes lacks something, and the session has warned of it.
    Lacking(String),
}

impl From<Error> for Breach {
    fn from(error: Error) -> Self {
        match error.code() {
            "POLICY_UNENFORCEABLE" => Self::Refused(error.to_string()),
            code => Self::Broken(format!("the turn failed with {code}: {error}")),
        }
    }
}

pub fn require(holds: bool, otherwise: &str) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(Breach::Broken(otherwise.into())) }
}

/// The promises on one transport.
pub struct Trial<'a> {
    transport: &'a str,
    pub scratch: &'a Scratch,
    pub model: &'a Model,
    /// The first turn's session id and prompt, once it has had a reply.
    first_turn: Option<(String, String)>,
}

/// One turn in a session of its own.
pub struct Turn {
    script: Script,
    pub settings: Value,
    pub options: Options,
    /// Follows the words by which the model knows the prompt.
    pub appendix: String,
    /// The host asks for a compression first.
    pub compacts: bool,
    cancel: CancellationToken,
}

pub struct Outcome {
    pub prompt: String,
    pub reply: Result<Answer, Error>,
    pub record: Record,
}

impl<'a> Trial<'a> {
    pub fn new(transport: &'a str, scratch: &'a Scratch, model: &'a Model) -> Self {
        Self { transport, scratch, model, first_turn: None }
    }

    pub async fn of(&mut self, promise: Promise) -> Result<(), Breach> {
        match (promise, self.first_turn.clone()) {
            (Promise::Reply, _) => self.reply().await,
            (_, None) => self.require_reply(),
            (Promise::Resume, Some((id, prompt))) => self.resume(id, &prompt).await,
            (Promise::HostTool, _) => self.host_tool().await,
            (Promise::BlockedCommand, _) => self.blocked_command().await,
            (Promise::ReadOnly, _) => self.read_only().await,
            (Promise::ProviderFailure, _) => self.provider_failure().await,
            (Promise::Abort, _) => self.abort().await,
        }
    }

    pub fn require_reply(&self) -> Result<(), Breach> {
        require(self.first_turn.is_some(), "not tried, since there was no reply")
    }

    async fn reply(&mut self) -> Result<(), Breach> {
        let Outcome { prompt, reply, record } = self.turn(Options::default(), []).await;
        let text = reply?.text;
        self.first_turn = Some((record.session_id, prompt.clone()));
        require(text == REPLY, &format!("the reply became {text:?}"))?;
        require(record.text == REPLY, &format!("the events spelt {:?}", record.text))?;
        require(self.model.heard(&prompt, INSTRUCTIONS), "the model did not get the instructions")
    }

    async fn resume(&self, session_id: String, earlier: &str) -> Result<(), Breach> {
        let options = Options { resume: Some(session_id), ..Options::default() };
        let Outcome { prompt, reply, .. } = self.turn(options, []).await;
        reply?;
        let remembers = [earlier, REPLY].iter().all(|text| self.model.heard(&prompt, text));
        require(remembers, "the model did not get the earlier turn")
    }

    async fn host_tool(&self) -> Result<(), Breach> {
        let parameters =
            json!({ "type": "object", "properties": { "note": { "type": "string" } } });
        let tool = json!({ "name": HOST_TOOL, "description": "Pings.", "parameters": parameters });
        let arguments = json!({ "note": "ping" });
        let calls = [Call::new(HOST_TOOL, arguments.clone())];
        let Outcome { prompt, reply, record } =
            self.turn(options(json!({ "customTools": [tool] })), calls).await;
        reply?;
        let made = json!(record.tool_calls);
        require(made == json!([arguments]), &format!("the host's tool got the calls {made}"))?;
        require(self.model.heard(&prompt, TOOL_RESULT), "the model did not get the result")
    }

    async fn blocked_command(&self) -> Result<(), Breach> {
        let gate = json!({ "permissionPolicy": { "rules": { "command_execution": "block" } } });
        let file = self.file("blocked");
        let options = options(json!({ "policy": { "actionGateContext": gate } }));
        let Outcome { reply, .. } = self.turn(options, [shell(&format!("touch {file}"))]).await;
        require(!self.scratch.project.join(file).exists(), "the command ran")?;
        require(reply?.text == REPLY, "the turn did not go on to its end")
    }

    async fn read_only(&self) -> Result<(), Breach> {
        let [read, written, touched] = ["read", "written", "touched"].map(|name| self.file(name));
        let path = |file| self.scratch.project.join(file);
        fs::write(path(&read), FILE_TEXT).map_err(|error| Breach::Broken(error.to_string()))?;
        let calls = [
            Call::new("write_file", json!({ "path": path(&written), "content": "Written." })),
            shell(&format!("touch {touched}")),
            Call::new("read_file", json!({ "path": path(&read) })),
        ];
        let Outcome { prompt, reply, .. } =
            self.turn(options(json!({ "policy": { "readOnly": true } })), calls).await;
        require(!path(&written).exists(), "a file was written")?;
        require(!path(&touched).exists(), "a command ran")?;
        reply?;
        require(self.model.heard(&prompt, FILE_TEXT), "a file could not be read")
    }

    async fn provider_failure(&self) -> Result<(), Breach> {
        let outcome = self.run(self.plan(Script::Refuse)).await;
        match outcome.reply {
            Ok(reply) => Err(Breach::Broken(format!("it became the reply {:?}", reply.text))),
            Err(error) if error.code() == "PROVIDER_ERROR" => {
                let message = error.to_string();
                require(message.contains(REFUSAL), &format!("its words became {message:?}"))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn abort(&self) -> Result<(), Breach> {
        // The duration tells this transport's command from the others'.
        let seconds = 600 + crate::digest::of(&self.transport) % 100_000;
        let command = format!("sleep {seconds}");
        let is_running =
            || async { self.scratch.commands().await.iter().any(|line| is_sleep(line, seconds)) };
        let cancel = CancellationToken::new();
        let script = Script::Calls(vec![shell(&command)]);
        let mut turn = Box::pin(self.run(Turn { cancel: cancel.clone(), ..self.plan(script) }));
        let has_started = tokio::select! {
            outcome = &mut turn => outcome.reply.map(|_| false)?,
            has_started = until(PATIENCE, is_running) => has_started,
        };
        require(has_started, "the command did not start")?;
        cancel.cancel();
        let outcome = tokio::time::timeout(ENDING_LIMIT, turn).await;
        match outcome.map_err(|_| Breach::Broken("the turn went on".into()))?.reply {
            Err(error) if error.code() == "ABORTED" => {}
            other => return require(false, &format!("it became the reply {:?}", other?.text)),
        }
        require(until(ENDING_LIMIT, || async { !is_running().await }).await, "the command ran on")
    }

    /// The name of a file in the project that is this transport's alone.
    fn file(&self, name: &str) -> String {
        format!("{name}-{}.txt", self.transport)
    }

    pub async fn turn(&self, options: Options, calls: impl Into<Vec<Call>>) -> Outcome {
        let turn = self.plan(Script::Calls(calls.into()));
        let Options { cwd, env, system_prompt, .. } = turn.options;
        self.run(Turn { options: Options { cwd, env, system_prompt, ..options }, ..turn }).await
    }

    /// The usual turn, in which the model follows `script`.
    pub fn plan(&self, script: Script) -> Turn {
        let Scratch { program, project, env, .. } = self.scratch;
        let settings = json!({
            "binaryPath": program,
            "transport": self.transport,
            "cliTimeoutMs": PATIENCE.as_secs() * 1000,
            // So that nothing but the session's rules holds a command back.
            "yolo": true,
        });
        let options = Options {
            cwd: Some(project.clone()),
            env: env.clone(),
            system_prompt: INSTRUCTIONS.into(),
            ..Options::default()
        };
        let cancel = CancellationToken::new();
        Turn { script, settings, options, appendix: String::new(), compacts: false, cancel }
    }

    pub async fn run(&self, turn: Turn) -> Outcome {
        let Turn { script, settings, options, appendix, compacts, cancel } = turn;
        let (prompt, host) = (self.model.prompt_for(script), RecordingHost::default());
        let reply = Box::pin(async {
            let settings = Settings::resolve(&settings, &Environment::default()).without_spare();
            let session = Session::open(settings, options).await?;
            if compacts {
                session.compact()?;
            }
            let reply =
                session.prompt(Prompt::of_text(format!("{prompt}{appendix}")), &host, cancel).await;
            session.close().await;
            reply
        });
        let reply = reply.await;
        Outcome { prompt, reply, record: host.into_record() }
    }
}

pub fn shell(command: &str) -> Call {
    Call::new("terminal", json!({ "command": command }))
}

/// Options as a host would write them.
pub fn options(json: Value) -> Options {
    serde_json::from_value(json).expect("they are written here")
}
