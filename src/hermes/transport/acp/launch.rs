//! Puts together the `hermes acp` of a session.
//!
//! The command takes no flags for a turn. The companion is told them through the bridge. Without
//! it, variables and an overlay do what they can.

use crate::bridge::AcpAgent;
use crate::hermes::profile::keys;
use crate::hermes::profile::target::{NOWHERE, SYSTEM_PROMPT, WRITE_ROOT};
use crate::hermes::transport::chat::fits_a_variable;
use crate::hermes::transport::overlay::Overlay;
use crate::hermes::transport::{Link, Setup, Tools, proxy, side_jobs};
use crate::hermes::{Error, Settings, companion};
use crate::process::Launch;

/// Extends the system prompt, which is then stored with the session.
const HINT: &str = "HERMES_ENVIRONMENT_HINT";
const YOLO: &str = "HERMES_YOLO_MODE";
const TOOL_SEARCH: &str = "tools.tool_search.enabled";

pub struct Prepared {
    pub launch: Launch,
    pub overlay: Overlay,
    /// The instructions will be in the system prompt of a new session.
    pub has_instructions: bool,
    /// The thinking level, if there is one, will reach the model.
    pub has_effort: bool,
}

pub fn prepare(setup: &Setup) -> Result<Prepared, Error> {
    let Setup { target, features, .. } = setup;
    let read_only = setup.tools != Tools::All;
    let mut launch = target.launch(read_only).args(["acp"]);
    let mut overlay = Overlay::new(target, *features);
    side_jobs::switch_off(setup, &mut overlay, Overlay::force);
    if read_only || target.settings.yolo {
        let yolo = if read_only { "0" } else { "1" };
        launch = launch.env(YOLO, yolo);
        overlay.keep_variable(YOLO, yolo);
    }
    if let Some(bridge) = setup.companion() {
        let Settings { model, provider, max_turns, .. } = target.settings.clone();
        let address = bridge.invite(Some(AcpAgent { model, provider, max_turns }));
        let launch = overlay.apply(launch.env(companion::VARIABLE, address));
        return Ok(Prepared { launch, overlay, has_instructions: true, has_effort: true });
    }

    let hint =
        target.after_own(HINT, "agent.environment_hint", &instructions(setup, &setup.instructions));
    let has_instructions =
        features.hint && !target.config.overrides(HINT) && fits_a_variable(&hint);
    if has_instructions {
        launch = launch.env(HINT, hint);
    }
    if let Some(model) = &target.settings.model {
        // Asked by `set_model`, Hermes may move a well-known model to another provider.
        overlay.force("model.default", model.as_str());
    }
    if read_only {
        overlay.force("approvals.deny", ["*"]);
        overlay.force("approvals.mode", "manual");
        overlay.keep_variable(WRITE_ROOT, NOWHERE);
        // `execute_code` then asks for a permission, which it is refused.
        launch = launch.env("HERMES_EXEC_ASK", "1");
    }
    let mut has_effort = setup.effort.is_none();
    if features.acp_reads_profile {
        let effort = setup.effort.as_deref();
        has_effort |= effort.is_some_and(|effort| overlay.force("agent.reasoning_effort", effort));
        choose_toolsets(setup, &mut overlay);
    }
    if let Some(Link::Mcp(_)) = setup.link {
        launch = proxy::exempt_loopback(launch, target)?;
        // Such a release hides every MCP tool, and the model is told their names.
        let is_default =
            !target.config.sets(TOOL_SEARCH) || target.config.get(TOOL_SEARCH) == "auto";
        if features.acp_reads_profile && is_default {
            overlay.replace_default(TOOL_SEARCH, "off");
        }
    }
    Ok(Prepared { launch: overlay.apply(launch), overlay, has_instructions, has_effort })
}

/// The host's instructions after the profile's own system prompt, which ACP's agent is built without.
pub fn instructions(setup: &Setup, hosts: &str) -> String {
    if setup.companion().is_some() {
        return hosts.into();
    }
    setup.target.after_own(SYSTEM_PROMPT, "agent.system_prompt", hosts).trim().into()
}

/// Gives ACP the toolsets of `chat`, or of those only the one that a read-only session needs.
fn choose_toolsets(setup: &Setup, overlay: &mut Overlay) {
    let config = &setup.target.config;
    let mut names = config.names(keys::CHOSEN);
    if setup.tools != Tools::All {
        let has_files = setup.tools == Tools::Reading && keys::is_chosen(config, "file");
        names = vec![if has_files { "file" } else { "todo" }, "no_mcp"];
    }
    if !names.is_empty() || config.get(keys::CHOSEN).is_array() {
        names.retain(|name| *name != "clarify");
        overlay.force("platform_toolsets.acp", names);
    }
}
