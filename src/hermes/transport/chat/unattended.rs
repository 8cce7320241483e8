//! Keeps `hermes chat` from waiting for a keyboard, and a read-only turn from writing.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;

use crate::hermes::output::strip_ansi;
use crate::hermes::profile::keys::{self, DISABLED};
use crate::hermes::transport::Setup;
use crate::hermes::transport::overlay::Overlay;
use crate::hermes::{Config, Error, Target, companion};
use crate::process::{Deadline, Launch};

/// The toolset that asks the user a question, and waits two minutes for the answer.
const CLARIFY: &str = "clarify";
const CACHE_LIMIT: usize = 64;
/// For `hermes tools list`, which takes a second or two.
const LIST_LIMIT: Duration = Duration::from_secs(120);

/// Makes Hermes refuse a dangerous command at once, instead of after a minute.
pub fn without_approvals(launch: Launch, setup: &Setup, overlay: &mut Overlay) -> Launch {
    // Releases from before the overlay read the answer from stdin, and refuse at its end.
    let waits = setup.features.overlay;
    if setup.target.settings.yolo || !waits || overlay.fill("approvals.timeout", 0) {
        launch
    } else {
        // The question then goes to a queue that nobody reads. It holds `execute_code` back too.
        launch.env("HERMES_EXEC_ASK", "1")
    }
}

/// The toolsets to name so that the model cannot ask a question, unless its own already do.
pub async fn toolsets_without_clarify(
    target: &Target,
    overlay: &mut Overlay,
) -> Result<Option<Vec<String>>, Error> {
    if target.config.lists(DISABLED, CLARIFY) || overlay.fill(DISABLED, [CLARIFY]) {
        return Ok(None);
    }
    let mut toolsets = enabled_toolsets(target).await?;
    let asks = toolsets.iter().any(|name| name == CLARIFY);
    toolsets.retain(|name| name != CLARIFY);
    if companion::is_enabled(target) {
        toolsets.push(companion::NAME.into());
    }
    Ok(asks.then_some(toolsets))
}

/// Asks Hermes, once for each state of the install and the profile.
async fn enabled_toolsets(target: &Target) -> Result<Vec<String>, Error> {
    static KNOWN: LazyLock<Mutex<HashMap<u64, Vec<String>>>> = LazyLock::new(Mutex::default);
    let known = || KNOWN.lock();
    let key = crate::digest::of(&(target.install.digest(), &target.home, target.config.digest));
    if let Some(toolsets) = known().get(&key) {
        return Ok(toolsets.clone());
    }
    let running = target.launch(false).args(["tools", "list"]).spawn()?;
    let output = running.output("", 1 << 20, &Deadline::after(LIST_LIMIT)).await;
    let toolsets = parse_toolsets(&output.stdout, &target.config);
    if output.end?.success() {
        let mut known = known();
        if known.len() >= CACHE_LIMIT {
            known.clear();
        }
        known.insert(key, toolsets.clone());
    }
    Ok(toolsets)
}

/// The enabled toolsets and the MCP servers, whose names `-t` takes as well.
fn parse_toolsets(list: &str, config: &Config) -> Vec<String> {
    let list = strip_ansi(list);
    let (toolsets, servers) = list.split_once("MCP servers:").unwrap_or((&list, ""));
    let enabled = toolsets.lines().filter_map(|line| line.trim().strip_prefix("✓ enabled"));
    let [toolsets, servers] = [enabled.collect::<Vec<_>>(), servers.lines().collect()]
        .map(|lines| lines.into_iter().filter_map(|line| line.split_whitespace().next()));
    // The list also has the servers that the profile leaves out.
    let servers = servers.filter(|name| keys::offers_server(config, name));
    toolsets.chain(servers).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_tools_gives_enabled_toolsets_and_servers() {
        let list = "Built-in toolsets (cli):\n  \x1b[32m✓ enabled\x1b[0m  web  Web\r\n  \
                    ✗ disabled  moa  Mix\n\nMCP servers:\n  notes  all tools enabled\n";
        assert_eq!(parse_toolsets(list, &Config::default()), ["web", "notes"]);
        let config = Config::of_texts(&Ok("platform_toolsets: {cli: [web, no_mcp]}".into()), "");
        assert_eq!(parse_toolsets(list, &config), ["web"]);
    }
}
