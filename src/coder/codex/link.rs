//! Shares the pipes of one `codex app-server` among many conversations, which it calls threads.
//!
//! A task owns the connection. It also knows which conversations are open, so that it can close one
//! whose owner has left, at whatever step that happened.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::process::ChildStdout;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::events::Notification;
use crate::coder::model::{Error, Kind, STDERR_LIMIT, Tasks};
use crate::process::rpc::{self, Connection, Message};
use crate::process::{Interruption, Running, Tail};

/// How long a turn may be silent after a tool call before the call is declined.
const CALL_SILENCE: Duration = Duration::from_secs(3);

/// Takes each notification with the id of the turn that it belongs to, if it names one.
type Listener = mpsc::UnboundedSender<(Option<String>, Notification)>;

enum Command {
    Call(Value, PendingCall),
    /// Answers the request with this id with an error.
    Decline(Value),
    Close(String),
}

struct PendingCall {
    method: &'static str,
    purpose: Purpose,
    reply: oneshot::Sender<Result<Value, Error>>,
}

/// What the task has to note when a call succeeds.
enum Purpose {
    Initialize,
    StartConversation(Listener),
    /// In the conversation of this id.
    StartTurn(String),
    Other,
}

#[derive(Deserialize)]
struct WithId {
    id: String,
}

#[derive(Deserialize)]
struct StartedConversation {
    thread: WithId,
    model: String,
}

#[derive(Deserialize)]
struct StartedTurn {
    turn: WithId,
}

/// The fields by which any notification is routed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    thread_id: Option<String>,
    turn_id: Option<String>,
    rate_limits: Option<Map<String, Value>>,
}

/// What the task has learnt about the process.
#[derive(Default)]
struct Status {
    quota: Option<Value>,
    death: Option<Error>,
}

#[derive(Clone)]
pub struct Link {
    commands: mpsc::UnboundedSender<Command>,
    status: watch::Receiver<Status>,
}

impl Link {
    /// Cancelling `end` stops the process, and a process that dies cancels it.
    pub async fn open(
        running: Running,
        tasks: &Tasks,
        end: CancellationToken,
    ) -> Result<Self, Error> {
        let Running { mut child, stdin, stdout, stderr } = running;
        let connection = Connection::new(stdin.expect("the input was asked for as a pipe"), stdout);
        let (commands, inbox) = mpsc::unbounded_channel();
        let status = watch::Sender::default();
        let link = Self { commands, status: status.subscribe() };
        let (pending, open) = Default::default();
        let mut dispatcher = Dispatcher { connection, inbox, status, pending, open };
        tasks.spawn(async move {
            let mut stderr = Tail::new(stderr, STDERR_LIMIT);
            let died = end.run_until_cancelled(dispatcher.run()).await.is_some();
            end.cancel();
            let exit = child.stop().await;
            let death = Error::from_exit("codex", exit, &stderr.finish().await);
            dispatcher.status.send_modify(|status| status.death = died.then_some(death));
        });
        let client = json!({ "name": "fusion-hermes", "version": crate::package::version() });
        let hello = json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } });
        link.request::<Value>("initialize", hello, Purpose::Initialize).await?;
        Ok(link)
    }

    pub fn quota(&self) -> Option<Value> {
        self.status.borrow().quota.clone()
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
    ) -> Result<T, Error> {
        self.request(method, params, Purpose::Other).await
    }

    pub async fn start_conversation(&self, settings: Value) -> Result<Conversation, Error> {
        let (listener, notifications) = mpsc::unbounded_channel();
        let StartedConversation { thread, model } =
            self.request("thread/start", settings, Purpose::StartConversation(listener)).await?;
        let (link, id) = (self.clone(), thread.id);
        Ok(Conversation { model, link, id, turn: None, notifications, unanswered: Vec::new() })
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
        purpose: Purpose,
    ) -> Result<T, Error> {
        let (reply, replied) = oneshot::channel();
        let _ = self.commands.send(Command::Call(params, PendingCall { method, purpose, reply }));
        let result = replied.await.unwrap_or_else(|_| Err(self.death()))?;
        serde_json::from_value(result).map_err(|error| Error::protocol("codex", error))
    }

    fn death(&self) -> Error {
        self.status.borrow().death.clone().unwrap_or_else(|| Interruption::Cancelled.into())
    }
}

/// Dropping it interrupts its turn, with any tool calls unanswered, and unloads it.
pub struct Conversation {
    /// The one that will answer.
    pub model: String,
    link: Link,
    id: String,
    turn: Option<String>,
    notifications: mpsc::UnboundedReceiver<(Option<String>, Notification)>,
    /// The ids of the requests to run a tool.
    unanswered: Vec<Value>,
}

impl Conversation {
    /// Makes `items` the history, and has the model go on from there with the turn's `settings`.
    pub async fn ask(
        &mut self,
        items: Vec<Value>,
        mut settings: Map<String, Value>,
    ) -> Result<(), Error> {
        let history = json!({ "threadId": self.id, "items": items });
        self.link.call::<Value>("thread/inject_items", history).await?;
        settings.insert("threadId".into(), self.id.clone().into());
        settings.insert("input".into(), json!([]));
        let purpose = Purpose::StartTurn(self.id.clone());
        let StartedTurn { turn } =
            self.link.request("turn/start", settings.into(), purpose).await?;
        self.turn = Some(turn.id);
        Ok(())
    }

