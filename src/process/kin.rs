//! Which processes belong together, as far as ancestry and process sessions tell.

use sysinfo::{Pid, Process};

/// The processes that `is_known` picks, their descendants, and all in a session that one of them leads.
pub fn of<'a>(
    processes: impl Iterator<Item = &'a Process>,
    is_known: impl Fn(&Process) -> bool,
) -> Vec<&'a Process> {
    let (mut kin, rest): (Vec<_>, Vec<_>) = processes.partition(|process| is_known(process));
    let mut rest: Vec<_> = rest.into_iter().map(|process| (process, session(process))).collect();
    let mut next = 0;
    while let Some(id) = kin.get(next).map(|member| Some(member.pid())) {
        let found = rest.extract_if(.., |(other, session)| other.parent() == id || *session == id);
        kin.extend(found.map(|(process, _)| process));
        next += 1;
    }
    kin
}

/// The id of a process's session. What Windows calls a session is a user's whole login.
pub fn session(process: &Process) -> Option<Pid> {
    if cfg!(unix) { process.session_id() } else { None }
}
