//! Starts a program, or says why it did not start.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::{Child, Environment, tree};

/// Everything that decides how a program starts. Nothing is inherited from the host.
pub struct Launch {
    program: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Environment,
    cwd: Option<PathBuf>,
    pub(crate) piped_stdin: bool,
}

/// A started program and its pipes.
pub struct Running {
    pub child: Child,
    /// Present after [`Launch::piped_stdin`].
    pub stdin: Option<ChildStdin>,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("\"{}\" does not exist", program.display())]
    NotFound { program: PathBuf },
    #[error("the working folder \"{}\" does not exist or is no folder; create it or choose another", cwd.display())]
    NoFolder { cwd: PathBuf },
    #[error("\"{}\" needs the interpreter \"{}\", which is gone; reinstall the program", program.display(), interpreter.display())]
    NoInterpreter { program: PathBuf, interpreter: PathBuf },
    #[error("\"{}\" may not be run (EACCES); name an executable file, in a folder that you may enter", program.display())]
    NotExecutable { program: PathBuf },
    #[error("the arguments and environment of \"{}\" are more than the system allows (E2BIG); shorten them", program.display())]
    TooLong { program: PathBuf },
    #[error("\"{}\" did not start: {source}", program.display())]
    Other { program: PathBuf, source: io::Error },
}

impl Launch {
    /// `program` is a path, such as [`Environment::which`] gives.
    pub fn new(program: impl Into<PathBuf>, env: Environment) -> Self {
        Self { program: program.into(), args: Vec::new(), env, cwd: None, piped_stdin: false }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.set(name, value);
        self
    }

    pub fn cwd(mut self, cwd: impl Into<PathBuf>) -> Self {
        self.cwd = Some(cwd.into());
        self
    }

    /// Gives the program a pipe as its input. Otherwise it reads the end of a file at once.
    pub fn piped_stdin(mut self) -> Self {
        self.piped_stdin = true;
        self
    }

    /// Starts the program, away from the host's terminal and as the root of a tree that ends
    /// with the returned [`Child`].
    pub fn spawn(&self) -> Result<Running, SpawnError> {
        self.start(tree::Tree::spawn)
    }

    /// Starts a program that may itself start a server of the user's. The returned [`Child`] ends
    /// the program alone: what it starts carries no mark of ours, and is never ended.
    pub fn spawn_unowned(&self) -> Result<Running, SpawnError> {
        self.start(tree::Tree::spawn_alone)
    }

    fn start(&self, spawn: fn(Command) -> io::Result<tree::Tree>) -> Result<Running, SpawnError> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.args)
            .env_clear()
            .envs(self.env.iter())
            .stdin(if self.piped_stdin { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        let mut tree = spawn(command).map_err(|error| self.explain(error))?;
        // The arguments may hold a prompt.
        tracing::debug!(program = %self.program.display(), pid = tree.id(), "started");
        let (stdin, stdout, stderr) = tree.take_pipes();
        let (stdout, stderr) = stdout.zip(stderr).expect("both outputs were asked for as pipes");
        Ok(Running { child: Child::new(tree), stdin, stdout, stderr })
    }

    /// The system gives the same "not found" for a missing program, folder and interpreter.
    fn explain(&self, source: io::Error) -> SpawnError {
        let program = self.program.clone();
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            return SpawnError::NoFolder { cwd: cwd.clone() };
        }
        match source.kind() {
            io::ErrorKind::NotFound => match interpreter_of(&program) {
                Some(interpreter) => SpawnError::NoInterpreter { program, interpreter },
                None => SpawnError::NotFound { program },
            },
            io::ErrorKind::PermissionDenied => SpawnError::NotExecutable { program },
            io::ErrorKind::ArgumentListTooLong => SpawnError::TooLong { program },
            _ => SpawnError::Other { program, source },
        }
    }
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut head = [0; 256];
    let length = File::open(script).ok()?.read(&mut head).ok()?;
    let head = String::from_utf8_lossy(&head[..length]);
    head.strip_prefix("#!")?.split_whitespace().next().map(PathBuf::from)
}
