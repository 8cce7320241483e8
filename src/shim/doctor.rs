//! `--doctor`: tries all that a start would, and asks no model.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::app::App;
use super::options::Options;
use super::server::listen;
use super::start_error::StartError;
use super::upstream_proxy::UpstreamProxy;
use crate::coder::model::{Login, Model, Program};
use crate::process::{Deadline, Environment};

const VERSION_WAIT: Duration = Duration::from_secs(30);

/// What was checked, and what was found or is wrong.
pub type Finding = (&'static str, Result<String, String>);

/// A CLI that a shim would run.
pub struct Cli {
    pub path: PathBuf,
    pub profile: &'static str,
    pub default_model: String,
    pub is_generic: bool,
    /// Who pays, or how to log in.
    pub login: Result<Login, String>,
}

/// The CLI that `options` choose, and the one that it falls back to.
pub async fn find_clis(
    options: Options,
    env: &Environment,
) -> Result<(Cli, Option<Cli>), StartError> {
    let app = App::new(options.resolve(env).map_err(StartError::Option)?, env)?;
    let fallback = OptionFuture::from(app.fallback_cli.as_deref().map(describe));
    let clis = tokio::join!(describe(&app.model), fallback);
    app.close().await;
    Ok(clis)
}

async fn describe(model: &Model) -> Cli {
    let program = model.program();
    Cli {
        path: program.path.clone(),
        profile: program.profile_name(),
        default_model: program.default_model().into(),
        is_generic: program.is_generic(),
        login: model.login().await.map_err(|error| error.message),
    }
}

pub async fn examine(options: Options, env: Environment) -> Vec<Finding> {
    let options = match options.resolve(&env) {
        Ok(options) => options,
        Err(problem) => return vec![("options", Err(problem))],
    };
    let address = listen(&options).await.map(|(_, address)| format!("{address} is free"));
    let mut findings = vec![("address", address.map_err(|error| error.to_string()))];
    if let Some(upstream) = &options.upstream {
        let proxy = UpstreamProxy::new(upstream, &options, &env, CancellationToken::new());
        let finding = proxy.map(|_| "well-formed, and not contacted".into());
        findings.push(("upstream", finding.map_err(|error| error.to_string())));
        return findings;
    }
    match App::new(options, &env) {
        Ok(app) => findings.extend(examine_cli(&app).await),
        Err(error @ StartError::Cache(_)) => findings.push(("cache", Err(error.to_string()))),
        Err(error) => findings.push(("command", Err(error.to_string()))),
    }
    findings
}

async fn examine_cli(app: &App) -> Vec<Finding> {
    let (program, model) = (app.model.program(), app.default_model());
    let (kept, ignored) = (program.kept_arguments(), program.ignored_arguments());
    let mut findings = vec![
        ("command", Ok(format!("{}, run as {}", program.path.display(), program.profile_name()))),
        ("folder", Ok(program.cwd().display().to_string())),
        ("arguments", Ok(format!("passed on {kept:?}, ignored {ignored:?}"))),
    ];
    // An unknown command might take `--version` for a prompt.
    if !program.is_generic() {
        findings.push(("version", version(program).await));
        findings.push(("login", describe(&app.model).await.login.map(|login| login.to_string())));
        let limits = app.model.limits(model).await.map_err(|error| error.message);
        findings.push(("model", limits.map(|limits| format!("{model}, {} tokens", limits.window))));
    }
    if let Some(fallback) = &app.fallback_cli {
        let Cli { path, login, .. } = describe(fallback).await;
        findings.push(("fallback", login.map(|login| format!("{}; {login}", path.display()))));
    }
    app.close().await;
    findings
}

async fn version(program: &Program) -> Result<String, String> {
    let running =
        program.launch().args(["--version"]).spawn().map_err(|error| error.to_string())?;
    let output = running.output("", 1000, &Deadline::after(VERSION_WAIT)).await;
    match output.end {
        Ok(exit) if exit.success() => Ok(output.stdout.trim().into()),
        _ => Err(format!("`--version` failed ({}); reinstall the CLI", output.stderr.trim())),
    }
}
