//! A running `hermes acp`: requests, responses, and why it ended.

use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::process::ChildStdout;

use super::protocol::ErrorData;
use crate::hermes::transport::{Setup, spare};
use crate::hermes::{Cause, Error, exit};
use crate::process::rpc::{self, Connection, Message};
use crate::process::{Child, Launch, Running, Tail};

/// Stderr is a busy log. Only its end is of use, to explain a failure.
const STDERR_LIMIT: usize = 32 << 10;
/// How much of an unknown error is quoted, in characters.
const ERROR_LIMIT: usize = 1000;

pub struct AcpProcess {
    pub child: Child,
    pub connection: Connection<ChildStdout>,
    stderr: Tail,
}

impl AcpProcess {
    pub async fn start(launch: Launch, setup: &Setup) -> Result<Self, Error> {
        let Running { child, stdin, stdout, stderr } =
            spare::start(&launch.piped_stdin(), setup).await?;
        let connection = Connection::new(stdin.expect("it was asked for as a pipe"), stdout);
        Ok(Self { child, connection, stderr: Tail::new(stderr, STDERR_LIMIT) })
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: &Value,
    ) -> Result<T, Error> {
        let id = self.connection.request(method, params);
        result_of(self.response_to(id).await?)
    }

    /// Sends a request there and back. Hermes has no such method: its refusal is the answer.
    pub async fn ping(&mut self) -> Result<(), Error> {
        let id = self.connection.request("_fusion/ping", &json!({}));
        self.response_to(id).await.map(drop)
    }

    /// The response to `request`. Whatever comes before it is passed over.
    pub async fn response_to(&mut self, request: u64) -> Result<Result<Value, rpc::Error>, Error> {
        loop {
            match self.receive().await? {
                Message::Response { id, result } if id == request => return Ok(result),
                Message::Request { id, .. } => {
                    self.connection.respond(&id, Err(rpc::Error::method_not_found()));
                }
                Message::Response { .. } | Message::Notification { .. } => {}
            }
        }
    }

    /// The next message, or why there will be none. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Message, Error> {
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
        let exit = self.child.stop().await;
        if received.is_err() {
            return Err(Error::OutputTooLarge);
        }
        let stderr = self.stderr.finish().await;
        let complaints: Vec<_> = stderr.lines().filter(|line| !is_log_line(line)).collect();
        Err(exit::explain(exit, "", &complaints.join("\n")))
    }
}

/// A response as the type that its request promises, or the error that it amounts to.
pub fn result_of<T: DeserializeOwned>(response: Result<Value, rpc::Error>) -> Result<T, Error> {
    let unknown =
        |text: String| Error::Protocol(text.trim_end().chars().take(ERROR_LIMIT).collect());
    let result = response.map_err(|error| {
        let ErrorData { details } = ErrorData::deserialize(&error.data).unwrap_or_default();
        match Cause::of(&details) {
            Some(cause) => Error::failed(cause, None, &details),
            None => unknown(format!("{error} {details}")),
        }
    })?;
    serde_json::from_value(result).map_err(|error| unknown(format!("unexpected answer: {error}")))
}

/// Log lines open with a date, and may quote the conversation.
fn is_log_line(line: &str) -> bool {
    line.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok())
}
