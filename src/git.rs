//! Runs git in a folder. A question takes no lock and changes nothing.

use std::path::{Path, PathBuf};

use tokio::io::AsyncReadExt;

use crate::process::{Deadline, Environment, Launch, Running, Tail};

/// No lock, no monitor program, and plain output whatever the user has configured.
const OPTIONS: [&str; 7] = [
    "--no-optional-locks",
    "-c",
    "core.fsmonitor=",
    "-c",
    "core.quotePath=false",
    "-c",
    "color.status=false",
];

/// Set inside git's own hooks, where they would point us at another repository.
const REDIRECTIONS: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Room for any answer that is a name or a few lines.
const SHORT_ANSWER: usize = 64 << 10;

/// Git, in one folder and until one deadline.
pub struct Git {
    program: PathBuf,
    env: Environment,
    folder: PathBuf,
    deadline: Deadline,
}

/// The beginning of what git printed.
pub struct Head {
    pub text: String,
    pub is_cut: bool,
}

impl Git {
    /// `None` if git is not installed.
    pub fn new(folder: &Path, env: &Environment, deadline: Deadline) -> Option<Self> {
        let program = env.which("git")?;
        let mut env = env.clone();
        for name in REDIRECTIONS {
            env.remove(name);
        }
        Some(Self { program, env, folder: folder.to_owned(), deadline })
    }

    /// A short answer without its last line end, or `None` if git failed or had nothing to say.
    pub async fn ask(&self, args: &[&str]) -> Option<String> {
        let answer = self.head(args, SHORT_ANSWER).await?.text;
        Some(answer.trim_end().to_owned()).filter(|answer| !answer.is_empty())
    }

    /// The first `limit` bytes of an answer, or `None` if git failed or was too slow.
    pub async fn head(&self, args: &[&str], limit: usize) -> Option<Head> {
        let Running { mut child, stdout, stderr, .. } = self.launch(args).spawn().ok()?;
        let _drained = Tail::new(stderr, 0);
        let read = async {
            let mut bytes = Vec::new();
            stdout.take(limit as u64 + 1).read_to_end(&mut bytes).await.ok()?;
            let is_cut = bytes.len() > limit;
            bytes.truncate(limit);
            if !is_cut {
                let exit = child.wait().await;
                // These commands leave nothing behind, so there is no tree to search.
                child.release();
                exit.success().then_some(())?;
            }
            Some(Head { text: String::from_utf8_lossy(&bytes).into_owned(), is_cut })
        };
        self.deadline.run(read).await.ok()?
    }

    /// Runs a command to its end, and gives its short answer or else the cause of its failure.
    pub async fn run(&self, args: &[&str]) -> Result<String, String> {
        let running = self.launch(args).spawn().map_err(|error| error.to_string())?;
        let output = running.output("", SHORT_ANSWER, &self.deadline).await;
        match output.end {
            Ok(exit) if exit.success() => Ok(output.stdout.trim_end_matches(['\r', '\n']).into()),
            Ok(exit) => Err(format!("git {exit}: {}", output.stderr.trim())),
            Err(_) => Err("git did not finish in time".into()),
        }
    }

    fn launch(&self, args: &[&str]) -> Launch {
        Launch::new(&self.program, self.env.clone()).cwd(&self.folder).args(OPTIONS).args(args)
    }
}
