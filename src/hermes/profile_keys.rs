//! The keys of a profile that need a word: those that `hermes acp` passes over when it builds its
//! own agent, and those that work against a session on any transport.
//!
//! With the companion ACP's agent is built by the code of `chat`, and nothing is passed over.

use super::{Config, Target};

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
const DISABLED: &str = "agent.disabled_toolsets";
pub(super) const CHOSEN: &str = "platform_toolsets.cli";

/// What ACP's own agent is built without. A name in capitals is a variable of `.env`.
const IGNORED_BY_ACP: &[&str] = &[
    "agent.service_tier",
    "display.personality",
    "fallback_model",
    "fallback_providers",
    "model.max_tokens",
    "prefill_messages_file",
    "provider_routing",
    "skills.auto_load",
    "HERMES_MAX_TOKENS",
    "HERMES_PREFILL_MESSAGES_FILE",
];

/// The keys that ACP passes over without the companion. Newer releases read the reasoning effort.
pub fn ignored_by_acp(config: &Config, reads_profile: bool) -> Vec<&'static str> {
    let effort = (!reads_profile).then_some("agent.reasoning_effort");
    let keys = IGNORED_BY_ACP.iter().copied().chain(effort);
    let mut ignored: Vec<_> =
        keys.filter(|key| config.sets(key) || config.overrides(key)).collect();
    if config.get("checkpoints.enabled") == true {
        ignored.push("checkpoints.enabled");
    }
    ignored
}

/// The keys that take away a toolset which ACP would give back without the companion. Newer
/// releases read the disabled ones, and can be told the chosen ones.
pub fn refused_by_acp(config: &Config, reads_profile: bool, can_choose: bool) -> Vec<&'static str> {
    let disables =
        config.names(DISABLED).iter().any(|name| !matches!(*name, "clarify" | "cronjob"));
    let leaves_out = ACP_TOOLSETS.iter().any(|name| !is_chosen(config, name));
    let refused = [(DISABLED, disables && !reads_profile), (CHOSEN, leaves_out && !can_choose)];
    refused.into_iter().filter_map(|(key, applies)| applies.then_some(key)).collect()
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
    let set = config.text("terminal.backend").or_else(|| config.text("terminal.env_type"));
    let backend = set.or_else(|| config.variable("TERMINAL_ENV"))?;
    let is_mounted =
        backend == "docker" && config.get("terminal.docker_mount_cwd_to_workspace") == true;
    (!matches!(backend, "local" | "") && !is_mounted).then_some(backend)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(yaml: &str) -> Config {
        Config::of_texts(&Ok(yaml.into()), "")
    }

    #[test]
    fn acp_is_refused_only_where_it_would_give_a_toolset_back() {
        let cases: [(&str, &[&str]); 6] = [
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
