//! The client's half: collects a session's facts once, and gives each request its headers.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

use super::contract::{self, EnvironmentFacts, Scratchpad, encode};
use super::{Options, scratchpad, snapshot};
use crate::blocking::unblock;
use crate::git::Git;
use crate::process::{Deadline, Environment};

/// Beyond this many sessions, the one that has been idle longest is forgotten.
const SESSION_LIMIT: usize = 1024;
/// With the git status's 4 kB, these keep all headers within the 8 kB that proxies allow.
const ENVIRONMENT_LIMIT: usize = 2560;
const SCRATCHPAD_LIMIT: usize = 1024;

pub type Headers = Vec<(&'static str, String)>;

/// The machine, in the words of Node, which the contract uses.
pub struct Host {
    pub platform: String,
    pub os_version: String,
}

/// A request that is about to go to a model.
#[derive(Deserialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "ContextRequest", optional_fields)]
pub struct Request {
    pub session_id: String,
    /// The absolute path of the session's working folder.
    pub directory: String,
    pub model: String,
    /// Default `build`.
    pub agent: Option<String>,
}

pub struct Reporter {
    options: Options,
    host: Host,
    /// The most recently used first.
    sessions: Mutex<VecDeque<Arc<Session>>>,
}

struct Session {
    id: String,
    directory: String,
    facts: OnceCell<Facts>,
}

/// What stays the same for a whole session, with whole headers already encoded.
struct Facts {
    shell: String,
    is_git_repo: bool,
    git_status: Option<String>,
    scratchpad: Option<String>,
}

impl Reporter {
    pub fn new(options: Options, host: Host) -> Self {
        Self { options, host, sessions: Mutex::default() }
    }

    /// The headers for `request`. A fact that cannot be had is left out.
    pub async fn report(&self, request: &Request, env: &Environment) -> Headers {
        if !self.is_wanted(request, env) {
            return Headers::new();
        }
        let session = self.session(request);
        self.headers(request, session.facts.get_or_init(|| self.collect(request, env)).await)
    }

    /// What [`Self::report`] would give, if that takes no waiting. Of `env` it reads only
    /// `HERMES_CONTEXT_DISABLE`.
    pub fn recall(&self, request: &Request, env: &Environment) -> Option<Headers> {
        if !self.is_wanted(request, env) {
            return Some(Headers::new());
        }
        Some(self.headers(request, self.session(request).facts.get()?))
    }

    fn is_wanted(&self, request: &Request, env: &Environment) -> bool {
        let switch = env.setting("HERMES_CONTEXT_DISABLE").unwrap_or_default();
        let is_disabled = switch == "1" || switch.eq_ignore_ascii_case("true");
        !is_disabled && request.model.to_lowercase().contains(&self.options.model_filter)
    }

    fn session(&self, Request { session_id: id, directory, .. }: &Request) -> Arc<Session> {
        let mut sessions = self.sessions.lock();
        let index = sessions.iter().position(|it| it.id == *id && it.directory == *directory);
        let session = index.and_then(|index| sessions.remove(index)).unwrap_or_else(|| {
            Arc::new(Session {
                id: id.clone(),
                directory: directory.clone(),
                facts: OnceCell::new(),
            })
        });
        sessions.push_front(Arc::clone(&session));
        sessions.truncate(SESSION_LIMIT);
        session
    }

    async fn collect(&self, request: &Request, env: &Environment) -> Facts {
        let (git, scratchpad) =
            tokio::join!(self.ask_git(request, env), self.make_scratchpad(request, env));
        let (is_git_repo, git_status) = git;
        Facts { shell: shell(env).to_owned(), is_git_repo, git_status, scratchpad }
    }

    async fn ask_git(&self, request: &Request, env: &Environment) -> (bool, Option<String>) {
        let Options { environment, git_status, git_timeout_ms, .. } = self.options;
        let deadline = Deadline::after(Duration::from_millis(git_timeout_ms.get().into()));
        match Git::new(Path::new(&request.directory), env, deadline) {
            Some(git) if (environment || git_status) && snapshot::is_repository(&git).await => {
                let status = if git_status { snapshot::take(&git).await } else { None };
                (true, status.as_ref().map(encode))
            }
            _ => (false, None),
        }
    }

    async fn make_scratchpad(&self, request: &Request, env: &Environment) -> Option<String> {
        self.options.scratchpad.then_some(())?;
        let (env, name) = (env.clone(), self.options.scratchpad_dir_name.clone());
        let (cwd, session) = (request.directory.clone(), request.session_id.clone());
        let made = unblock(move || scratchpad::create(&env, &name, &cwd, &session));
        let path = made.await.inspect_err(|error| tracing::warn!(%error, "no scratchpad"));
        let header = encode(&Scratchpad { path: path.ok()?.to_str()?.to_owned() });
        (header.len() <= SCRATCHPAD_LIMIT).then_some(header)
    }

    fn headers(&self, request: &Request, facts: &Facts) -> Headers {
        let headers = [
            (contract::VERSION, Some("1".into())),
            (contract::ENVIRONMENT, self.environment(request, facts)),
            (contract::SCRATCHPAD, facts.scratchpad.clone()),
            (contract::CONTEXT_MANAGEMENT, self.options.context_management.then(|| "true".into())),
            (contract::GIT_STATUS, facts.git_status.clone()),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn environment(&self, request: &Request, facts: &Facts) -> Option<String> {
        self.options.environment.then_some(())?;
        let mut environment = json!(EnvironmentFacts {
            agent: Some(request.agent.as_deref().unwrap_or("build").into()),
            cwd: request.directory.clone(),
            is_git_repo: Some(facts.is_git_repo),
            platform: Some(self.host.platform.clone()),
            shell: Some(facts.shell.clone()),
            os_version: Some(self.host.os_version.clone()),
            extra: [].into(),
        });
        // An extra key may replace one of the above, which must then not be sent twice.
        environment.as_object_mut()?.extend(self.options.extra_environment.clone());
        Some(encode(&environment)).filter(|header| header.len() <= ENVIRONMENT_LIMIT)
    }
}

fn shell(env: &Environment) -> &str {
    match env.setting("SHELL") {
        Some(path) => ["zsh", "bash"].into_iter().find(|name| path.contains(name)).unwrap_or(path),
        None if cfg!(windows) => "PowerShell",
        None => "unknown",
    }
}
