//! What can be asked of Hermes without a session. Settings cross as JSON.

use std::time::Duration;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::Json;
use crate::promise::{Cancellation, Failure, Variables, promise};
use fusion_hermes::hermes::profile::list::{ListError, Profile as HermesProfileSummary};
use fusion_hermes::hermes::setup::skill::{self, InstallResult as HermesSkillInstallResult};
use fusion_hermes::hermes::transport::chat;
use fusion_hermes::hermes::{self, Home, Prompt, Settings as HermesCliSettings, Settings};
use fusion_hermes::process::Environment;
use fusion_hermes::session::{Options, Session};

impl From<hermes::Error> for Failure {
    fn from(error: hermes::Error) -> Self {
        let failure = Self::new(error.code(), format!("hermes: {error}"));
        match error.text() {
            Some(text) => failure.with("text", text),
            None => failure,
        }
    }
}

/// Reads JSON from JavaScript. An error names the field, and never quotes a value.
pub fn decode<T: DeserializeOwned>(
    what: &str,
    json: &str,
) -> std::result::Result<T, hermes::Error> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            let problem = error.inner().to_string();
            let problem = problem.split(" at line ").next().unwrap_or_default();
            let problem = problem.rfind("expected ").map_or(problem, |start| &problem[start..]);
            hermes::Error::InvalidInput(format!(
                "bad value in {what} at `{}`: {problem}",
                error.path()
            ))
        },
    )
}

/// Settings that are resolved already, so that the environment has no further say.
pub fn settings_of(json: &str) -> std::result::Result<Settings, hermes::Error> {
    Ok(Settings::resolve(&decode("the settings", json)?, &Environment::default()))
}

fn throw(env: Env, error: hermes::Error) -> Error {
    Failure::from(error).into_js(&env)
}

fn millis(limit: f64) -> Duration {
    Duration::try_from_secs_f64(limit.round() / 1000.0).unwrap_or(Duration::MAX)
}

#[napi(object)]
pub struct CliResult {
    pub body: String,
    pub session_id: String,
}

#[napi(object)]
pub struct Probe {
    pub binary_path: Option<String>,
    pub version: Option<String>,
    pub reason: Option<String>,
}

#[napi(catch_unwind)]
pub fn resolve_settings(
    env: &Env,
    set: Json<Value>,
    variables: Variables,
) -> Result<Json<HermesCliSettings>> {
    let set = set.decode("the settings").map_err(|error| throw(*env, error))?;
    Ok(Json::of(&Settings::resolve(&set, &variables.into())))
}

#[napi(catch_unwind)]
pub fn chat_arguments(
    env: &Env,
    prompt: String,
    settings: Json<Value>,
    resume: Option<String>,
) -> Result<Vec<String>> {
    let settings = settings_of(&settings).map_err(|error| throw(*env, error))?;
    Ok(chat::arguments(
        Some(&prompt),
        &settings,
        resume.as_deref(),
        hermes::profile::store::UNLISTED_SOURCE,
    ))
}

#[napi(catch_unwind)]
pub fn parse_output(stdout: String, stderr: String) -> Option<CliResult> {
    hermes::output::parse(&stdout, &stderr)
        .map(|hermes::output::Parsed { body, session_id }| CliResult { body, session_id })
}

#[napi(catch_unwind)]
pub fn invoke<'env>(
    env: &'env Env,
    prompt: String,
    settings: Json<Value>,
    resume: Option<String>,
    variables: Variables,
    cancellation: &Cancellation,
) -> Result<PromiseRaw<'env, CliResult>> {
    let cancel = cancellation.token();
    promise(env, async move {
        let mut settings = settings_of(&settings)?.without_spare();
        settings.transport = Some("chat".into());
        let (env, resume) = (variables.into(), resume.filter(|id| !id.is_empty()));
        let options = Options { env, resume, is_unlisted: true, ..Options::default() };
        let session = Session::open(settings, options).await?;
        let outcome = session.prompt(Prompt::of_text(prompt), &|_| {}, cancel).await;
        let session_id = session.id().await.unwrap_or_default();
        session.close().await;
        Ok(CliResult { body: outcome?.text, session_id })
    })
}

#[napi(catch_unwind)]
pub fn probe(
    env: &Env,
    program: String,
    limit: f64,
    variables: Variables,
) -> Result<PromiseRaw<'_, Probe>> {
    promise(env, async move {
        let probe = hermes::install::probe::probe(&program, &variables.into(), millis(limit)).await;
        let binary_path = probe.program.map(|path| path.to_string_lossy().into());
        Ok(Probe { binary_path, version: probe.version.clone().ok(), reason: probe.version.err() })
    })
}

#[napi(catch_unwind)]
pub fn list_profiles(
    env: &Env,
    program: String,
    limit: f64,
    variables: Variables,
) -> Result<PromiseRaw<'_, Json<Vec<HermesProfileSummary>>>> {
    promise(env, async move {
        let profiles = hermes::profile::list::list(program, variables.into(), millis(limit))
            .await
            .map_err(|error| {
                let code =
                    if let ListError::Other(error) = &error { error.code() } else { "TIMEOUT" };
                Failure::new(code, format!("hermes profile list failed: {error}"))
            })?;
        Ok(Json::of(&profiles))
    })
}

#[napi(catch_unwind)]
pub fn home_folder(env: &Env, profile: Option<String>, variables: Variables) -> Result<String> {
    let home =
        Home::named(profile.as_deref(), &variables.into()).map_err(|error| throw(*env, error))?;
    Ok(home.folder.to_string_lossy().into())
}

#[napi(catch_unwind)]
pub fn install_skill(
    name: String,
    source: Option<String>,
    profile: Option<String>,
    variables: Variables,
) -> Json<HermesSkillInstallResult> {
    Json::of(&skill::install(&name, source, profile.as_deref(), &variables.into()))
}