    /// Tool calls stay unanswered, since an answer would make `codex` ask its model again. But if the
    /// response has failed, `codex` says so only once they are answered. Silence is the sign of that.
    pub async fn next(&mut self) -> Result<Notification, Error> {
        let received = loop {
            tokio::select! {
                received = self.notifications.recv() => break received,
                () = tokio::time::sleep(CALL_SILENCE), if !self.unanswered.is_empty() => {
                    for id in self.unanswered.drain(..) {
                        let _ = self.link.commands.send(Command::Decline(id));
                    }
                }
            }
        };
        let (turn, notification) = received.ok_or_else(|| self.link.death())?;
        if let Notification::ToolRequest(id) = &notification {
            self.unanswered.push(id.clone());
        }
        // The history is echoed too, as the items of another turn.
        Ok(if turn.is_none() || turn == self.turn { notification } else { Notification::Other })
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let _ = self.link.commands.send(Command::Close(std::mem::take(&mut self.id)));
    }
}

/// The task's side: sends each call, and hands each message to whoever waits for it.
struct Dispatcher {
    connection: Connection<ChildStdout>,
    inbox: mpsc::UnboundedReceiver<Command>,
    status: watch::Sender<Status>,
    pending: HashMap<u64, PendingCall>,
    open: HashMap<String, OpenConversation>,
}

struct OpenConversation {
    listener: Listener,
    turn: Option<String>,
}

impl Dispatcher {
    /// Ends when the process closes its output.
    async fn run(&mut self) {
        loop {
            tokio::select! {
                Some(command) = self.inbox.recv() => match command {
                    Command::Call(params, call) => {
                        self.pending.insert(self.connection.request(call.method, &params), call);
                    }
                    Command::Decline(id) => self.connection.respond(&id, Err(rpc::Error::method_not_found())),
                    Command::Close(conversation) => self.close(&conversation),
                },
                message = self.connection.receive() => match message {
                    Ok(Some(Message::Response { id, result })) => self.reply(id, result),
                    Ok(Some(Message::Notification { method, params })) => self.route(&method, &params),
                    Ok(Some(Message::Request { id, params, .. })) => self.route_request(id, &params),
                    Ok(None) | Err(_) => return,
                },
            }
        }
    }

    fn reply(&mut self, id: u64, result: Result<Value, rpc::Error>) {
        let Some(PendingCall { purpose, reply, .. }) = self.pending.remove(&id) else { return };
        let opened = result.as_ref().ok().and_then(|result| self.note_success(purpose, result));
        let result = result.map_err(|error| {
            Error::new(Kind::Failed, format!("`codex` refused the request: {}", error.message))
        });
        if let (Err(_), Some(conversation)) = (reply.send(result), opened) {
            self.close(&conversation);
        }
    }

    /// Gives the id of the conversation that the call has opened, if it has.
    fn note_success(&mut self, purpose: Purpose, result: &Value) -> Option<String> {
        match purpose {
            Purpose::Initialize => self.connection.notify("initialized", &json!({})),
            Purpose::StartConversation(listener) => {
                let id = StartedConversation::deserialize(result).ok()?.thread.id;
                self.open.insert(id.clone(), OpenConversation { listener, turn: None });
                return Some(id);
            }
            Purpose::StartTurn(conversation) => {
                let turn = StartedTurn::deserialize(result).ok()?.turn.id;
                match self.open.get_mut(&conversation) {
                    Some(open) => open.turn = Some(turn),
                    None => self.interrupt(&conversation, &turn),
                }
            }
            Purpose::Other => {}
        }
        None
    }

    fn route(&mut self, method: &str, params: &Value) {
        let Envelope { thread_id, turn_id, rate_limits } =
            Envelope::deserialize(params).unwrap_or_default();
        // A provider that tells of no limit still causes this, with nothing in it.
        if let Some(limits) =
            rate_limits.filter(|it| it.get("primary").is_some_and(Value::is_object))
        {
            self.status.send_modify(|status| status.quota = Some(limits.into()));
        } else if let Some(open) = thread_id.and_then(|id| self.open.get(&id)) {
            let _ = open.listener.send((turn_id, Notification::parse(method, params)));
        }
    }

    fn route_request(&self, id: Value, params: &Value) {
        if let Some(open) = params["threadId"].as_str().and_then(|thread| self.open.get(thread)) {
            let _ = open.listener.send((None, Notification::ToolRequest(id)));
        }
    }

    fn close(&mut self, conversation: &str) {
        let Some(open) = self.open.remove(conversation) else { return };
        if let Some(turn) = open.turn {
            self.interrupt(conversation, &turn);
        }
        self.connection.request("thread/unsubscribe", &json!({ "threadId": conversation }));
    }

    fn interrupt(&mut self, conversation: &str, turn: &str) {
        let params = json!({ "threadId": conversation, "turnId": turn });
        self.connection.request("turn/interrupt", &params);
    }
}
