//! Asks Hermes what it accepts. No question starts a turn or a gateway.

use std::path::{Path, PathBuf};

use crate::hermes::{Cause, Error};
use crate::process::{Deadline, Environment, Exit, Launch, Lines, Running, Tail};

/// The longest help has some 10 KiB.
const ANSWER_LIMIT: usize = 1 << 20;
/// The exit code of a command line that Hermes does not understand.
const USAGE_ERROR: Exit = Exit::Code(2);

pub struct Questions<'a> {
    pub program: &'a Path,
    pub env: &'a Environment,
    pub deadline: &'a Deadline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a command or a flag")]
pub struct Commands {
    pub gateway: bool,
    pub attach: bool,
    pub query_file: bool,
    pub stream_json: bool,
}

/// The folders that a `hermes` command works in.
#[derive(Clone, Debug)]
pub struct Homes {
    /// The one that it takes by itself. `None` if the sticky profile is gone.
    pub usual: Option<PathBuf>,
    /// The one that it takes with `-p default`. `None` if it passes a `-p` of its own.
    pub root: Option<PathBuf>,
    /// The folder of the profile that was sticky when it answered.
    pub sticky: Option<PathBuf>,
}

/// What a command line that ends in `--help` gave.
struct Help {
    exit: Exit,
    stdout: String,
    stderr: String,
}

impl Questions<'_> {
    pub async fn commands(&self) -> Result<Commands, Error> {
        let (chat, ensure, attach) = tokio::try_join!(
            self.help(&["chat"]),
            self.help(&["gateway", "ensure"]),
            self.help(&["gateway", "attach"]),
        )?;
        Commands::of(&chat, &ensure, &attach)
    }

    pub async fn homes(&self) -> Result<Option<Homes>, Error> {
        let (usual, root) = tokio::try_join!(self.home(&[]), self.home(&["-p", "default"]))?;
        let sticky =
            root.as_ref().and_then(|root| Some(root.join("profiles").join(sticky_profile(root)?)));
        Ok((usual.is_some() || root.is_some()).then_some(Homes { usual, root, sticky }))
    }

    async fn home(&self, flags: &[&str]) -> Result<Option<PathBuf>, Error> {
        let running = self.launch().args(flags).args(["config", "path"]).spawn()?;
        let output = running.output("", ANSWER_LIMIT, self.deadline).await;
        output.end?;
        let mut paths = output.stdout.lines().map(Path::new);
        let config = paths.rfind(|path| path.is_absolute() && path.ends_with("config.yaml"));
        Ok(config.and_then(Path::parent).map(Into::into))
    }

    async fn help(&self, command: &[&str]) -> Result<Help, Error> {
        let help = self.run(self.launch().args(command)).await?;
        // A sticky profile that is gone fails every command, and the session may name another.
        if Cause::of(&help.stderr) == Some(Cause::Profile) {
            return self.run(self.launch().args(["-p", "default"]).args(command)).await;
        }
        Ok(help)
    }

    async fn run(&self, launch: Launch) -> Result<Help, Error> {
        let running = launch.args(["--help"]).spawn()?;
        let output = running.output("", ANSWER_LIMIT, self.deadline).await;
        Ok(Help { exit: output.end?, stdout: output.stdout, stderr: output.stderr })
    }

    fn launch(&self) -> Launch {
        Launch::new(self.program, environment(self.env))
    }
}

/// The variables with which Hermes is asked.
pub fn environment(env: &Environment) -> Environment {
    let mut env = env.clone();
    env.remove("HERMES_TUI");
    env.set("PYTHONUNBUFFERED", "1");
    env.set("PYTHONIOENCODING", "utf-8");
    env
}

/// The folder that `--version` names. The check for updates that follows is not waited for.
pub async fn folder(version: Launch) -> Result<Option<PathBuf>, Error> {
    let Running { child: _child, stdout, stderr, .. } = version.spawn()?;
    let _drained = Tail::new(stderr, 0);
    let mut lines = Lines::new(stdout, ANSWER_LIMIT);
    while let Ok(Some(line)) = lines.next().await {
        let labels = ["Install directory: ", "Project: "];
        if let Some(folder) = labels.iter().find_map(|label| line.strip_prefix(label)) {
            return Ok(Some(folder.into()));
        }
    }
    Ok(None)
}

