//! The keys of a profile that need a word: those that `hermes acp` passes over when it builds its
//! own agent, and those that work against a session on any transport.
//!
//! With the companion ACP's agent is built by the code of `chat`, and nothing is passed over.

use crate::hermes::{Config, Features, Target};

/// The runtime that hands a whole turn to `codex`, whose tools pass no hook of Hermes.
pub const HOOKLESS_RUNTIME: &str = "codex_app_server";

/// The toolsets that ACP's own agent always has.
const ACP_TOOLSETS: [&str; 11] = [
    "browser",
    "code_execution",
    "delegation",
    "file",
    "memory",
    "session_search",
    "skills",
    "terminal",
    "todo",
    "vision",
    "web",
];
pub(crate) const DISABLED: &str = "agent.disabled_toolsets";
pub(crate) const CHOSEN: &str = "platform_toolsets.cli";
const FOCUS: &str = "agent.coding_context";
pub(crate) const WORKTREE: &str = "worktree";
pub(crate) const FOLDER: &str = "terminal.cwd";
const FOLDER_VARIABLE: &str = "TERMINAL_CWD";

/// What ACP's own agent is built without. A name in capitals is a variable of `.env`.
const IGNORED_BY_ACP: &[&str] = &[
    "agent.prefill_messages_file",
    "agent.service_tier",
    "display.personality",
    "fallback_model",
    "fallback_providers",
    "platform_hints.cli",
    "prefill_messages_file",
    "provider_routing",
    "HERMES_IGNORE_RULES",
    "HERMES_MAX_TOKENS",
    "HERMES_PREFILL_MESSAGES_FILE",
];
/// What only releases up to 0.19 build it without.
const IGNORED_BY_OLDER_ACP: &[&str] =
    &["agent.reasoning_effort", "agent.reasoning_overrides", "credential_pool_strategies"];

/// The keys that ACP passes over without the companion.
pub fn ignored_by_acp(config: &Config, reads_profile: bool) -> Vec<&'static str> {
    let more = if reads_profile { &["model.max_tokens"] } else { IGNORED_BY_OLDER_ACP };
    let keys = IGNORED_BY_ACP.iter().chain(more).copied();
    let mut ignored: Vec<_> =
        keys.filter(|key| config.sets(key) || config.overrides(key)).collect();
    if config.get("checkpoints.enabled") == true {
        ignored.push("checkpoints.enabled");
    }
    // Hermes writes out a default for it, which has a bearing on one model only.
    if config.model() == Some("openrouter/pareto-code") {
        ignored.push("openrouter.min_coding_score");
    }
    ignored
}

/// The keys that only the command `chat` reads, so that the companion does not help.
pub fn only_for_chat(config: &Config) -> Option<&'static str> {
    Some("max_concurrent_sessions").filter(|key| config.get(key).as_u64() > Some(0))
}

/// The keys that take away a toolset which ACP would give back without the companion. Newer
/// releases read the disabled ones, and can be told the chosen ones.
pub fn refused_by_acp(config: &Config, reads_profile: bool, can_choose: bool) -> Vec<&'static str> {
    let disables =
        config.names(DISABLED).iter().any(|name| !matches!(*name, "clarify" | "cronjob"));
    let leaves_out = ACP_TOOLSETS.iter().any(|name| !is_chosen(config, name))
        || enabled_servers(config).any(|name| !offers_server(config, name));
    applying([
        (DISABLED, disables && !reads_profile),
        (CHOSEN, leaves_out && !can_choose),
        (FOCUS, is_focused(config)),
    ])
}

/// The keys that `chat` cannot be made to honour, or to pass over.
pub fn refused_by_chat(
    config: &Config,
    features: Features,
    has_overlay: bool,
) -> Vec<&'static str> {
    // To leave `clarify` out, `chat` is then given a list of toolsets, which ends the focus.
    let is_given_list =
        !config.lists(DISABLED, "clarify") && (config.sets(DISABLED) || !has_overlay);
    let mut refused = if has_overlay { Vec::new() } else { moving_the_work(config, features) };
    refused.extend((is_focused(config) && is_given_list).then_some(FOCUS));
    refused
}

