//! How `codex` is logged in.

use serde::Deserialize;
use serde_json::{Value, json};

use super::link::Link;
use super::request::UserConfig;
use crate::coder::model::{Error, Kind, Login, Program, START_LIMIT};
use crate::process::Deadline;

/// `codex exec` takes a key from it, and the app-server does not.
const KEY_VARIABLE: &str = "CODEX_API_KEY";
/// Keeps a key that is handed over in the app-server's memory.
pub const STORE_NOTHING: &str = "--config=cli_auth_credentials_store=ephemeral";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadAccount {
    account: Option<Account>,
    /// Not so for a provider of the user's own.
    requires_openai_auth: bool,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Account {
    Chatgpt,
    ApiKey,
    #[serde(other)]
    Other,
}

/// The key in the environment, unless a login is stored: a key must not displace a subscription.
pub async fn key_to_hand_over(program: &Program) -> Option<&str> {
    let key = program.env.setting(KEY_VARIABLE)?;
    let status = program.launch().args(["login", "status"]).spawn().ok()?;
    let exit = status.output("", 0, &Deadline::after(START_LIMIT)).await.end.ok()?;
    (!exit.success()).then_some(key)
}

pub async fn hand_over(link: &Link, key: &str) -> Result<(), Error> {
    let login = json!({ "type": "apiKey", "apiKey": key });
    link.call::<Value>("account/login/start", login).await.map(drop)
}

pub async fn examine(
    program: &Program,
    link: &Link,
    config: &UserConfig,
    uses_key_variable: bool,
) -> Result<Login, Error> {
    if let Some(variable) = config.key_variable() {
        let problem = format!("`codex` takes its provider's key from {variable}; set that");
        let key = program.env.setting(variable).map(|_| Login::key(variable));
        return key.ok_or_else(|| Error::new(Kind::Unauthenticated, problem));
    }
    let ReadAccount { account, requires_openai_auth } =
        link.call("account/read", json!({})).await?;
    match account.filter(|_| requires_openai_auth) {
        Some(Account::Chatgpt) => Ok(Login::Subscription { may_cost_extra: false }),
        Some(Account::ApiKey) if uses_key_variable => Ok(Login::key(KEY_VARIABLE)),
        Some(Account::ApiKey) => Ok(Login::key("the CLI's own login")),
        None if requires_openai_auth => Err(program.logged_out()),
        Some(Account::Other) | None => Ok(Login::Unknown),
    }
}
