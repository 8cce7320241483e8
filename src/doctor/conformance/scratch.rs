//! A throwaway home, in which Hermes meets nothing of the user's.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use serde_json::json;
use sysinfo::Process;
use tempfile::TempDir;

use super::processes::{Processes, command_line};
use super::{ENDING_LIMIT, PATIENCE, dependencies};
use crate::blocking::unblock;
use crate::hermes::Home;
use crate::hermes::setup::companion;
use crate::process::{Child, Deadline, Environment, Launch, Running, Tail};

/// The user's variables that Hermes needs in order to start. No other reaches it, and so no key.
const KEPT_VARIABLES: [&str; 9] = [
    "COMSPEC",
    "LANG",
    "LD_LIBRARY_PATH",
    "PATH",
    "PATHEXT",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "SYSTEMROOT",
];
const POLL: Duration = Duration::from_millis(200);

/// Dropping it removes its files.
pub struct Scratch {
    root: TempDir,
    pub hermes_home: PathBuf,
    pub program: PathBuf,
    /// The folder that sessions work in.
    pub project: PathBuf,
    pub env: Environment,
    processes: Arc<Processes>,
}

/// A running gateway, with the readers that keep its pipes from filling.
pub struct ScratchGateway {
    pub child: Child,
    _stdout: Tail,
    stderr: Tail,
}

impl Scratch {
    /// A home that has the companion, and whose model is at `origin`.
    pub fn create(program: &Path, users: &Environment, origin: &str) -> io::Result<Self> {
        // The name is short, because the path of a gateway's socket has about 100 bytes at most.
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        // Hermes 0.19 writes nothing in the usual folder of macOS, whatever a session's rules are.
        let parent = if cfg!(target_os = "macos") { "/tmp".into() } else { std::env::temp_dir() };
        let root = builder.prefix("conformance-").tempdir_in(parent)?;
        let [hermes_home, project, temporary, locks] =
            [".hermes", "project", "tmp", "locks"].map(|name| root.path().join(name));
        for folder in [&hermes_home, &project, &temporary, &locks] {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(folder)?;
        }

        let mut env: Environment =
            KEPT_VARIABLES.iter().filter_map(|name| Some((name, users.get(name)?))).collect();
        let variables: [(&[&str], &str); 7] = [
            (&["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"], &root.path().to_string_lossy()),
            (&["HERMES_HOME"], &hermes_home.to_string_lossy()),
            (&["HERMES_GATEWAY_LOCK_DIR"], &locks.to_string_lossy()),
            (&["TMPDIR", "TEMP", "TMP"], &temporary.to_string_lossy()),
            // Its code may lie in the user's home, where nothing is to be written.
            (&["HERMES_DISABLE_LAZY_INSTALLS", "PYTHONDONTWRITEBYTECODE"], "1"),
            // Hermes looks for updates and for lists of models. The scripted model refuses those.
            (&["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], origin),
            (&["NO_PROXY", "no_proxy"], "127.0.0.1,localhost"),
        ];
        for (names, value) in variables {
            for name in names {
                env.set(name, value);
            }
        }

        let home = Home { profile: "default".into(), folder: hermes_home.clone() };
        fs::write(home.config_path(), config(origin))?;
        companion::install(&home)?;
        if let Ok(users) = Home::named(Some(&home.profile), users) {
            dependencies::share(&users.folder, &hermes_home)?;
        }
        let processes = Arc::new(Processes::of(root.path()));
        Ok(Self { root, hermes_home, program: program.into(), project, env, processes })
    }

    /// Starts this home's gateway as a child. One that a session started would outlive us.
    pub async fn start_gateway(&self) -> Result<ScratchGateway, String> {
        let launch = Launch::new(&self.program, self.env.clone()).cwd(self.root.path());
        let Running { child, stdout, stderr, .. } =
            launch.args(["gateway", "run"]).spawn().map_err(|error| error.to_string())?;
        let mut gateway = ScratchGateway {
            child,
            _stdout: Tail::new(stdout, 0),
            stderr: Tail::new(stderr, 4 << 10),
        };
        // On Windows it listens on a named pipe, and leaves only its lock.
        let signs: &[_] =
            if cfg!(windows) { &["gateway.lock"] } else { &["gateway.sock", "gateway.sock.path"] };
        let is_up = || async { signs.iter().any(|sign| self.hermes_home.join(sign).exists()) };
        tokio::select! {
            exit = gateway.child.wait() => {
                let complaint = super::last_line(&gateway.stderr.finish().await).to_owned();
                Err(format!("its gateway {exit}. {complaint}"))
            }
            is_up = until(PATIENCE, is_up) => {
                if is_up { Ok(gateway) } else { Err("its gateway did not come up".into()) }
            }
        }
    }

    /// The command lines of the processes that run in this home.
    pub async fn commands(&self) -> Vec<String> {
        self.map_processes(command_line).await
    }

    /// Waits for this home's processes to end, then kills and names those that have not.
    pub async fn end_leftovers(&self) -> Vec<String> {
        until(ENDING_LIMIT, || async { self.commands().await.is_empty() }).await;
        self.map_processes(|process| {
            process.kill();
            format!("`{}` was still running", command_line(process))
        })
        .await
    }

    async fn map_processes(&self, visit: fn(&Process) -> String) -> Vec<String> {
        let processes = Arc::clone(&self.processes);
        unblock(move || processes.map(visit)).await
    }
}

/// Whether `holds` came to be true within `limit`.
pub async fn until<F: Future<Output = bool>>(limit: Duration, holds: impl Fn() -> F) -> bool {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(POLL).await;
        }
    };
    Deadline::after(limit).run(polling).await.is_ok()
}

/// `config.yaml`, in JSON, which is YAML too. Hermes's background work is off.
fn config(origin: &str) -> String {
    let config = json!({
        "model": {
            "provider": "custom",
            "base_url": format!("{origin}/v1"),
            "api_key": "made-up",
            "default": "scripted-model",
            "context_length": 1_000_000,
        },
        "platform_toolsets": { "cli": ["delegation", "file", "session_search", "terminal"] },
        "plugins": { "enabled": [companion::NAME] },
        "security": { "tirith_enabled": false },
        "agent": { "api_max_retries": 1 },
        "auxiliary": { "title_generation": { "enabled": false } },
        "memory": { "nudge_interval": 0 },
        "skills": { "creation_nudge_interval": 0 },
    });
    format!("{config:#}\n")
}
