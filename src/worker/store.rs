//! The state file, which several servers may share and any of which may be killed at any moment.
//!
//! Each change is read, made and written under one lock, and lands by a rename. A running job
//! holds a lock of its own, which the system frees when its server dies: that is how the others
//! tell a job that is running from one that was.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::error::Error;
use super::job::now;
use super::state::{Parsed, State};
use super::warnings::Warnings;
use crate::blocking::unblock;

/// A change takes milliseconds, so a lock held this long belongs to a suspended process.
const LOCK_WAIT: Duration = Duration::from_secs(20);
const LOCK_POLL: Duration = Duration::from_millis(2);
/// Far beyond what we write, but claude-for-hermes never forgets a job.
const FILE_LIMIT: u64 = 64 << 20;

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
    pub warnings: Warnings,
}

/// The state, for as long as no one else can change it.
pub struct Locked {
    pub state: State,
    path: PathBuf,
    /// Holds the locks and the file being written.
    side_folder: PathBuf,
    /// What the file holds, unless it needs writing anyway.
    stored: Option<Vec<u8>>,
    _lock: File,
}

/// Shows that a job is running, until it is dropped.
pub struct Lease {
    path: PathBuf,
    _lock: File,
}

impl Store {
    pub fn new(path: PathBuf) -> Self {
        Self { path, warnings: Warnings::default() }
    }

    /// The folder beside the state file that holds the sessions' worktrees. It is made if need be.
    pub async fn worktree_folder(&self) -> Result<PathBuf, Error> {
        let folder = with_suffix(&self.path, "worktrees");
        unblock(move || match create_private_folder(&folder) {
            Ok(()) => Ok(folder),
            Err(error) => Err(unusable(&folder)(error)),
        })
        .await
    }

    /// Saves what `change` does, unless it fails. Jobs of dead servers are `interrupted` by then.
    pub async fn update<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Locked) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let Self { path, warnings } = self.clone();
        unblock(move || {
            let mut locked = Locked::open(&path, &warnings).map_err(unusable(&path))?;
            let value = change(&mut locked)?;
            locked.save().map_err(unusable(&path))?;
            Ok(value)
        })
        .await
    }
}

impl Locked {
    fn open(path: &Path, warnings: &Warnings) -> io::Result<Self> {
        // A rename would replace a link, rather than the file that it leads to.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a file"));
        }
        let side_folder = with_suffix(&path, "d");
        create_private_folder(&side_folder)?;
        let lock = wait_for_lock(&side_folder.join("lock"))?;
        let mut locked =
            Self { state: State::default(), path, side_folder, stored: None, _lock: lock };
        locked.load(warnings)?;
        for job in locked.state.jobs.iter_mut().filter(|job| job.is_running()) {
            if Lease::take(&locked.side_folder, &job.id)?.is_some() {
                job.interrupt();
            }
        }
        Ok(locked)
    }

    fn load(&mut self, warnings: &Warnings) -> io::Result<()> {
        let mut bytes = Vec::new();
        match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?.take(FILE_LIMIT).read_to_end(&mut bytes)?,
        };
        match State::parse(&bytes) {
            Parsed::Current(state) => {
                self.state = state;
                self.stored = is_private(&self.path.metadata()?).then_some(bytes);
            }
            Parsed::Upgraded(state) => {
                self.state = state;
                write_private(&self.unused_name("backup"), &bytes)?;
            }
            Parsed::Newer(version) => {
                let problem =
                    format!("it has version {version}, which needs a newer fusion-hermes");
                return Err(io::Error::other(problem));
            }
            Parsed::Corrupt(cause) => {
                let aside = self.unused_name("corrupt");
                fs::rename(&self.path, &aside)?;
                let aside = aside.display();
                warnings.add(format!("the state file is corrupt ({cause}); it is now {aside}"));
            }
            Parsed::Empty => warnings.add(format!(
                "the state file {} is empty; if it held jobs and sessions, they are lost",
                self.path.display()
            )),
        }
        Ok(())
    }

    fn save(mut self) -> io::Result<()> {
        self.state.trim();
        let bytes = serde_json::to_vec_pretty(&self.state)?;
        if self.stored.as_ref() == Some(&bytes) {
            return Ok(());
        }
        let next = self.side_folder.join("next");
        write_private(&next, &bytes)?;
        fs::rename(next, &self.path)
    }

    fn unused_name(&self, label: &str) -> PathBuf {
        let mut names =
            (now()..u64::MAX).map(|it| with_suffix(&self.path, &format!("{label}-{it}")));
        names.find(|name| !name.exists()).expect("no folder holds that many files")
    }

    /// The id and the lease of a new job.
    pub fn admit(&mut self) -> Result<(String, Lease), Error> {
        loop {
            // An id may still be in use if the file was lost while its job ran.
            let id = self.state.take_job_id();
            if let Some(lease) =
                Lease::take(&self.side_folder, &id).map_err(unusable(&self.path))?
            {
                return Ok((id, lease));
            }
        }
    }
}

impl Lease {
    /// `None` if the job is running.
    fn take(folder: &Path, job_id: &str) -> io::Result<Option<Self>> {
        // The id comes from a file that anyone may have edited.
        let number: String = job_id.chars().filter(char::is_ascii_digit).take(20).collect();
        let path = folder.join(format!("job-{number}"));
        Ok(try_lock(&path)?.map(|lock| Self { path, _lock: lock }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // An empty file that stays behind does no harm.
        let _ = fs::remove_file(&self.path);
    }
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::State { path: path.to_owned(), source }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}

fn wait_for_lock(path: &Path) -> io::Result<File> {
    let start = Instant::now();
    while start.elapsed() < LOCK_WAIT {
        match try_lock(path)? {
            Some(lock) => return Ok(lock),
            None => std::thread::sleep(LOCK_POLL),
        }
    }
    Err(io::Error::other(format!("another server has kept it locked for {LOCK_WAIT:?}")))
}

fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = private_file().open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = private_file().truncate(true).open(path)?;
    file.write_all(bytes)?;
    file.sync_data()
}

/// On Windows, what is made in a user's profile is that user's alone already.
fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

#[cfg(unix)]
fn is_private(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o777 == 0o600
}

#[cfg(windows)]
fn is_private(_: &Metadata) -> bool {
    true
}
