//! The gateway's control socket, which takes one request for each connection.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::socket::ANSWER_WAIT;
use crate::process::Lines;

const ANSWER_LIMIT: usize = 1 << 20;

/// A running gateway, as `hermes gateway attach` and `ensure` describe it.
#[derive(Deserialize)]
pub struct Endpoint {
    /// The profile's folder.
    profile_id: PathBuf,
    instance_id: String,
    pub api_origin: String,
    /// The commit of Hermes that the gateway runs.
    pub code_sha: Option<String>,
    /// The folder of the control socket, if another profile's gateway serves this one.
    control_home: Option<PathBuf>,
}

/// Before `gateway attach`, a client asked for its ticket here.
pub async fn ticket(endpoint: &Endpoint) -> io::Result<String> {
    let Endpoint { profile_id, instance_id, .. } = endpoint;
    let params =
        json!({ "profile_id": profile_id, "instance_id": instance_id, "purpose": "interactive" });
    let result = ask(endpoint, "session-ticket", &params).await?;
    result["ticket"].as_str().map(Into::into).ok_or_else(refused)
}

pub async fn reload_plugins(endpoint: &Endpoint) -> io::Result<()> {
    let result = ask(endpoint, "reload-plugins", &json!({ "home": endpoint.profile_id })).await?;
    if result["reloaded"] == true { Ok(()) } else { Err(refused()) }
}

/// Whether a gateway listens in this profile's folder.
pub async fn listens_in(folder: &Path) -> bool {
    connect(folder).await.is_ok()
}

async fn ask(endpoint: &Endpoint, verb: &str, params: &Value) -> io::Result<Value> {
    let request = json!({ "protocol": 1, "id": 1, "verb": verb, "params": params });
    let mut socket =
        connect(endpoint.control_home.as_ref().unwrap_or(&endpoint.profile_id)).await?;
    socket.write_all(format!("{request}\n").as_bytes()).await?;
    let mut lines = Lines::new(socket, ANSWER_LIMIT);
    let line = tokio::time::timeout(ANSWER_WAIT, lines.next()).await??.unwrap_or_default();
    let answer: Value = serde_json::from_str(&line).map_err(|_| refused())?;
    Ok(answer["result"].clone())
}

fn refused() -> io::Error {
    io::Error::other("it refused")
}

#[cfg(unix)]
async fn connect(folder: &Path) -> io::Result<tokio::net::UnixStream> {
    use tokio::net::UnixStream;

    match UnixStream::connect(folder.join("gateway.sock")).await {
        Ok(socket) => Ok(socket),
        // Where that path is too long for a socket, a file holds the real one.
        Err(error) => match tokio::fs::read_to_string(folder.join("gateway.sock.path")).await {
            Ok(path) => UnixStream::connect(path.trim()).await,
            Err(_) => Err(error),
        },
    }
}

#[cfg(windows)]
fn connect(_: &Path) -> std::future::Ready<io::Result<tokio::io::Empty>> {
    std::future::ready(Err(io::Error::other("on Windows that needs `hermes gateway attach`")))
}
