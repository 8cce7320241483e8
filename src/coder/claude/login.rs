//! Asks `claude` how it is logged in, which costs no request to a model.

use serde::Deserialize;

use super::settings::{NO_SETTINGS, Settings};
use crate::coder::model::{Error, Login, Program, START_LIMIT};
use crate::process::{Deadline, Environment};

const STATUS_LIMIT: usize = 64 << 10;
/// The CLI reports this variable's key in the words that it uses for a subscription's token.
const BEARER_KEY: &str = "ANTHROPIC_AUTH_TOKEN";
/// Anthropic may bill the requests of a third-party program as extra usage.
const SUBSCRIPTION: Login = Login::Subscription { may_cost_extra: true };

/// What `claude auth status` prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    logged_in: bool,
    #[serde(default)]
    auth_method: String,
    api_key_source: Option<String>,
}

pub async fn examine(program: &Program, settings: &Settings) -> Result<Login, Error> {
    let (_folder, flag) = settings.prepare_folder(program)?;
    let login = ask(program, settings.env.clone(), flag.as_deref()).await?;
    if let Some(variable) = settings.cloud {
        return Ok(Login::Cloud { variable });
    }
    let Login::Key { source, .. } = login else { return Ok(login) };
    let mut keyless = settings.env.clone();
    keyless.remove("ANTHROPIC_API_KEY");
    keyless.remove(BEARER_KEY);
    let displaces_subscription = ask(program, keyless, None).await == Ok(SUBSCRIPTION);
    Ok(Login::Key { source, displaces_subscription })
}

async fn ask(program: &Program, env: Environment, flag: Option<&str>) -> Result<Login, Error> {
    let bearer_key = env.setting(BEARER_KEY).map(|_| BEARER_KEY.to_owned());
    let launch = program.launch_with(env).args(NO_SETTINGS).args(flag).args(["auth", "status"]);
    let output = launch.spawn()?.output("", STATUS_LIMIT, &Deadline::after(START_LIMIT)).await;
    let exit = output.end?;
    let status: Status = serde_json::from_str(&output.stdout)
        .map_err(|_| Error::from_exit("claude auth status", exit, &output.stderr))?;
    Ok(match (bearer_key.or(status.api_key_source), status.auth_method.as_str()) {
        _ if !status.logged_in => return Err(program.logged_out()),
        (Some(source), _) => Login::key(source),
        (None, "claude.ai" | "oauth_token") => SUBSCRIPTION,
        (None, _) => Login::Unknown,
    })
}
