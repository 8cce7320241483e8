//! The environment of the shim that Hermes's plugin starts.
//!
//! That shim serves every session of a profile, and its variables decide who pays. So they are the
//! ones that `setup --shim` has kept from the user's shell, and not those of whichever Hermes
//! happens to start it. In a pattern, `*` stands for the rest of a name.

use std::collections::BTreeMap;

use crate::coder::Coder;
use crate::coder::model::Login;
use crate::hermes::Config;
use crate::hermes::setup::shim_plugin::Stored;
use crate::process::Environment;

/// What any program needs in order to run, to find the user's files and to reach the network.
#[rustfmt::skip]
const GENERAL: &[&str] = &[
    "HOME", "USER", "LOGNAME", "PATH", "SHELL", "TMPDIR", "LANG", "LC_*", "TZ", "LD_LIBRARY_PATH",
    "XDG_CONFIG_*", "XDG_DATA_*", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS", "*_PROXY", "SSL_CERT_*", "NODE_EXTRA_CA_CERTS",
    // Windows.
    "USERPROFILE", "USERNAME", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA",
    "PROGRAMFILES*", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP",
];
/// The shim's own settings, which the profile's `.env` may hold too.
const OWN: &str = "HERMES_SHIM_*";
const CLOUDS: &[&str] =
    &["AWS_*", "AZURE_*", "GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "CLOUD_ML_*", "VERTEX_*"];

/// The patterns of the variables that a CLI needs for this login. Other keys are not stored.
pub fn needed_by(profile: &str, login: &Login) -> Vec<String> {
    let own = Coder::named(profile).map(|coder| coder.names().settings).unwrap_or_default();
    let for_login = match login {
        Login::Subscription { .. } => Vec::new(),
        Login::Key { source, .. } => vec![source.as_str()],
        Login::Cloud { .. } => CLOUDS.into(),
        Login::Unknown => [CLOUDS, &["*_API_KEY"]].concat(),
    };
    own.iter().copied().chain(for_login).chain([OWN]).map(String::from).collect()
}

/// The general variables of `env`, and those that fit a pattern of `needed`.
pub fn select(env: &Environment, needed: &[String]) -> BTreeMap<String, String> {
    let patterns = || GENERAL.iter().copied().chain(needed.iter().map(String::as_str));
    let kept = env.iter().filter(|(name, _)| patterns().any(|pattern| fits(name, pattern)));
    kept.map(|(name, value)| (name.into(), value.into())).collect()
}

/// If setup has kept no variables, the `starter` gives the general ones, and no login.
pub(super) fn of_shim(stored: &Stored, config: &Config, starter: &Environment) -> Environment {
    let kept = stored.variables.clone().map(|kept| kept.variables);
    let shared = if kept.is_some() { &[][..] } else { &stored.settings.shared_variables };
    let mut env = Environment::from(kept.unwrap_or_else(|| select(starter, &[])));
    for name in
        config.variables().filter(|name| fits(name, OWN) || shared.iter().any(|it| it == name))
    {
        env.set(name, config.variable(name).unwrap_or_default());
    }
    // A CLI from npm needs Node, which may have moved since.
    let node = stored.settings.launcher[0].parent().filter(|folder| folder.is_absolute());
    let folders = std::env::split_paths(env.get("PATH").unwrap_or_default());
    if let Ok(path) = std::env::join_paths(folders.chain(node.map(Into::into))) {
        env.set("PATH", path.to_string_lossy());
    }
    env
}

fn fits(name: &str, pattern: &str) -> bool {
    let (name, pattern) = (name.to_ascii_uppercase(), pattern.to_ascii_uppercase());
    match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_keys_that_a_login_may_need_are_kept() {
        let shell = "ANTHROPIC_API_KEY AWS_PROFILE CODEX_HOME GITHUB_TOKEN HOME MINE NODE_OPTIONS XAI_API_KEY https_proxy";
        let env: Environment = shell.split(' ').map(|name| (name, "1")).collect();
        let cases = [
            ("claude", Login::key("ANTHROPIC_API_KEY"), "ANTHROPIC_API_KEY"),
            ("claude", Login::Cloud { variable: "" }, "ANTHROPIC_API_KEY AWS_PROFILE"),
            ("codex", Login::Subscription { may_cost_extra: false }, "CODEX_HOME"),
            ("codex", Login::key("MINE"), "CODEX_HOME MINE"),
            ("generic", Login::Unknown, "ANTHROPIC_API_KEY AWS_PROFILE XAI_API_KEY"),
        ];
        let general = select(&env, &[]);
        assert_eq!(general.len(), 2);
        for (profile, login, expected) in cases {
            let kept = select(&env, &needed_by(profile, &login)).into_keys();
            let kept: Vec<_> = kept.filter(|name| !general.contains_key(name)).collect();
            assert_eq!(kept.join(" "), expected);
        }
    }
}
