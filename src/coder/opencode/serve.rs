//! Starts `opencode serve` on loopback, behind a password, and sends it requests.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use bytes::Bytes;
use reqwest::{Client, Method, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::wire::CONFIG;
use crate::coder::model::http::{exempt_loopback, loopback_client, root_cause};
use crate::coder::model::{Error, Kind, Program, STDERR_LIMIT, Tasks};
use crate::process::{Environment, Interruption, Lines, Running, Tail};

/// The agent that has no tools and no stock prompt.
pub const AGENT: &str = "hermes-shim";
const LINE_LIMIT: usize = 1 << 20;
const USER: &str = "opencode";
const SWITCHES: [&str; 6] = [
    "OPENCODE_PURE",
    "OPENCODE_DISABLE_AUTOCOMPACT",
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
];

/// Where a running `opencode serve` listens, and how it is let in.
pub struct Endpoint {
    client: Client,
    url: String,
    password: String,
    /// The shim's temporary folder when the server was started.
    pub scratch: PathBuf,
}

impl Endpoint {
    /// At `end` the server is stopped, though not before `sessions` have been deleted.
    pub async fn start(
        program: &Program,
        tasks: &Tasks,
        sessions: TaskTracker,
        end: CancellationToken,
    ) -> Result<Self, Error> {
        // Left to choose, it would take the port that the user's own `opencode` expects.
        let port = free_port()
            .map_err(|error| Error::new(Kind::Failed, format!("no free port: {error}")))?;
        let password = uuid::Uuid::new_v4().simple().to_string();
        let scratch = program.scratch.path();
        let launch = program.launch_with(environment(program.env.clone(), &password)?);
        let launch = launch.args(["serve", "--hostname", "127.0.0.1", "--port", &port.to_string()]);
        let running = launch.args(program.kept_arguments()).spawn()?;
        let (url, (report, reported)) = (format!("http://127.0.0.1:{port}"), oneshot::channel());
        tasks.spawn(supervise(running, url.clone(), report, sessions, end));
        reported.await.unwrap_or_else(|_| Err(Interruption::Cancelled.into()))?;
        Ok(Self { client: loopback_client()?, url, password, scratch })
    }

    /// The answer as a `T`, or `None` if it is something else.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Option<T>, Error> {
        let body = self.send(method, path, body).await?.bytes().await.map_err(lost)?;
        Ok(serde_json::from_slice(&body).ok())
    }

    pub async fn subscribe(&self, path: &str) -> Result<Feed, Error> {
        self.send(Method::GET, path, None).await.map(Feed)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Response, Error> {
        let mut request = self.client.request(method, format!("{}{path}", self.url));
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.basic_auth(USER, Some(&self.password)).send().await.map_err(lost)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let complaint = response.text().await.unwrap_or_default();
        Err(Error::quoting(Kind::Failed, &format!("`opencode` answered {status}: {complaint}")))
    }
}

/// Reports once whether the server came to listen at `url`, and owns it until its end.
async fn supervise(
    running: Running,
    url: String,
    report: oneshot::Sender<Result<(), Error>>,
    sessions: TaskTracker,
    end: CancellationToken,
) {
    let Running { mut child, stdout, stderr, .. } = running;
    let (mut stdout, mut stderr) =
        (Lines::new(stdout, LINE_LIMIT), Tail::new(stderr, STDERR_LIMIT));
    let mut report = Some(report);
    let run = async {
        while let Ok(Some(line)) = stdout.next().await {
            if let Some(report) = report.take_if(|_| line.contains(&url)) {
                let _ = report.send(Ok(()));
            }
        }
        child.wait().await
    };
    if let Some(exit) = end.run_until_cancelled(run).await {
        end.cancel();
        if let Some(report) = report {
            let _ = report.send(Err(Error::from_exit("opencode", exit, &stderr.finish().await)));
        }
    } else {
        drop(report);
        sessions.close();
        sessions.wait().await;
    }
    child.stop().await;
}

/// The events of all the server's sessions.
pub struct Feed(Response);

impl Feed {
    pub async fn chunk(&mut self) -> Result<Bytes, Error> {
        let ended = || Error::new(Kind::Failed, "`opencode` ended without an answer; try again");
        self.0.chunk().await.map_err(lost)?.ok_or_else(ended)
    }
}

fn lost(error: reqwest::Error) -> Error {
    Error::new(Kind::Failed, format!("`opencode` is gone ({}); try again", root_cause(error)))
}

fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// The configuration that the user passes in the environment.
#[derive(Serialize, Deserialize)]
struct Config {
    #[serde(default)]
    agent: Map<String, Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

fn environment(mut env: Environment, password: &str) -> Result<Environment, Error> {
    let mut config: Config =
        serde_json::from_str(env.setting(CONFIG).unwrap_or("{}")).map_err(|_| {
            Error::new(
                Kind::Failed,
                format!("{CONFIG} is no plain JSON object; correct or unset it"),
            )
        })?;
    let prompt = "Follow the instructions below.";
    let agent = json!({ "mode": "primary", "prompt": prompt, "permission": { "*": "deny" } });
    config.agent.insert(AGENT.into(), agent);
    config.rest.insert("compaction".into(), json!({ "auto": false }));
    config.rest.insert("share".into(), "disabled".into());
    config.rest.insert("snapshot".into(), false.into());
    env.set(CONFIG, json!(config).to_string());
    env.set("OPENCODE_SERVER_USERNAME", USER);
    env.set("OPENCODE_SERVER_PASSWORD", password);
    for name in SWITCHES {
        env.set(name, "1");
    }
    exempt_loopback(&mut env);
    Ok(env)
}
