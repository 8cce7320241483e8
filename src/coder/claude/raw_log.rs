//! A copy of what `claude` printed for one prompt, for a user who asked for it.

use std::io;
use std::path::Path;

use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;

/// A log that cannot be written never fails the answer.
#[derive(Default)]
pub struct RawLog(Option<File>);

impl RawLog {
    pub async fn create(folder: Option<&Path>) -> Self {
        let Some(folder) = folder else { return Self(None) };
        let file = open(folder).await.inspect_err(|error| tracing::warn!(%error, "no raw log"));
        let mut log = Self(file.ok());
        log.write(r#"{"type":"raw_log","version":1}"#).await;
        log
    }

    pub async fn write(&mut self, line: &str) {
        let Some(file) = &mut self.0 else { return };
        let written = file.write_all(format!("{line}\n").as_bytes()).await;
        if let Err(error) = written.and(file.flush().await) {
            tracing::warn!(%error, "the raw log is cut short");
            self.0 = None;
        }
    }
}

async fn open(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder).await?;
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    let name = format!("claude-{now}-{}.jsonl", uuid::Uuid::new_v4().simple());
    options.write(true).create_new(true).open(folder.join(name)).await
}
