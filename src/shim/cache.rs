//! Keeps signed reasoning, which a provider wants back and a chat client does not return.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::{Connection, OptionalExtension, Transaction, params};
use sha2::{Digest, Sha256};

use crate::blocking::unblock;
use crate::coder::model::{Assistant, Block, Message, Signed, text_of};

/// The version is in the table's name, so the file may hold other versions and others' tables.
const SCHEMA: &str = "
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS signed_reasoning_v1
        (key BLOB PRIMARY KEY, signed TEXT NOT NULL, used REAL NOT NULL);
    CREATE INDEX IF NOT EXISTS signed_reasoning_v1_used ON signed_reasoning_v1 (used);";

/// Longer reasoning is not kept, so that the number of entries bounds their size.
const ENTRY_LIMIT: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("`--cache-path` names \"{}\", which cannot be used ({cause}); choose another file", path.display())]
pub struct OpenError {
    path: PathBuf,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

/// Identifies an answer when it comes back as history.
type Key = [u8; 32];

/// Where in a conversation an answer stands.
pub struct Place(Sha256);

impl Place {
    pub fn after(messages: &[Message]) -> Self {
        let question = text_of(messages.last().map(Message::parts).unwrap_or_default());
        Self(Sha256::new_with_prefix(format!("{}\0{question}\0", messages.len())))
    }
}

/// Calls have unique ids. Mere words may recur, so their place counts too.
fn key(answer: &Assistant, place: impl FnOnce() -> Place) -> Key {
    match answer.calls().next() {
        Some(call) => Sha256::digest(&call.id).into(),
        None => place().0.chain_update(answer.text().trim()).finalize().into(),
    }
}

/// A failing cache fails no request: the model only loses its earlier reasoning.
pub struct Cache {
    connection: Arc<Mutex<Connection>>,
    lifetime: Duration,
    capacity: u32,
}

impl Cache {
    /// Without a path it is in memory.
    pub fn open(path: Option<&Path>, lifetime: Duration, capacity: u32) -> Result<Self, OpenError> {
        let open = || {
            let connection = match path {
                Some(path) => Connection::open(create_privately(path)?)?,
                None => Connection::open_in_memory()?,
            };
            connection.execute_batch(SCHEMA)?;
            Ok(connection)
        };
        let failed =
            |cause| OpenError { path: path.map(Path::to_owned).unwrap_or_default(), cause };
        Ok(Self { connection: Arc::new(Mutex::new(open().map_err(failed)?)), lifetime, capacity })
    }

    /// Gives the answers among `messages` their reasoning back, and says whether any was found.
    pub async fn recall(&self, messages: &mut [Message]) -> bool {
        let wanted = keys(messages, |answer| answer.signed().next().is_none());
        if wanted.is_empty() {
            return false;
        }
        let found = self.transact(move |transaction, now| {
            let sql = "UPDATE signed_reasoning_v1 SET used = ?2 WHERE key = ?1 RETURNING signed";
            let mut touch = transaction.prepare(sql)?;
            let mut found = Vec::new();
            for (index, key) in wanted {
                let json: Option<String> =
                    touch.query_row(params![key, now], |row| row.get(0)).optional()?;
                found
                    .extend(json.and_then(|json| Some((index, serde_json::from_str(&json).ok()?))));
            }
            Ok(found)
        });
        let found: Vec<(usize, Vec<Signed>)> = found.await;
        let count = found.len();
        for (index, signed) in found {
            if let Message::Assistant(answer) = &mut messages[index] {
                answer.blocks.splice(..0, signed.into_iter().map(Block::Signed));
            }
        }
        tracing::debug!(count, "recalled signed reasoning");
        count > 0
    }

