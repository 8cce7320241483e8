//! The keys of a profile that work against a session, or that a transport cannot honour.

use crate::hermes::{Config, Features, Target};

/// The runtime that hands a whole turn to `codex`, whose tools pass no hook of Hermes.
pub const HOOKLESS_RUNTIME: &str = "codex_app_server";
/// With this key a gateway runs turns in other processes, and only for clients unlike us.
pub const MANAGED_WORKERS: &str = "gateway.managed_workers";

pub(crate) const DISABLED: &str = "agent.disabled_toolsets";
pub(crate) const CHOSEN: &str = "platform_toolsets.cli";
pub(crate) const WORKTREE: &str = "worktree";
pub(crate) const FOLDER: &str = "terminal.cwd";
const FOLDER_VARIABLE: &str = "TERMINAL_CWD";

/// A key that only the command `hermes chat` reads, if the profile sets it.
pub fn only_for_chat(config: &Config) -> Option<&'static str> {
    Some("max_concurrent_sessions").filter(|key| config.get(key).as_u64() > Some(0))
}

/// The keys with which Hermes would work in another folder than the one that it is started in.
pub(crate) fn moving_the_work(config: &Config, features: Features) -> Vec<&'static str> {
    let moves = |folder: Option<&str>| {
        remote_terminal(config).is_none()
            && folder.is_some_and(|folder| !matches!(folder, "" | "." | "auto" | "cwd"))
    };
    let keys = [
        (WORKTREE, config.get(WORKTREE) == true),
        (FOLDER, features.is_after_0_19() && moves(config.text(FOLDER))),
        (FOLDER_VARIABLE, moves(config.variable(FOLDER_VARIABLE))),
    ];
    keys.into_iter().filter_map(|(key, applies)| applies.then_some(key)).collect()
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
    fn each_key_that_moves_the_work_is_found() {
        let features = Features { query_file: true, ..Features::default() };
        let cases: [(&str, &str, &[&str]); 4] = [
            ("{worktree: false, terminal: {cwd: .}}", "TERMINAL_CWD=auto", &[]),
            ("{worktree: true, terminal: {cwd: ~/work}}", "", &[WORKTREE, FOLDER]),
            ("{}", "TERMINAL_CWD=/srv", &[FOLDER_VARIABLE]),
            ("terminal: {backend: ssh, cwd: /srv}", "", &[]),
        ];
        for (yaml, dotenv, keys) in cases {
            let config = Config::of_texts(&Ok(yaml.into()), dotenv);
            assert_eq!(moving_the_work(&config, features), keys, "{yaml}");
        }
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
