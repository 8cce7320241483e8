//! Finds the profile's gateway, starting it if need be, and gets a ticket for its WebSocket.
//!
//! A gateway keeps the environment of whoever starts it, and serves all the user's sessions. So
//! the command runs with the host's own variables, in the user's home, and owns no descendants.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;

use super::control::{self, Endpoint};
use super::{unexpected, update_remedy};
use crate::hermes::{Cause, Error, Home, Target};
use crate::process::{Deadline, Exit, Launch};

/// Hermes itself gives up on a gateway that takes a minute to start.
const COMMAND_WAIT: Duration = Duration::from_secs(120);
const ANSWER_LIMIT: usize = 1 << 20;
/// A host that runs inside a session of Hermes has inherited these from that session.
const SESSION_VARIABLES: &[&str] =
    &["FUSION_HERMES_BRIDGE", "HERMES_EPHEMERAL_SYSTEM_PROMPT", "HERMES_KANBAN_TASK", "HERMES_TUI"];

/// Where a gateway listens, and a ticket that lets one connection in.
pub struct Entry {
    pub address: SocketAddr,
    pub path: String,
    pub ticket: String,
    pub endpoint: Endpoint,
    /// The gateway was started before Hermes's last update.
    pub is_outdated: bool,
}

/// What `hermes gateway attach` and `ensure` print.
#[derive(Deserialize)]
struct Verdict {
    state: String,
    reason_code: Option<String>,
    detail: Option<String>,
    endpoint: Option<Endpoint>,
    url: Option<String>,
    ticket: Option<String>,
    /// The commit of the Hermes that is installed.
    client_code_sha: Option<String>,
}

pub async fn attach(target: &Target) -> Result<Entry, Error> {
    let verb: &[_] = if target.install.has_attach() { &["attach", "--start"] } else { &["ensure"] };
    enter(ask(target, verb).await?, &target.home).await
}

/// Starts no gateway, since that would also start the user's bots.
pub async fn attach_if_running(target: &Target) -> Result<Option<Entry>, Error> {
    let verdict = if target.install.has_attach() {
        ask(target, &["attach"]).await?
    } else if control::listens_in(&target.home.folder).await {
        ask(target, &["ensure"]).await?
    } else {
        return Ok(None);
    };
    if verdict.state == "absent" {
        return Ok(None);
    }
    enter(verdict, &target.home).await.map(Some)
}

async fn ask(target: &Target, verb: &[&str]) -> Result<Verdict, Error> {
    let running = command(target).args(verb).args(["--json"]).spawn_unowned()?;
    let output = running.output("", ANSWER_LIMIT, &Deadline::after(COMMAND_WAIT)).await;
    read_verdict(output.end?, &output.stdout, &output.stderr)
}

async fn enter(verdict: Verdict, home: &Home) -> Result<Entry, Error> {
    let Verdict { endpoint, url, ticket, client_code_sha, .. } = ready(verdict, home)?;
    let endpoint = endpoint.ok_or_else(|| unexpected("it is ready, but has no endpoint"))?;
    let url = url.unwrap_or_else(|| format!("{}/api/ws", endpoint.api_origin));
    let (address, path) = on_loopback(&url)?;
    let ticket = match ticket {
        Some(ticket) => ticket,
        None => control::ticket(&endpoint).await.map_err(|error| {
            Error::unavailable(
                format!("Hermes's gateway gave no ticket ({error})"),
                update_remedy(home),
            )
        })?,
    };
    let commits = client_code_sha.as_ref().zip(endpoint.code_sha.as_ref());
    let is_outdated = commits.is_some_and(|(installed, running)| installed != running);
    Ok(Entry { address, path, ticket, endpoint, is_outdated })
}

fn command(target: &Target) -> Launch {
    let mut env = target.host_env.clone();
    for name in SESSION_VARIABLES {
        env.remove(name);
    }
    if target.env.setting("HERMES_HOME").is_some() || target.env.home() != env.home() {
        env.set("HERMES_HOME", target.home.folder.to_string_lossy());
    }
    let folder = env.home().filter(|home| home.is_dir()).unwrap_or_else(std::env::temp_dir);
    let launch = Launch::new(&target.install.program, env).cwd(folder);
    launch.args(target.profile_arguments()).args(["gateway"])
}

