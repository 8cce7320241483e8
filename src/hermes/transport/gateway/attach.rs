//! Finds the profile's gateway, starting it if need be, and gets a ticket for its WebSocket.
//!
//! A gateway keeps the environment of whoever starts it, and serves all the user's sessions. So
//! the command runs with the host's own variables, in the user's home, and owns no descendants.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::unexpected;
use crate::hermes::{Cause, Error, Target};
use crate::process::{Deadline, Exit, Launch, Lines};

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
}

#[derive(Deserialize)]
struct Endpoint {
    /// The profile's folder.
    profile_id: PathBuf,
    instance_id: String,
    api_origin: String,
    /// The folder of the control socket, if another profile's gateway serves this one.
    control_home: Option<PathBuf>,
}

pub async fn attach(target: &Target) -> Result<Entry, Error> {
    let running = command(target).spawn_unowned()?;
    let output = running.output("", ANSWER_LIMIT, &Deadline::after(COMMAND_WAIT)).await;
    let Verdict { endpoint, url, ticket, .. } = ready(output.end?, &output.stdout, &output.stderr)?;
    let endpoint = endpoint.ok_or_else(|| unexpected("it is ready, but has no endpoint"))?;
    let url = url.unwrap_or_else(|| format!("{}/api/ws", endpoint.api_origin));
    let (address, path) = on_loopback(&url)?;
    let ticket = match ticket {
        Some(ticket) => ticket,
        None => ask_for_ticket(&endpoint).await.map_err(|error| {
            let need = format!("Hermes's gateway gave no ticket ({error})");
            Error::unavailable(need, "run `hermes gateway restart`, or update Hermes")
        })?,
    };
    Ok(Entry { address, path, ticket })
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
    let verb: &[_] = if target.install.has_attach() { &["attach", "--start"] } else { &["ensure"] };
    let launch = Launch::new(&target.install.program, env).cwd(folder);
    let profile = target.profile_arguments();
    launch.args(profile).args(["gateway"]).args(verb).args(["--json"])
}

/// The command's verdict, if it is that the gateway is ready.
fn ready(exit: Exit, stdout: &str, stderr: &str) -> Result<Verdict, Error> {
    let verdict = serde_json::from_str::<Verdict>(stdout)
        .ok()
        .or_else(|| stdout.lines().rev().find_map(|line| serde_json::from_str(line).ok()));
    let Some(verdict) = verdict else {
        // Stdout is not quoted, as it may hold a ticket.
        let words = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        return Err(match stderr.lines().find_map(|line| Some((Cause::of(line)?, line))) {
            Some((cause, line)) => Error::failed(cause, Some(exit), line),
            None => unexpected(format!("`hermes gateway` {exit} without a verdict. {words}")),
        });
    };
    if verdict.state == "ready" && exit.success() {
        return Ok(verdict);
    }
    let reasons = [Some(verdict.state), verdict.reason_code, verdict.detail];
    let reasons = reasons.into_iter().flatten().collect::<Vec<_>>().join(": ");
    Err(Error::unavailable(
        format!("Hermes's gateway is not ready ({reasons:.500})"),
        "see `hermes gateway status`, or run `hermes gateway restart`",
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

/// Before `gateway attach`, a client asked the control socket itself.
async fn ask_for_ticket(endpoint: &Endpoint) -> io::Result<String> {
    #[derive(Deserialize)]
    struct Answer {
        result: Option<Grant>,
    }
    #[derive(Deserialize)]
    struct Grant {
        ticket: String,
    }

    let Endpoint { profile_id, instance_id, control_home, .. } = endpoint;
    let params =
        json!({ "profile_id": profile_id, "instance_id": instance_id, "purpose": "interactive" });
    let request = json!({ "protocol": 1, "id": 1, "verb": "session-ticket", "params": params });
    let mut socket = control_socket(control_home.as_ref().unwrap_or(profile_id)).await?;
    socket.write_all(format!("{request}\n").as_bytes()).await?;
    let mut lines = Lines::new(socket, ANSWER_LIMIT);
    let line = tokio::time::timeout(super::socket::ANSWER_WAIT, lines.next()).await??;
    let grant = line.and_then(|line| serde_json::from_str::<Answer>(&line).ok()?.result);
    grant.map(|grant| grant.ticket).ok_or_else(|| io::Error::other("it refused"))
}

#[cfg(unix)]
async fn control_socket(folder: &Path) -> io::Result<tokio::net::UnixStream> {
    use tokio::net::UnixStream;

    match UnixStream::connect(folder.join("gateway.sock")).await {
        Ok(socket) => Ok(socket),
        // Where that path is too long for a socket, a file tells the real one.
        Err(error) => match tokio::fs::read_to_string(folder.join("gateway.sock.path")).await {
            Ok(path) => UnixStream::connect(path.trim()).await,
            Err(_) => Err(error),
        },
    }
}

#[cfg(windows)]
fn control_socket(_: &Path) -> std::future::Ready<io::Result<tokio::io::Empty>> {
    std::future::ready(Err(io::Error::other("on Windows that needs `hermes gateway attach`")))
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
        let draining = r#"{"state":"draining","reason_code":"update","endpoint":null}"#;
        let cases = [
            (6, draining, "", "TRANSPORT_UNAVAILABLE", "(draining: update)"),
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
