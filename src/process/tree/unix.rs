//! A program and its descendants on Unix, where no one mechanism holds them all.
//!
//! A descendant may leave its process group, its process session and, once orphaned, its
//! ancestry. So each tree also carries a mark in its environment, and a process belongs to the
//! tree if it has the mark, shares the root's session or descends from one that does.
//!
//! macOS hides the environment of its own programs, such as `sleep`, and so their marks. For that
//! reason the companion keeps Hermes's commands in the root's session.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use nix::sys::signal::{Signal, kill};
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;

use super::kin;

/// Time between SIGTERM and SIGKILL: enough for Hermes to save its session.
const GRACE: Duration = Duration::from_secs(2);
/// A process stuck in the kernel survives SIGKILL, and is not waited for any longer than this.
const KILL_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);
/// How often a program's end is looked for, in case the system's notice of it goes to the host.
const EXIT_POLL: Duration = Duration::from_millis(250);

/// The name of the mark. It is unique to this host, so that a tree inside a tree keeps both.
static MARK: LazyLock<String> =
    LazyLock::new(|| format!("{MARK_PREFIX}{}", uuid::Uuid::new_v4().simple()));
const MARK_PREFIX: &str = "FUSION_HERMES_TREE_";

/// Ends every marked process once the host is gone, even by SIGKILL: it waits on a pipe that
/// only the host holds. It is a shell script because the host may be no program that we can run.
static WATCHDOG: LazyLock<io::Result<std::process::Child>> = LazyLock::new(|| {
    std::process::Command::new("/bin/sh")
        .args(["-c", include_str!("watchdog.sh"), "fusion-hermes-watchdog", &MARK])
        .arg(std::path::absolute(std::env::temp_dir())?.join(&*super::temporary::PREFIX))
        .env_clear()
        .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .inspect_err(|error| tracing::warn!(%error, "children may outlive a host that is killed"))
});

pub struct Tree {
    /// `None` only while the tree is dropped.
    root: Option<Child>,
    id: u32,
    /// When the root's status was collected, in seconds since 1970.
    reaped_at: Option<u64>,
    /// `None` if the descendants are not ours, and once the tree is ended or released.
    mark: Option<OsString>,
    is_released: bool,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let number = next_tree();
        command.env(&*MARK, number.to_string());
        Self::start(command, Some(format!("{}={number}", *MARK).into()))
    }

    /// A tree of the program alone. The marks of outer trees are taken off too, since their hosts
    /// would otherwise end what the program starts.
    pub fn spawn_alone(mut command: Command) -> io::Result<Self> {
        let names = command.as_std().get_envs().map(|(name, _)| name.to_owned());
        let marks: Vec<_> =
            names.filter(|name| name.to_string_lossy().starts_with(MARK_PREFIX)).collect();
        for mark in marks {
            command.env_remove(mark);
        }
        Self::start(command, None)
    }

    fn start(mut command: Command, mark: Option<OsString>) -> io::Result<Self> {
        // A session of its own has no terminal, so nothing in it can wait for a keyboard.
        #[expect(unsafe_code)]
        // SAFETY: `setsid` is async-signal-safe, and the closure allocates nothing.
        unsafe {
            command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?));
        }
        let root = command.spawn()?;
        let id = root.id().expect("nothing has waited for the child yet");
        Ok(Self { root: Some(root), id, reaped_at: None, mark, is_released: false })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        let root = self.root();
        (root.stdin.take(), root.stdout.take(), root.stderr.take())
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Ok(status) = tokio::time::timeout(EXIT_POLL, self.root().wait()).await {
                self.reaped_at.get_or_insert(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
                return status;
            }
        }
    }

    pub async fn end(&mut self) {
        if self.begin_ending().await.is_err() {
            // No thread was to be had, or only the root is ours to end.
            let _ = self.root().start_kill();
        }
    }

    pub async fn end_descendants(&mut self) -> bool {
        let Some(mark) = self.mark.clone() else { return false };
        let members = Members { keeps_root: true, ..self.members(mark) };
        crate::blocking::unblock(move || members.end()).await;
        true
    }

    pub fn release(mut self) {
        (self.mark, self.is_released) = (None, true);
    }

    fn root(&mut self) -> &mut Child {
        self.root.as_mut().expect("it is taken only by `drop`")
    }

    fn members(&self, mark: OsString) -> Members {
        let root = Root { id: Pid::from_u32(self.id), reaped_at: self.reaped_at };
        Members { mark, root: Some(root), keeps_root: false, seen: HashSet::new() }
    }

    /// Uses a thread, because a tree may be dropped while the async runtime shuts down.
    fn begin_ending(&mut self) -> oneshot::Receiver<()> {
        let (done, ended) = oneshot::channel();
        if let Some(mark) = self.mark.take() {
            let members = self.members(mark);
            let _ = thread::Builder::new().name("end-process-tree".into()).spawn(move || {
                members.end();
                let _ = done.send(());
            });
        }
        ended
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if self.mark.is_none() && !self.is_released {
            // Fails when the root is already gone, which is the goal.
            let _ = self.root().start_kill();
        }
        drop(self.begin_ending());
        self.root.take().into_iter().for_each(reap);
    }
}