    pub async fn remember(&self, place: Place, answer: &Assistant) {
        let signed: Vec<_> = answer.signed().collect();
        let json = serde_json::json!(signed).to_string();
        if signed.is_empty() || json.len() > ENTRY_LIMIT {
            return;
        }
        let (key, capacity) = (key(answer, || place), self.capacity);
        self.transact(move |transaction, now| {
            let insert = "INSERT OR REPLACE INTO signed_reasoning_v1 VALUES (?1, ?2, ?3)";
            transaction.execute(insert, params![key, json, now])?;
            let evict = "DELETE FROM signed_reasoning_v1 WHERE rowid IN
                (SELECT rowid FROM signed_reasoning_v1 ORDER BY used DESC LIMIT -1 OFFSET ?1)";
            transaction.execute(evict, [capacity]).map(drop)
        })
        .await;
    }

    pub async fn forget(&self, messages: &[Message]) {
        let keys = keys(messages, |_| true);
        self.transact(move |transaction, _| {
            let mut delete =
                transaction.prepare("DELETE FROM signed_reasoning_v1 WHERE key = ?1")?;
            keys.into_iter().try_for_each(|(_, key)| delete.execute([key]).map(drop))
        })
        .await;
    }

    pub async fn len(&self) -> u32 {
        let sql = "SELECT count(*) FROM signed_reasoning_v1";
        self.transact(|transaction, _| transaction.query_row(sql, [], |row| row.get(0))).await
    }

    /// Runs `work` off the async threads, with the time, after expired entries have gone.
    async fn transact<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction, f64) -> rusqlite::Result<T> + Send + 'static,
    ) -> T {
        let (connection, lifetime) = (Arc::clone(&self.connection), self.lifetime.as_secs_f64());
        let outcome = unblock(move || {
            let mut connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
            let transaction = connection.transaction()?;
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
            transaction
                .execute("DELETE FROM signed_reasoning_v1 WHERE used <= ?1", [now - lifetime])?;
            let value = work(&transaction, now)?;
            transaction.commit().map(|()| value)
        });
        let outcome = outcome.await;
        outcome.inspect_err(|error| tracing::warn!(%error, "the cache failed")).unwrap_or_default()
    }
}

fn keys(messages: &[Message], wanted: impl Fn(&Assistant) -> bool) -> Vec<(usize, Key)> {
    let keys = messages.iter().enumerate().filter_map(|(index, message)| match message {
        Message::Assistant(answer) if wanted(answer) => {
            Some((index, key(answer, || Place::after(&messages[..index]))))
        }
        _ => None,
    });
    keys.collect()
}

/// Gives the absolute path, which SQLite cannot take for a URI.
fn create_privately(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(&path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(text: &str) -> Assistant {
        Assistant::from_iter([Block::Text(text.into())])
    }

    async fn remember(cache: &Cache, text: &str) {
        let signed = Block::Signed(Signed::new("m", text.into()));
        cache
            .remember(Place::after(&[]), &Assistant::from_iter([signed, Block::Text(text.into())]))
            .await;
        // Entries are ordered by a clock, which may be coarse.
        tokio::time::sleep(Duration::from_millis(2)).await;
    }

    async fn has(cache: &Cache, text: &str) -> bool {
        cache.recall(&mut [Message::Assistant(answer(text))]).await
    }

    #[tokio::test]
    async fn the_entry_that_was_used_longest_ago_makes_room() {
        let cache = Cache::open(None, Duration::from_secs(3600), 2).unwrap();
        remember(&cache, "a").await;
        remember(&cache, "b").await;
        assert!(has(&cache, "a").await);
        remember(&cache, "c").await;
        assert_eq!(
            [has(&cache, "a").await, has(&cache, "b").await, has(&cache, "c").await],
            [true, false, true]
        );
    }

    #[tokio::test]
    async fn an_expired_entry_is_gone() {
        let cache = Cache::open(None, Duration::from_millis(1), 2).unwrap();
        remember(&cache, "a").await;
        assert_eq!((has(&cache, "a").await, cache.len().await), (false, 0));
    }
}
