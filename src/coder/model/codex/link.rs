//! Shares one app-server's pipes among many threads.
//!
//! A task owns the connection. It also knows which threads are open, so that it can close one whose
//! owner has left, at whatever step that happened.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::process::ChildStdout;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::coder::model::answer::string;
use crate::coder::model::program::STDERR_LIMIT;
use crate::coder::model::{Error, Kind, Tasks};
use crate::process::rpc::{Connection, Message};
use crate::process::{Interruption, Running, Tail};

type Notification = (String, Value);
type Notify = mpsc::UnboundedSender<Notification>;

enum Command {
    Call(Value, Pending),
    Close(String),
}

struct Pending {
    method: &'static str,
    reply: oneshot::Sender<Result<Value, Error>>,
    /// Where the notifications go, if the call starts a thread.
    notify: Option<Notify>,
}

/// What the task has learnt.
#[derive(Default)]
struct News {
    quota: Option<Value>,
    death: Option<Error>,
}

#[derive(Clone)]
pub struct Link {
    commands: mpsc::UnboundedSender<Command>,
    news: watch::Receiver<News>,
}

impl Link {
    pub async fn open(
        running: Running,
        tasks: &Tasks,
        end: CancellationToken,
    ) -> Result<Self, Error> {
        let Running { mut child, stdin, stdout, stderr } = running;
        let connection = Connection::new(stdin.expect("the input was asked for as a pipe"), stdout);
        let ((commands, inbox), (news, reader)) =
            (mpsc::unbounded_channel(), watch::channel(News::default()));
        let mut switchboard = Switchboard {
            connection,
            inbox,
            news,
            pending: HashMap::new(),
            threads: HashMap::new(),
        };
        tasks.spawn(async move {
            let mut stderr = Tail::new(stderr, STDERR_LIMIT);
            let died = end.run_until_cancelled(switchboard.run()).await.is_some();
            end.cancel();
            let exit = child.stop().await;
            let death = Error::from_exit("codex", exit, &stderr.finish().await);
            switchboard.news.send_modify(|news| news.death = died.then_some(death));
        });
        let link = Self { commands, news: reader };
        let client = json!({ "name": "fusion-hermes", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } });
        link.call("initialize", hello).await?;
        Ok(link)
    }

    pub fn quota(&self) -> Option<Value> {
        self.news.borrow().quota.clone()
    }

    pub async fn call(&self, method: &'static str, params: Value) -> Result<Value, Error> {
        self.exchange(method, params, None).await
    }

    /// The thread, and the server's description of it.
    pub async fn start_thread(&self, settings: Value) -> Result<(Thread, Value), Error> {
        let (notify, notifications) = mpsc::unbounded_channel();
        let started = self.exchange("thread/start", settings, Some(notify)).await?;
        let id = string(&started["thread"]["id"]).into();
        Ok((Thread { link: self.clone(), id, notifications }, started))
    }

    async fn exchange(
        &self,
        method: &'static str,
        params: Value,
        notify: Option<Notify>,
    ) -> Result<Value, Error> {
        let (reply, replied) = oneshot::channel();
        let _ = self.commands.send(Command::Call(params, Pending { method, reply, notify }));
        replied.await.unwrap_or_else(|_| Err(self.death()))
    }

    fn death(&self) -> Error {
        self.news.borrow().death.clone().unwrap_or_else(|| Interruption::Cancelled.into())
    }
}

/// Dropping it interrupts its turn, with any tool calls unanswered, and unloads it.
pub struct Thread {
    link: Link,
    id: String,
    notifications: mpsc::UnboundedReceiver<Notification>,
}

impl Thread {
    pub async fn call(&self, method: &'static str, mut params: Value) -> Result<Value, Error> {
        params["threadId"] = self.id.as_str().into();
        self.link.call(method, params).await
    }

    pub async fn next(&mut self) -> Result<Notification, Error> {
        self.notifications.recv().await.ok_or_else(|| self.link.death())
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let _ = self.link.commands.send(Command::Close(std::mem::take(&mut self.id)));
    }
}

struct Switchboard {
    connection: Connection<ChildStdout>,
    inbox: mpsc::UnboundedReceiver<Command>,
    news: watch::Sender<News>,
    /// Each call with the thread that it concerns.
    pending: HashMap<u64, (Pending, Value)>,
    threads: HashMap<String, OpenThread>,
}

struct OpenThread {
    notify: Notify,
    turn: Option<Value>,
}

impl Switchboard {
    /// Ends when the server closes its output.
    async fn run(&mut self) {
        loop {
            tokio::select! {
                Some(command) = self.inbox.recv() => match command {
                    Command::Call(mut params, pending) => {
                        let id = self.connection.request(pending.method, &params);
                        self.pending.insert(id, (pending, params["threadId"].take()));
                    }
                    Command::Close(thread) => self.close(&thread),
                },
                message = self.connection.receive() => match message {
                    Ok(Some(Message::Response { id, result })) => {
                        self.settle(id, result.map_err(|error| refusal(&error)));
                    }
                    Ok(Some(Message::Notification { method, params })) => self.route(method, params),
                    // An answer to a tool call would make the server ask its model again.
                    Ok(Some(Message::Request { .. })) => {}
                    Ok(None) | Err(_) => return,
                },
            }
        }
    }

    fn settle(&mut self, id: u64, result: Result<Value, Error>) {
        let Some((Pending { method, reply, notify }, mut thread)) = self.pending.remove(&id) else {
            return;
        };
        match (method, &result, notify) {
            ("initialize", Ok(_), _) => self.connection.notify("initialized", &json!({})),
            (_, Ok(started), Some(notify)) => {
                thread = started["thread"]["id"].clone();
                self.threads.insert(string(&thread).into(), OpenThread { notify, turn: None });
            }
            ("turn/start", Ok(started), _) => match self.threads.get_mut(string(&thread)) {
                Some(open) => open.turn = Some(started["turn"]["id"].clone()),
                None => self.interrupt(string(&thread), &started["turn"]["id"]),
            },
            _ => {}
        }
        if reply.send(result).is_err() {
            self.close(string(&thread));
        }
    }

    fn route(&mut self, method: String, mut params: Value) {
        if method == "account/rateLimits/updated" {
            let limits =
                params.get_mut("rateLimits").filter(|limits| limits["primary"].is_object());
            if let Some(limits) = limits {
                self.news.send_modify(|news| news.quota = Some(limits.take()));
            }
        } else if let Some(open) = self.threads.get(string(&params["threadId"])) {
            let _ = open.notify.send((method, params));
        }
    }

    fn close(&mut self, thread: &str) {
        let Some(open) = self.threads.remove(thread) else { return };
        if let Some(turn) = open.turn {
            self.interrupt(thread, &turn);
        }
        self.connection.request("thread/unsubscribe", &json!({ "threadId": thread }));
    }

    fn interrupt(&mut self, thread: &str, turn: &Value) {
        self.connection.request("turn/interrupt", &json!({ "threadId": thread, "turnId": turn }));
    }
}

fn refusal(error: &crate::process::rpc::Error) -> Error {
    Error::new(Kind::Failed, format!("`codex` refused the request: {}", error.message))
}
