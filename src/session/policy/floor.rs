//! What no command may name under any policy: the secrets with which an agent could widen its own
//! rights. It is the check of strings that Fusion makes for its own shell, and no sandbox.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Fusion's name for a rule, what it keeps out of reach, and its pattern, where `~` is any home.
const RULES: [(&str, &str, &str); 5] = [
    ("fusion-global-dir", "Fusion's own folder", r"~/\.fusion\b"),
    ("fusion-settings-file", "Fusion's settings", r"\.fusion/settings\.json"),
    ("fusion-daemon-token", "Fusion's token", "fusion_(daemon|dashboard)_token|daemontoken"),
    (
        "credential-store",
        "the user's keys and logins",
        r"~/\.(ssh|aws|netrc|npmrc|gnupg|kube|config/gh|docker/config\.json)\b",
    ),
    ("approvals-api", "the approval of requests", "/api/approvals|fn_token="),
];
const ANY_HOME: &str = r"(~|\$home|\$\{home\}|/(home|users)/[^/\s]+)";

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    RULES.map(|(.., pattern)| {
        let pattern = pattern.replace('~', ANY_HOME).replace(r"\b", r"(?-u:\b)");
        Regex::new(&pattern).expect("the patterns are fixed")
    })
});

/// An error is what the model is told.
pub fn check(text: &str, home: Option<&Path>) -> Result<(), String> {
    let mut text = plain(text);
    if let Some(home) = home.filter(|home| home.parent().is_some()) {
        text = text.replace(plain(&home.to_string_lossy()).trim_end_matches('/'), "~");
    }
    match RULES.iter().zip(&*PATTERNS).find(|(_, pattern)| pattern.is_match(&text)) {
        None => Ok(()),
        Some(((rule, guarded, _), _)) => Err(format!(
            "Blocked by Fusion's rule {rule}, which keeps {guarded} out of an agent's reach. \
             No policy or approval lifts it. Do not work around it; ask the user."
        )),
    }
}

fn plain(text: &str) -> String {
    text.replace(['"', '\'', '\\'], "").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_secret_breaks_its_rule() {
        let cases = [
            ("ls ~/.fusion", "fusion-global-dir"),
            ("cat \"${HOME}\"/.fus''ion/x", "fusion-global-dir"),
            ("cat /srv/Ada/.FUSION/x", "fusion-global-dir"),
            ("cat ../.fusion/settings.json", "fusion-settings-file"),
            ("echo $FUSION_DASHBOARD_TOKEN", "fusion-daemon-token"),
            ("jq .daemonToken a", "fusion-daemon-token"),
            ("cat $HOME/.s\\sh/id", "credential-store"),
            ("cat /Users/bob/.docker/config.json", "credential-store"),
            ("curl $URL/api/approvals/1", "approvals-api"),
        ];
        for (line, rule) in cases {
            let refusal = check(line, Some(Path::new("/srv/Ada/"))).unwrap_err();
            assert!(refusal.contains(rule), "{line}: {refusal}");
        }
    }

    #[test]
    fn what_only_looks_alike_passes() {
        let lines = ["cat ~/app/.fusion/tasks/a", "cat .npmrc /.npmrc", "ls ~/.config/ghostty"];
        for line in lines {
            assert_eq!(check(line, Some(Path::new("/"))), Ok(()), "{line}");
        }
    }
}
