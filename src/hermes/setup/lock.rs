//! Lets one setup at a time work on a profile.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::hermes::Home;

/// A setup holds the lock for seconds at most, unless it waits for the user's answer.
const WAIT_LIMIT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Waits for the profile's lock, which lasts until the file is dropped or its process ends. Take it
/// before the profile is read, and hold it until the plan is applied. `None` if there is no such profile.
pub fn lock(home: &Home) -> Result<Option<File>, String> {
    let locked = home.is_usable().then(|| lock_folder(&home.folder)).transpose();
    locked.map_err(|error| format!("{} cannot be locked: {error}", home.folder.display()))
}

fn lock_folder(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    // Locking the folder leaves no file in the profile, but Windows locks only files.
    let file =
        if cfg!(windows) { File::create(folder.join("setup.lock")) } else { File::open(folder) }?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if start.elapsed() >= WAIT_LIMIT => {
                return Err(io::Error::other("another setup is at work; let that one finish"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(POLL_INTERVAL),
        }
    }
}
