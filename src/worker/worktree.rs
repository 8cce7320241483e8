//! A Git worktree and a branch for one session, so that jobs in one repository can run side by side.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use ts_rs::TS;

use super::error::Error;
use crate::git::Git;
use crate::process::{Deadline, Environment};

/// Long enough to check out a very large repository.
const GIT_WAIT: Duration = Duration::from_secs(300);
/// Nobody is there to sign, and a hook is the project's code, which a job may have changed.
const UNATTENDED: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "commit.gpgSign=false"];
/// For a user who has told git no name.
const IDENTITY: [&str; 4] =
    ["-c", "user.name=fusion-hermes", "-c", "user.email=fusion-hermes@localhost"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[ts(rename = "WorkerWorktree", optional_fields)]
pub struct Worktree {
    /// The top of the worktree.
    pub path: PathBuf,
    pub branch: String,
    /// The `work_dir` that was asked for.
    pub origin: PathBuf,
    /// The branch's head after a completed job, which holds all of the session's changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl Worktree {
    /// Checks out the `HEAD` of `origin`'s repository below `parent`. Also gives the folder in there
    /// that stands for `origin`.
    pub async fn add(
        origin: &Path,
        parent: &Path,
        env: &Environment,
    ) -> Result<(Self, PathBuf), Error> {
        // Git fails when it comes upon another worktree that is half made.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let git = git_in(origin, env).map_err(Error::Worktree)?;
        let has_commit = git.run(&["rev-parse", "--verify", "HEAD"]).await;
        has_commit.map_err(|_| {
            Error::Worktree("`work_dir` is in no repository that has a commit".into())
        })?;
        let inner = git.run(&["rev-parse", "--show-prefix"]).await.map_err(Error::Worktree)?;

        let (name, branch) = new_names();
        let path = parent.join(name);
        let add = ["worktree", "add", "--quiet", "-b", &branch, &path.to_string_lossy(), "HEAD"];
        let turn = ONE_AT_A_TIME.lock().await;
        git.run(&[&UNATTENDED[..], &add].concat()).await.map_err(Error::Worktree)?;
        drop(turn);

        let folder: PathBuf = path.join(inner).components().collect();
        // It is missing if git tracks no file in it.
        tokio::fs::create_dir_all(&folder)
            .await
            .map_err(|error| Error::Worktree(error.to_string()))?;
        Ok((Self { path, branch, origin: origin.to_owned(), commit: None }, folder))
    }

    /// Makes `branch` the one that is checked out, since a job may have switched. If none is checked
    /// out, a new one is made. A failure is in git's words.
    pub async fn follow_head(&mut self, env: &Environment) -> Result<(), String> {
        let git = git_in(&self.path, env)?;
        let mut branch = git.run(&["branch", "--show-current"]).await?;
        if branch.is_empty() {
            (_, branch) = new_names();
            let switch = ["switch", "--quiet", "--create", &branch];
            git.run(&[&UNATTENDED[..], &switch].concat()).await?;
        }
        self.branch = branch;
        Ok(())
    }

    /// Commits whatever has changed, and gives the branch's head. A failure is in git's words.
    pub async fn commit_all(&self, message: &str, env: &Environment) -> Result<String, String> {
        let git = git_in(&self.path, env)?;
        git.run(&["add", "--all"]).await?;
        if git.run(&["diff", "--cached", "--quiet"]).await.is_err() {
            let has_identity = git.run(&["var", "GIT_COMMITTER_IDENT"]).await.is_ok();
            let identity: &[_] = if has_identity { &[] } else { &IDENTITY };
            let message = format!("--message={}", message.replace('\0', ""));
            let commit = ["commit", "--quiet", "--allow-empty-message", &message];
            git.run(&[&UNATTENDED[..], identity, &commit].concat()).await?;
        }
        git.run(&["rev-parse", "HEAD"]).await
    }
}

/// A random name for a worktree's folder, and the name of a branch to go with it.
fn new_names() -> (String, String) {
    let name = uuid::Uuid::new_v4().simple().to_string()[..8].to_owned();
    let branch = format!("fusion-hermes/{name}");
    (name, branch)
}

fn git_in(folder: &Path, env: &Environment) -> Result<Git, String> {
    Git::new(folder, env, Deadline::after(GIT_WAIT)).ok_or_else(|| "git is not installed".into())
}
