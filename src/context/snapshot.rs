//! The state of a repository, small enough for a header.

use super::contract::{CLEAN, GitStatus, encode, fit};
use crate::git::{Git, Head};

/// Bytes of the whole header. Names and commits have shares of it, and the status has the rest.
const HEADER_LIMIT: usize = 4096;
const NAME_LIMIT: usize = 300;
const COMMIT_LIMIT: usize = 240;
/// The contract's own limit, in characters.
const STATUS_LIMIT: usize = 2000;

const REMOTE: &str = "refs/remotes/origin/";

pub async fn is_repository(git: &Git) -> bool {
    git.ask(&["rev-parse", "--is-inside-work-tree"]).await.is_some_and(|answer| answer == "true")
}

/// `None` if git gives no status.
pub async fn take(git: &Git) -> Option<GitStatus> {
    let (status, branch, main_branch, user, commits) = tokio::join!(
        git.head(&["status", "--short", "--no-branch"], HEADER_LIMIT),
        git.ask(&["symbolic-ref", "--quiet", "HEAD"]),
        main_branch(git),
        git.ask(&["config", "user.name"]),
        git.ask(&["log", "-5", "--no-show-signature", "--encoding=UTF-8", "--format=%h %s"]),
    );
    let name = |name: &str| fit(name, NAME_LIMIT).to_owned();
    let branch = branch.as_deref().and_then(|branch| branch.strip_prefix("refs/heads/"));
    let commits = commits.iter().flat_map(|commits| commits.lines());
    let mut snapshot = GitStatus {
        branch: name(branch.unwrap_or("HEAD")),
        main_branch: name(main_branch.as_deref().unwrap_or("main")),
        user: user.as_deref().map(name),
        status: String::new(),
        status_truncated: false,
        recent_commits: commits.map(|line| fit(line, COMMIT_LIMIT)).collect::<Vec<_>>().join("\n"),
    };
    let room = HEADER_LIMIT.saturating_sub(encode(&snapshot).len());
    (snapshot.status, snapshot.status_truncated) = shorten(&status?, room);
    Some(snapshot)
}

/// The branch that `origin/HEAD` points at, else the first of the usual two that `origin` has.
async fn main_branch(git: &Git) -> Option<String> {
    let [head, main, master] = ["HEAD", "main", "master"].map(|name| format!("{REMOTE}{name}"));
    let format = "--format=%(if)%(symref)%(then)%(symref)%(else)%(refname)%(end)";
    // They are listed by name, which is also the order of preference.
    let found = git.ask(&["for-each-ref", "--count=1", format, &head, &main, &master]).await?;
    found.strip_prefix(REMOTE).map(str::to_owned)
}

/// The whole lines of `status` that fit into `room`, and whether any had to go.
fn shorten(status: &Head, room: usize) -> (String, bool) {
    let kept = fit(&status.text, room);
    let kept = kept.char_indices().nth(STATUS_LIMIT).map_or(kept, |(end, _)| &kept[..end]);
    if status.is_cut || kept.len() < status.text.len() {
        (kept.rsplit_once('\n').map_or(kept, |(lines, _)| lines).to_owned(), true)
    } else if kept.is_empty() {
        (CLEAN.into(), false)
    } else {
        (kept.trim_end().to_owned(), false)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_status_is_whole_lines_within_both_limits(
            lines in prop::collection::vec("\\?\\? [a-z\"\\\\新😀]{1,40}", 1..120),
            room in 1000..HEADER_LIMIT,
        ) {
            let status = Head { text: lines.join("\n") + "\n", is_cut: false };
            let (kept, is_cut) = shorten(&status, room);
            prop_assert!(encode(&kept).len() <= room + 2 && kept.chars().count() <= STATUS_LIMIT);
            let count = kept.lines().count();
            prop_assert_eq!(kept, lines[..count].join("\n"));
            prop_assert_eq!(is_cut, count < lines.len());
        }
    }
}