fn read_verdict(exit: Exit, stdout: &str, stderr: &str) -> Result<Verdict, Error> {
    let verdict = serde_json::from_str::<Verdict>(stdout)
        .ok()
        .or_else(|| stdout.lines().rev().find_map(|line| serde_json::from_str(line).ok()));
    verdict.ok_or_else(|| {
        // Stdout is not quoted, as it may hold a ticket.
        let words = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        match stderr.lines().find_map(|line| Some((Cause::of(line)?, line))) {
            Some((cause, line)) => Error::failed(cause, Some(exit), line),
            None => unexpected(format!("`hermes gateway` {exit} without a verdict. {words}")),
        }
    })
}

fn ready(verdict: Verdict, home: &Home) -> Result<Verdict, Error> {
    if verdict.state == "ready" {
        return Ok(verdict);
    }
    let reasons = [Some(verdict.state), verdict.reason_code, verdict.detail];
    let reasons = reasons.into_iter().flatten().collect::<Vec<_>>().join(": ");
    let [status, restart] = ["gateway status", "gateway restart"].map(|words| home.command(words));
    Err(Error::unavailable(
        format!("Hermes's gateway is not ready ({reasons:.500})"),
        format!("see `{status}`, or run `{restart}`"),
    ))
}

/// The address and path of a URL. Prompts and the bridge's secrets never leave this machine.
fn on_loopback(text: &str) -> Result<(SocketAddr, String), Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "ws"));
    let parts = url.and_then(|url| {
        let ip: IpAddr = match url.host_str()?.trim_matches(['[', ']']) {
            "localhost" => Ipv4Addr::LOCALHOST.into(),
            host => host.parse().ok().filter(IpAddr::is_loopback)?,
        };
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        Some(((ip, url.port_or_known_default()?).into(), format!("{}{query}", url.path())))
    });
    parts.ok_or_else(|| unexpected("its address is not a plain WebSocket on loopback"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_on_this_machine_is_dialled() {
        let cases = [
            ("ws://127.0.0.1:81/api/ws", Some("127.0.0.1:81/api/ws")),
            ("http://localhost:81/p/work/api/ws?a=b", Some("127.0.0.1:81/p/work/api/ws?a=b")),
            ("ws://[::1]:81/api/ws", Some("[::1]:81/api/ws")),
            ("ws://192.0.2.1:81/api/ws", None),
            ("ws://127.0.0.1@gateway.example/api/ws", None),
            ("wss://127.0.0.1/api/ws", None),
            ("", None),
        ];
        for (url, expected) in cases {
            let found = on_loopback(url).ok().map(|(address, path)| format!("{address}{path}"));
            assert_eq!(found.as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn a_command_that_fails_says_why_and_never_shows_a_ticket() {
        let home = Home { profile: "work".into(), folder: "/".into() };
        let ready = |exit, stdout, stderr| ready(read_verdict(exit, stdout, stderr)?, &home);
        let draining = r#"{"state":"draining","reason_code":"update","endpoint":null}"#;
        let cases = [
            (
                6,
                draining,
                "",
                "TRANSPORT_UNAVAILABLE",
                "(draining: update). To fix it, see `hermes -p work",
            ),
            (1, "", "Error: Profile 'a' does not exist.", "PROFILE", "Profile 'a'"),
            (1, "", "Traceback\nImportError: x\n", "PROTOCOL", "ImportError: x"),
            (0, r#"{"ticket":"secret""#, "", "PROTOCOL", "without a verdict"),
        ];
        for (exit, stdout, stderr, code, words) in cases {
            let error = ready(Exit::Code(exit), stdout, stderr).err().unwrap();
            let message = error.to_string();
            assert_eq!(error.code(), code, "{message}");
            assert!(message.contains(words) && !message.contains("secret"), "{message}");
        }
        assert!(ready(Exit::Code(0), "A notice\n{\"state\":\"ready\"}\n", "").is_ok());
    }
}