/// The keys with which Hermes would work in another folder than the one that it is started in.
pub(crate) fn moving_the_work(config: &Config, features: Features) -> Vec<&'static str> {
    let moves = |folder: Option<&str>| {
        remote_terminal(config).is_none()
            && folder.is_some_and(|folder| !matches!(folder, "" | "." | "auto" | "cwd"))
    };
    applying([
        (WORKTREE, config.get(WORKTREE) == true),
        (FOLDER, features.acp_reads_profile && moves(config.text(FOLDER))),
        (FOLDER_VARIABLE, moves(config.variable(FOLDER_VARIABLE))),
    ])
}

fn applying<const N: usize>(keys: [(&'static str, bool); N]) -> Vec<&'static str> {
    keys.into_iter().filter_map(|(key, applies)| applies.then_some(key)).collect()
}

/// Whether the profile narrows the toolsets in a folder of code.
fn is_focused(config: &Config) -> bool {
    config.text(FOCUS).is_some_and(|mode| mode.eq_ignore_ascii_case("focus"))
}

/// Whether `chat` offers one of the profile's MCP servers. A list that names any leaves the rest out.
pub(crate) fn offers_server(config: &Config, server: &str) -> bool {
    let chosen = config.names(CHOSEN);
    let is_off = config.get("mcp_servers")[server].get("enabled") == Some(&false.into());
    let names_others = enabled_servers(config).any(|name| chosen.contains(&name));
    !is_off && !chosen.contains(&"no_mcp") && (chosen.contains(&server) || !names_others)
}

fn enabled_servers(config: &Config) -> impl Iterator<Item = &str> {
    let servers = config.get("mcp_servers").as_object().into_iter().flatten();
    let enabled = servers.filter(|(_, server)| server.get("enabled") != Some(&false.into()));
    enabled.map(|(name, _)| name.as_str())
}

/// Whether the profile's list of toolsets for `chat`, if it has one, includes this one.
pub fn is_chosen(config: &Config, toolset: &str) -> bool {
    let is_whole = |name: &str| name.starts_with("hermes-") || matches!(name, "all" | "*");
    !config.get(CHOSEN).is_array()
        || config.names(CHOSEN).into_iter().any(|name| name == toolset || is_whole(name))
}

/// Whether the profile hands its turns to [`HOOKLESS_RUNTIME`].
pub fn bypasses_hooks(target: &Target) -> bool {
    names_hookless_runtime(&target.config, target.settings.provider.as_deref())
}

fn names_hookless_runtime(config: &Config, provider: Option<&str>) -> bool {
    let names =
        |key: &str| config.text(key).is_some_and(|set| set.eq_ignore_ascii_case(HOOKLESS_RUNTIME));
    let provider = provider.or_else(|| config.text("model.provider")).unwrap_or("auto");
    names("model.api_mode")
        || names(&format!("providers.{provider}.api_mode"))
        || names("model.openai_runtime") && matches!(provider, "openai" | "openai-codex" | "auto")
}

/// The terminal back end, if its commands cannot see the session's folder.
pub fn remote_terminal(config: &Config) -> Option<&str> {
    let is_mounted = config.get("terminal.docker_mount_cwd_to_workspace") == true;
    // Which of the two wins differs between releases.
    let set = config.text("terminal.backend").or_else(|| config.text("terminal.env_type"));
    let mut backends = set.into_iter().chain(config.variable("TERMINAL_ENV"));
    backends
        .find(|&backend| !(matches!(backend, "local" | "") || backend == "docker" && is_mounted))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(yaml: &str) -> Config {
        Config::of_texts(&Ok(yaml.into()), "")
    }

    #[test]
    fn acp_is_refused_only_where_it_would_give_a_toolset_back() {
        let cases: [(&str, &[&str]); 9] = [
            ("{mcp_servers: {a: {}}, platform_toolsets: {cli: [hermes-cli, no_mcp]}}", &[CHOSEN]),
            ("{mcp_servers: {a: {}, b: {}}, platform_toolsets: {cli: [hermes-cli, a]}}", &[CHOSEN]),
            (
                "{mcp_servers: {a: {}, b: {enabled: false}}, platform_toolsets: {cli: [all, a]}}",
                &[],
            ),
            ("agent: {disabled_toolsets: []}", &[]),
            ("agent: {disabled_toolsets: [clarify]}", &[]),
            ("agent: {disabled_toolsets: [terminal]}", &[DISABLED]),
            ("agent: {disabled_toolsets: 'web, terminal'}", &[DISABLED]),
            ("platform_toolsets: {cli: [hermes-cli]}", &[]),
            ("platform_toolsets: {cli: [file, web]}", &[CHOSEN]),
        ];
        for (yaml, refused) in cases {
            assert_eq!(refused_by_acp(&config(yaml), false, false), refused, "{yaml}");
            assert_eq!(refused_by_acp(&config(yaml), true, true), [""; 0], "{yaml}");
        }
    }

    #[test]
    fn chat_is_refused_where_nothing_keeps_it_in_its_folder_or_its_focus() {
        let features = Features { acp_reads_profile: true, ..Features::default() };
        let cases: [(&str, &str, &[&str]); 6] = [
            ("{worktree: false, terminal: {cwd: .}}", "TERMINAL_CWD=auto", &[]),
            ("{worktree: true, terminal: {cwd: ~/work}}", "", &[WORKTREE, FOLDER]),
            ("{}", "TERMINAL_CWD=/srv", &[FOLDER_VARIABLE]),
            ("terminal: {backend: ssh, cwd: /srv}", "", &[]),
            ("agent: {coding_context: focus}", "", &[FOCUS]),
            ("agent: {coding_context: focus, disabled_toolsets: [clarify]}", "", &[]),
        ];
        for (yaml, dotenv, refused) in cases {
            let config = Config::of_texts(&Ok(yaml.into()), dotenv);
            assert_eq!(refused_by_chat(&config, features, false), refused, "{yaml}");
            assert_eq!(refused_by_chat(&config, features, true), [""; 0], "{yaml}");
        }
    }

    #[test]
    fn a_default_that_is_written_out_is_no_setting() {
        let written =
            "{fallback_providers: [], agent: {service_tier: ''}, checkpoints: {enabled: false}}";
        assert_eq!(ignored_by_acp(&config(written), false), [""; 0]);
        let tuned = "{fallback_providers: [{model: m}], agent: {reasoning_effort: high}}";
        assert_eq!(ignored_by_acp(&config(tuned), true), ["fallback_providers"]);
    }

    #[test]
    fn only_the_providers_that_it_applies_to_bypass_the_hooks() {
        let profile = config("model: {provider: openai-codex, openai_runtime: codex_app_server}");
        assert!(
            names_hookless_runtime(&profile, None)
                && !names_hookless_runtime(&profile, Some("anthropic"))
        );
        assert!(names_hookless_runtime(
            &config("model: {api_mode: Codex_App_Server}"),
            Some("custom")
        ));
    }

    #[test]
    fn a_back_end_is_remote_unless_it_has_the_folder() {
        let cases = [
            ("terminal: {backend: local}", None),
            ("terminal: {backend: ssh}", Some("ssh")),
            ("terminal: {backend: docker}", Some("docker")),
            ("terminal: {backend: docker, docker_mount_cwd_to_workspace: true}", None),
        ];
        for (yaml, remote) in cases {
            assert_eq!(remote_terminal(&config(yaml)), remote, "{yaml}");
        }
    }
}
