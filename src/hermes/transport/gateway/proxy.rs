//! Keeps the bridge's requests away from a proxy, to which Hermes's MCP client would send them with
//! their token.

use crate::hermes::{Error, Target};

const LOOPBACK: &str = "127.0.0.1";
const RISK: &str = "Fusion's tools could be sent through a proxy";

/// Fails if a Hermes whose variables are not ours to set would use a proxy for loopback.
pub fn check_loopback(target: &Target) -> Result<(), Error> {
    let names = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    let has_proxy =
        names.iter().any(|name| target.variable(name).is_some_and(|url| !url.is_empty()));
    if has_proxy && !has_loopback(exemptions(target)) {
        let restart = target.home.command("gateway restart");
        let remedy = format!("add {LOOPBACK} to `no_proxy` in .env, and run `{restart}`");
        return Err(Error::unavailable(RISK, remedy));
    }
    Ok(())
}

/// Python reads the name in lower case first.
fn exemptions(target: &Target) -> &str {
    target.variable("no_proxy").or_else(|| target.variable("NO_PROXY")).unwrap_or_default()
}

fn has_loopback(hosts: &str) -> bool {
    hosts.split(',').any(|host| matches!(host.trim(), LOOPBACK | "*"))
}
