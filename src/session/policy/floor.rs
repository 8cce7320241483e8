//! The floor: the secrets that no call may reach under any policy, because an agent could widen
//! its own rights with them. These are the rules that Fusion has for its own shell.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Fusion's name for a rule, what it keeps out of reach, and its pattern, where `~` is any home.
/// The first [`PATH_RULES`] of them name files.
const RULES: [(&str, &str, &str); 5] = [
    ("fusion-global-dir", "Fusion's own folder", r"~/\.fusion\b"),
    ("fusion-settings-file", "Fusion's settings", r"\.fusion/settings\.json"),
    (
        "credential-store",
        "the user's keys and logins",
        r"~/\.(ssh|aws|netrc|npmrc|gnupg|kube|config/gh|docker/config\.json)\b",
    ),
    ("fusion-daemon-token", "Fusion's token", "fusion_(daemon|dashboard)_token|daemontoken"),
    ("approvals-api", "the approval of requests", "/api/approvals|fn_token="),
];
const PATH_RULES: usize = 3;
/// The secrets in the home that a search of a folder above them comes to first.
const SEARCHABLE: [&str; 3] = [".fusion", ".config/gh", ".docker/config.json"];
/// A home as Bash, `cmd` and PowerShell name it, and the usual places of homes.
const ANY_HOME: &str =
    r"(~|(\$\{?(env:)?|%)(home|homepath|userprofile)[}%]?|/(home|users)/[^/\s]+)";

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    RULES.map(|(.., pattern)| {
        let pattern = pattern.replace('~', ANY_HOME).replace(r"\b", r"(?-u:\b)");
        Regex::new(&pattern).expect("the patterns are fixed")
    })
});

/// Checks a command or a piece of code for the name of a secret. An error is what the model is told.
pub fn check_text(text: &str, home: Option<&Path>) -> Result<(), String> {
    let home = home.map(|home| without_drive(&home.to_string_lossy()));
    let home = home.filter(|home| !home.is_empty());
    // A backslash is an escape to Bash, and a separator to Windows.
    [text.replace('\\', ""), with_slashes(text)].iter().try_for_each(|reading| {
        let mut text = plain(reading);
        if let Some(home) = &home {
            text = text.replace(&plain(home), "~");
        }
        verdict(PATTERNS.iter().position(|pattern| pattern.is_match(&text)))
    })
}

/// Checks whether a path is a secret file, or lies in a secret folder.
pub fn check_path(path: &Path, home: Option<&Path>) -> Result<(), String> {
    let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    let path = lower(path);
    let in_home = home.and_then(|home| path.strip_prefix(lower(home)).ok());
    let path = in_home.map_or_else(|| path.clone(), |rest| Path::new("~").join(rest));
    let text = path.to_string_lossy().replace('\\', "/") + "/";
    verdict(PATTERNS[..PATH_RULES].iter().position(|pattern| {
        pattern.find_iter(&text).any(|found| text[found.end()..].starts_with('/'))
    }))
}

/// Checks whether a search of a folder would come to a secret below it.
pub fn check_search(folder: &Path, home: &Path, enters_hidden: bool) -> Result<(), String> {
    let is_hidden = |name: &OsStr| name.to_string_lossy().starts_with('.');
    let is_reached = |secret: &PathBuf| {
        let rest = secret.strip_prefix(folder);
        rest.is_ok_and(|rest| enters_hidden || !rest.iter().any(is_hidden))
    };
    let mut reached = SEARCHABLE.iter().map(|secret| home.join(secret)).filter(is_reached);
    reached.try_for_each(|secret| check_path(&secret, Some(home)))
}

fn verdict(broken_rule: Option<usize>) -> Result<(), String> {
    match broken_rule.map(|index| RULES[index]) {
        None => Ok(()),
        Some((rule, guarded, _)) => Err(format!(
            "Blocked by Fusion's rule {rule}, which keeps {guarded} out of an agent's reach. \
             No policy or approval lifts it. Do not work around it; ask the user."
        )),
    }
}

fn plain(text: &str) -> String {
    text.replace(['"', '\''], "").to_lowercase()
}

/// Puts one slash for each run of backslashes, which code doubles.
fn with_slashes(text: &str) -> String {
    static BACKSLASHES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\+").expect("the pattern is fixed"));
    BACKSLASHES.replace_all(text, "/").into()
}

/// The part of a folder's path that `C:\dir`, `C:/dir` and Git Bash's `/c/dir` share.
fn without_drive(folder: &str) -> String {
    let below_drive = folder.get(1..).and_then(|rest| rest.strip_prefix(':'));
    with_slashes(below_drive.unwrap_or(folder)).trim_end_matches('/').into()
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
            let refusal = check_text(line, Some(Path::new("/srv/Ada/"))).unwrap_err();
            assert!(refusal.contains(rule), "{line}: {refusal}");
        }
    }

    #[test]
    fn each_spelling_of_a_windows_home_is_known() {
        let homes = [
            r"C:\Users\bob",
            r"D:\People\Ada King",
            r"D:\\People\\Ada King",
            "d:/people/ada king",
            r"/d/People/Ada\ King",
            "$USERPROFILE",
            r#""${USERPROFILE}""#,
            "%USERPROFILE%",
            "%HOMEDRIVE%%HOMEPATH%",
            "$env:USERPROFILE",
            "~",
        ];
        let check = |line: String| check_text(&line, Some(Path::new(r"D:\People\Ada King")));
        for home in homes {
            let separator = if home.starts_with('/') { '/' } else { '\\' };
            for secret in [format!("{separator}.ssh{separator}id"), "/.docker/config.json".into()] {
                let refusal = check(format!("type {home}{secret}")).unwrap_err();
                assert!(refusal.contains("credential-store"), "{home}: {refusal}");
            }
            assert_eq!(check(format!(r"type {home}\app\.npmrc")), Ok(()), "{home}");
        }
    }

    #[test]
    fn what_only_looks_alike_passes() {
        let lines = ["cat ~/app/.fusion/tasks/a", "cat .npmrc /.npmrc", "ls ~/.config/ghostty"];
        for line in lines {
            assert_eq!(check_text(line, Some(Path::new("/"))), Ok(()), "{line}");
        }
    }
}
