//! A client for the API of a Fusion on this machine.

use std::time::Duration;

use reqwest::{Client, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::coder::model::http::loopback_client;
use crate::process::Environment;

/// Fusion loads a plugin before it answers, which takes seconds on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);
/// The variables that Fusion takes its token from, before its settings.
const TOKEN_VARIABLES: [&str; 2] = ["FUSION_DASHBOARD_TOKEN", "FUSION_DAEMON_TOKEN"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no Fusion is running on port {0}. Start `fn dashboard` in one of your projects, and run \
         this again. If Fusion runs on another port, name that with --port"
    )]
    NotRunning(u16),
    #[error("what answers on port {0} is not Fusion. Name Fusion's port with --port")]
    NotFusion(u16),
    #[error("Fusion asks for its token. Set FUSION_DASHBOARD_TOKEN to the one in its address")]
    WrongToken,
    #[error("Fusion has no project yet. Add one in its dashboard, and run this again")]
    NoProject,
    #[error("Fusion refused `{request}`: {reason}")]
    Refused { request: String, reason: String },
    #[error("Fusion could not be asked: {0}")]
    Unreachable(String),
    #[error("the plugin did not load in the project \"{project}\": {reason}")]
    NotLoaded { project: String, reason: String },
    #[error("this package's manifest.json cannot be read ({0}). Run `npm run build` in its folder")]
    NoManifest(String),
    #[error("{0}. Fusion has the plugin that it had before")]
    RolledBack(Box<Self>),
    #[error("{cause}. Fusion may now have no Hermes plugin. Its settings were: {settings}")]
    Interrupted { cause: Box<Self>, settings: Value },
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Project {
    pub id: String,
    pub name: String,
}

pub struct Fusion {
    client: Client,
    port: u16,
    token: Option<String>,
    /// There is at least one.
    pub projects: Vec<Project>,
}

impl Fusion {
    /// Only loopback is tried: Fusion must see this package's folder, and its token stays here.
    pub async fn connect(port: u16, env: &Environment) -> Result<Self, Error> {
        let client = loopback_client().map_err(|error| Error::Unreachable(error.to_string()))?;
        let mut fusion = Self { client, port, token: token(env), projects: Vec::new() };
        fusion.projects = match fusion.ask(Method::GET, "projects", None, None).await {
            Err(Error::Refused { .. }) => return Err(Error::NotFusion(port)),
            projects => projects?,
        };
        if fusion.projects.is_empty() { Err(Error::NoProject) } else { Ok(fusion) }
    }

    /// Sends one request below `/api`. An empty answer is read as `null`.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        project: Option<&Project>,
        body: Option<&Value>,
    ) -> Result<T, Error> {
        let name = format!("{method} /api/{path}");
        let mut url = format!("http://127.0.0.1:{}/api/{path}", self.port);
        // Fusion makes a project's id from letters, digits and `_`.
        url.extend(project.map(|project| format!("?projectId={}", project.id)));
        let mut request = self.client.request(method, url).timeout(PATIENCE);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let failed = |error: reqwest::Error| match error {
            _ if error.is_connect() => Error::NotRunning(self.port),
            _ if error.is_timeout() => Error::Unreachable(format!("no answer within {PATIENCE:?}")),
            _ => Error::Unreachable(error.to_string()),
        };
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        let answer: Value =
            serde_json::from_slice(&response.bytes().await.map_err(failed)?).unwrap_or_default();
        match status {
            StatusCode::UNAUTHORIZED => Err(Error::WrongToken),
            _ if status.is_success() => {
                T::deserialize(answer).map_err(|_| Error::NotFusion(self.port))
            }
            _ => {
                let reason =
                    answer["error"].as_str().map_or_else(|| status.to_string(), Into::into);
                Err(Error::Refused { request: name, reason })
            }
        }
    }
}

fn token(env: &Environment) -> Option<String> {
    let stored = || {
        let text = std::fs::read_to_string(env.home()?.join(".fusion/settings.json")).ok()?;
        let settings: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        settings["daemonToken"].as_str().map(Into::into)
    };
    TOKEN_VARIABLES.iter().find_map(|name| env.setting(name)).map(Into::into).or_else(stored)
}
