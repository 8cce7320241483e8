//! The processes that run in a scratch home.

use std::collections::HashSet;
use std::path::Path;

use parking_lot::Mutex;
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};

use crate::process::kin;

/// A process is the home's if its environment has the random name of the home's folder. macOS hides
/// the environment of its own programs, so the kin of such a process count too.
pub struct Processes {
    folder: String,
    /// The process sessions of the last look, in which an orphan stays when its parent has gone.
    sessions: Mutex<HashSet<Pid>>,
}

impl Processes {
    pub fn of(folder: &Path) -> Self {
        Self { folder: folder.to_string_lossy().into(), sessions: Mutex::default() }
    }

    /// Visits each one that is running now. It blocks.
    pub fn map<T>(&self, visit: impl Fn(&Process) -> T) -> Vec<T> {
        let mut sessions = self.sessions.lock();
        let details = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cmd(UpdateKind::Always)
            .with_environ(UpdateKind::Always);
        let mut system = System::new();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let living = system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie);
        let found = kin::of(living, |process| {
            process.environ().iter().any(|pair| pair.to_string_lossy().contains(&self.folder))
                || kin::session(process).is_some_and(|session| sessions.contains(&session))
        });
        *sessions = found.iter().filter_map(|process| kin::session(process)).collect();
        found.into_iter().map(visit).collect()
    }
}

pub fn command_line(process: &Process) -> String {
    process.cmd().join(" ".as_ref()).to_string_lossy().into()
}

/// Whether a command line is `sleep SECONDS`. On Windows it begins with the whole path of `sleep.exe`.
pub fn is_sleep(line: &str, seconds: u64) -> bool {
    let program = line.strip_suffix(&format!(" {seconds}")).unwrap_or_default();
    program == "sleep" || program.trim_end_matches('"').ends_with(r"\sleep.exe")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_itself_is_a_sleep() {
        let cases = [
            ("sleep 612", true),
            (r"C:\Program Files\Git\usr\bin\sleep.exe 612", true),
            ("bash -c sleep 612", false),
            ("sleep 6120", false),
        ];
        for (line, expected) in cases {
            assert_eq!(is_sleep(line, 612), expected, "{line}");
        }
    }
}