/// The profile that `hermes profile use` has chosen below `root`.
pub fn sticky_profile(root: &Path) -> Option<String> {
    let contents = std::fs::read_to_string(root.join("active_profile")).ok()?;
    let name = contents.trim_start_matches('\u{feff}').trim().to_ascii_lowercase();
    Some(name).filter(|name| !name.is_empty())
}

impl Commands {
    fn of(chat: &Help, ensure: &Help, attach: &Help) -> Result<Self, Error> {
        if !chat.exit.success() {
            return Err(chat.failure());
        }
        let has = |help: &Help, command: &str| match help.exit {
            // A script that prints no help for anything has not read its arguments.
            Exit::Code(0) => Ok(help.is_usage() || chat.is_usage()),
            USAGE_ERROR if help.stderr.contains(command) || help.stdout.contains(command) => {
                Ok(false)
            }
            _ => Err(help.failure()),
        };
        let attach = has(attach, "attach")?;
        Ok(Self {
            gateway: attach || has(ensure, "ensure")?,
            attach,
            query_file: chat.stdout.contains("--query-file"),
            stream_json: chat.stdout.contains("stream-json"),
        })
    }
}

impl Help {
    fn is_usage(&self) -> bool {
        let text = self.stdout.to_lowercase();
        text.contains("usage") || text.contains("--query")
    }

    fn failure(&self) -> Error {
        let last = self.stdout.lines().chain(self.stderr.lines()).rfind(|l| !l.trim().is_empty());
        let words = last.unwrap_or("Hermes did not answer `--help`; run `hermes doctor`");
        Error::failed(Cause::of(words).unwrap_or(Cause::Unknown), Some(self.exit), words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn help(exit: Exit, text: &str) -> Help {
        let (stdout, stderr) = if exit.success() { (text, "") } else { ("", text) };
        Help { exit, stdout: stdout.into(), stderr: stderr.into() }
    }

    #[test]
    fn each_era_is_told_by_what_it_accepts() {
        let yes = |text| help(Exit::Code(0), text);
        let no = |name| help(USAGE_ERROR, &format!("error: invalid choice: '{name}'"));
        let late = "usage: chat [--query-file PATH] [--format {text,stream-json}]";
        let old = Commands::default();
        let private = Commands { query_file: true, stream_json: true, ..old };
        let shared = Commands { gateway: true, ..private };
        let cases = [
            (yes("usage: chat"), no("ensure"), no("attach"), old),
            (yes(late), no("ensure"), no("attach"), private),
            (yes(late), yes("usage: ensure"), no("attach"), shared),
            (yes(late), yes(""), no("attach"), shared),
            (yes(late), yes("usage:"), yes("usage:"), Commands { attach: true, ..shared }),
            (yes(late), no("ensure"), yes("usage:"), Commands { attach: true, ..shared }),
            (yes("Hello"), yes("Hello"), yes("Hello"), old),
        ];
        for (chat, ensure, attach, expected) in cases {
            assert_eq!(Commands::of(&chat, &ensure, &attach).unwrap(), expected);
        }
    }

    #[test]
    fn a_failure_to_answer_is_not_a_no() {
        let (chat, attach) = (help(Exit::Code(0), "usage:"), help(USAGE_ERROR, "'attach'"));
        for (exit, text) in [
            (Exit::Code(1), "ImportError: cannot import name 'ensure'"),
            (USAGE_ERROR, "python: can't open file"),
            (Exit::Signal(9), ""),
            (Exit::Unknown, ""),
        ] {
            let error = Commands::of(&chat, &help(exit, text), &attach).unwrap_err();
            assert!(error.to_string().contains(text), "{error}");
        }
    }
}
