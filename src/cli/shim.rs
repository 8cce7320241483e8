//! `fusion-hermes shim`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction};
use tokio_util::sync::CancellationToken;

use super::{Invocation, Outcome};
use crate::log::LogLevel;
use crate::process::Environment;
use crate::shim::{API_KEY_VARIABLE, Options, Shim, doctor, on_demand};

/// The switches of the Python `hermes-shim-http` that have nothing left to switch.
const NEEDLESS_SWITCHES: [&str; 8] = [
    "heartbeat-wrap",
    "no-heartbeat-wrap",
    "live-child-pool",
    "no-live-child-pool",
    "single-child-lock",
    "no-single-child-lock",
    "strict-mcp-config",
    "no-strict-mcp-config",
];
const NEEDLESS_SETTINGS: [&str; 2] = ["heartbeat-interval", "single-child-lock-path"];

/// Serve a coding CLI as a model, through OpenAI's and Anthropic's APIs
#[derive(clap::Args)]
#[command(version, args_override_self = true, args = needless_flags())]
pub struct Args {
    /// Check the set-up and exit
    #[arg(long)]
    doctor: bool,
    /// Take every option from the settings that `setup --shim` wrote, and exit when idle
    #[arg(long, value_name = "FILE", exclusive = true)]
    on_demand: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

fn needless_flags() -> impl Iterator<Item = Arg> {
    let flag = |name| {
        Arg::new(name).long(name).help_heading("Accepted, with no effect").display_order(999)
    };
    let switches = NEEDLESS_SWITCHES.map(|name| flag(name).action(ArgAction::SetTrue));
    switches.into_iter().chain(NEEDLESS_SETTINGS.map(|name| flag(name).value_name("VALUE")))
}

pub async fn run(Args { doctor, on_demand, mut options }: Args, invocation: Invocation) -> Outcome {
    let Invocation { env, interrupt, .. } = invocation;
    if doctor {
        return interrupt
            .run_until_cancelled(Box::pin(examine(options, env)))
            .await
            .unwrap_or(Ok(130));
    }
    if let Some(settings) = on_demand {
        return Box::pin(serve_on_demand(&settings, env, interrupt)).await;
    }
    options.log_level.get_or_insert(LogLevel::Info);
    let has_key = options.api_key.is_some() || env.setting(API_KEY_VARIABLE).is_some();
    let shim = Shim::start(options, env).await?;
    let greeting = match shim.model() {
        Some(model) => hermes_config(shim.url(), model, has_key, shim.has_vision()),
        None => format!("# Listening. Give the client this base URL: {}/v1\n", shim.url()),
    };
    // The server is of use even if nobody reads this.
    let _ = io::stdout().write_all(greeting.as_bytes());
    interrupt.cancelled().await;
    shim.close();
    shim.closed().await;
    Ok(0)
}

async fn serve_on_demand(
    settings: &Path,
    env: Environment,
    interrupt: CancellationToken,
) -> Outcome {
    let (shim, needless) = on_demand::start(settings, env).await?;
    // The plugin waits for this line. If its Hermes has gone, another may yet come.
    let _ = writeln!(io::stdout(), "{}", shim.url());
    interrupt.run_until_cancelled(needless).await;
    shim.close();
    shim.closed().await;
    Ok(0)
}

async fn examine(options: Options, env: Environment) -> Outcome {
    let findings = doctor::examine(options, env).await;
    for (subject, finding) in &findings {
        let (verdict, text) =
            finding.as_ref().map_or_else(|text| ("FAIL", text), |text| ("ok", text));
        writeln!(io::stdout(), "{verdict:<5}{subject:<11}{text}")?;
    }
    Ok(findings.iter().any(|(_, finding)| finding.is_err()).into())
}

/// Hermes heeds `api_mode` only in a named provider. When it loads a session it has forgotten that
/// name, and looks for the endpoint under `model`. It expands variables, so no key is printed.
fn hermes_config(url: &str, model: &str, has_key: bool, has_vision: bool) -> String {
    let key = if has_key { format!("${{{API_KEY_VARIABLE}}}") } else { "no-key-required".into() };
    format!(
        r#"# Paste this into Hermes's config.yaml, in place of its `model` block.
# Or run `fusion-hermes setup --shim`, after which Hermes starts the shim by itself.
model:
  provider: custom:hermes-shim
  default: "{model}"
  base_url: "{url}/v1"
  api_key: "{key}"
  supports_vision: {has_vision}
custom_providers:
  - name: hermes-shim
    base_url: "{url}/v1"
    api_key: "{key}"
    api_mode: chat_completions # or codex_responses
"#
    )
}