/// Processes that another program starts for us, and gives [a variable](Self::variable). Dropping
/// this ends them with their descendants, as does the host's death.
pub struct Delegated {
    value: String,
}

impl Delegated {
    /// Every host uses this name, because the program may remember each name that it has set.
    const NAME: &str = "FUSION_HERMES_TREE_DELEGATED";

    pub fn begin() -> Self {
        // The watchdog looks for the mark anywhere in an environment, and so finds it in a value.
        Self { value: format!("{}={}", *MARK, next_tree()) }
    }

    #[expect(clippy::unnecessary_wraps, reason = "Windows has no such variable")]
    pub fn variable(&self) -> Option<(&str, &str)> {
        Some((Self::NAME, &self.value))
    }

    pub async fn end(&self) {
        let members = self.members();
        crate::blocking::unblock(move || members.end()).await;
    }

    fn members(&self) -> Members {
        let mark = format!("{}={}", Self::NAME, self.value).into();
        Members { mark, root: None, keeps_root: false, seen: HashSet::new() }
    }
}

impl Drop for Delegated {
    fn drop(&mut self) {
        let members = self.members();
        let _ = thread::Builder::new().name("end-process-tree".into()).spawn(|| members.end());
    }
}

/// The number of a new tree, which the watchdog will end if the host dies.
fn next_tree() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    LazyLock::force(&WATCHDOG);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

/// Collects a program's status once it has ended, so that it leaves no zombie. Tokio would wait for
/// SIGCHLD to do that, but Node takes the signal over whenever it starts a child of its own.
fn reap(mut root: Child) {
    let mut is_running = move || matches!(root.try_wait(), Ok(None));
    if is_running() {
        let _ = thread::Builder::new().name("reap-process".into()).spawn(move || {
            while is_running() {
                thread::sleep(POLL);
            }
        });
    }
}

/// The first process of a tree. Its id is also the id of the tree's process session.
#[derive(Clone, Copy)]
struct Root {
    id: Pid,
    reaped_at: Option<u64>,
}

impl Root {
    /// Whether a process is in this root's session, and not in a later one with the same id. The
    /// system gives the id away only when the session is empty, so an older process proves that.
    fn is_proved_by(self, process: &Process) -> bool {
        // Both times are in whole seconds.
        let is_older = self.reaped_at.is_none_or(|reaped| process.start_time() <= reaped + 1);
        is_older && process.session_id() == Some(self.id)
    }
}

struct Members {
    mark: OsString,
    root: Option<Root>,
    keeps_root: bool,
    /// Ids with their start times, so that a member stays one after its parent has died.
    seen: HashSet<(Pid, u64)>,
}

impl Members {
    fn end(mut self) {
        let start = Instant::now();
        let mut alive = self.alive();
        send(&alive, Signal::SIGTERM);
        while !alive.is_empty() && start.elapsed() < GRACE + KILL_WAIT {
            if start.elapsed() >= GRACE {
                send(&alive, Signal::SIGKILL);
            }
            thread::sleep(POLL);
            alive = self.alive();
        }
    }

    fn alive(&mut self) -> HashSet<Pid> {
        // It would otherwise hold a descriptor of the host's for every process on the machine.
        sysinfo::set_open_files_limit(0);
        let mut system = System::new();
        let details =
            ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let living = system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie);
        let root = self.root.filter(|root| living.clone().any(|it| root.is_proved_by(it)));
        let members = kin::of(living, |process| {
            self.seen.contains(&(process.pid(), process.start_time()))
                || process.environ().contains(&self.mark)
                || root.is_some_and(|root| process.session_id() == Some(root.id))
        });
        self.seen.extend(members.iter().map(|member| (member.pid(), member.start_time())));
        let spared = self.root.filter(|_| self.keeps_root).map(|root| root.id);
        members.iter().map(|member| member.pid()).filter(|id| Some(*id) != spared).collect()
    }
}

fn send(processes: &HashSet<Pid>, signal: Signal) {
    for process in processes {
        // Fails when the process is already gone, which is the goal.
        let _ = kill(nix::unistd::Pid::from_raw(process.as_u32().cast_signed()), signal);
    }
}
