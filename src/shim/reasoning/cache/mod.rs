//! Keeps the answers that hold signed reasoning or phases, for clients that return only their text
//! and calls.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, params};
use sha2::{Digest, Sha256};

use super::prefix::{Fingerprint, Prefix};
use crate::blocking::unblock;
use crate::coder::model::{Assistant, Block, Message, Prompt, Signed, text_of};

/// The version is in a table's name, so the file may hold other versions and others' tables. An
/// entry of version 1 moves to version 2 when it is first used, since only then is its key known.
const SCHEMA: &str = "
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS signed_reasoning_v1
        (key BLOB PRIMARY KEY, signed TEXT NOT NULL, used REAL NOT NULL);
    CREATE INDEX IF NOT EXISTS signed_reasoning_v1_used ON signed_reasoning_v1 (used);
    CREATE TABLE IF NOT EXISTS signed_reasoning_v2
        (key BLOB PRIMARY KEY, used REAL NOT NULL, blocks TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS signed_reasoning_v2_used ON signed_reasoning_v2 (used);";

/// A longer answer is not kept, so that the number of entries bounds their size.
const ENTRY_LIMIT: usize = 1 << 20;
/// Another shim holds the file for milliseconds. A longer lock is not waited for, and the cache is
/// then left alone for a while, since requests would wait for it one after the other.
const LOCK_WAIT: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("`--cache-path` names \"{}\", which cannot be used ({cause}); choose another file", path.display())]
pub struct OpenError {
    path: PathBuf,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

/// Where the next answer of a conversation is to be kept.
pub struct Slot(Prefix);

/// An answer in a history, which may be in the cache.
struct Entry {
    /// Its place among the messages.
    index: usize,
    /// The digest of the whole conversation, up to the end of this answer.
    key: Fingerprint,
    key_v1: Fingerprint,
    returned: Assistant,
}

/// A failing cache fails no request: the model only loses its earlier reasoning.
pub struct Cache {
    database: Arc<Mutex<Database>>,
    lifetime: Duration,
    capacity: u32,
}

struct Database {
    connection: Connection,
    /// When another program was last found to hold its lock.
    found_locked: Option<Instant>,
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
            connection.busy_timeout(LOCK_WAIT)?;
            Ok(Database { connection, found_locked: None })
        };
        let failed =
            |cause| OpenError { path: path.map(Path::to_owned).unwrap_or_default(), cause };
        Ok(Self { database: Arc::new(Mutex::new(open().map_err(failed)?)), lifetime, capacity })
    }

    /// Gives the answers in `prompt` their reasoning back, and says whether any was found.
    pub async fn recall(&self, prompt: &mut Prompt) -> (Slot, bool) {
        let (slot, entries) = entries(prompt, may_be_incomplete);
        if entries.is_empty() {
            return (slot, false);
        }
        let found = self.transact(move |transaction, now| {
            let found = entries.into_iter().map(|entry| entry.read(transaction, now).transpose());
            found.flatten().collect::<Result<Vec<_>, _>>()
        });
        let found = found.await;
        let count = found.len();
        for (index, blocks) in found {
            prompt.messages[index] = Message::Assistant(Assistant { blocks });
        }
        tracing::debug!(count, "recalled signed reasoning");
        (slot, count > 0)
    }

    pub async fn remember(&self, Slot(mut prefix): Slot, answer: &Assistant) {
        if answer.signed().next().is_none() && !answer.has_phases() {
            return;
        }
        let json = serde_json::json!(answer.blocks).to_string();
        if json.len() > ENTRY_LIMIT {
            return;
        }
        prefix.begin_answer();
        add_as_returned(&mut prefix, answer);
        let (key, capacity) = (prefix.fingerprint(), self.capacity);
        self.transact(move |transaction, now| {
            // Two conversations that are alike to the letter cannot be told apart when they come
            // back. So that neither gets the other's reasoning, neither gets any.
            let insert = "INSERT INTO signed_reasoning_v2 VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE
                SET used = ?2, blocks = iif(blocks = ?3, blocks, 'null')";
            transaction.execute(insert, params![key, now, json])?;
            let evict = "DELETE FROM signed_reasoning_v2 WHERE rowid IN
                (SELECT rowid FROM signed_reasoning_v2 ORDER BY used DESC LIMIT -1 OFFSET ?1)";
            transaction.execute(evict, [capacity]).map(drop)
        })
        .await;
    }

    pub async fn forget(&self, prompt: &Prompt) {
        let (_, entries) = entries(prompt, |_| true);
        self.transact(move |transaction, _| {
            let mut v1 = transaction.prepare("DELETE FROM signed_reasoning_v1 WHERE key = ?1")?;
            let mut v2 = transaction.prepare("DELETE FROM signed_reasoning_v2 WHERE key = ?1")?;
            for entry in entries {
                v1.execute([entry.key_v1])?;
                v2.execute([entry.key])?;
            }
            Ok(())
        })
        .await;
    }

    pub async fn len(&self) -> u32 {
        let sql =
            "SELECT (SELECT count(*) FROM signed_reasoning_v1) + count(*) FROM signed_reasoning_v2";
        self.transact(|transaction, _| transaction.query_row(sql, [], |row| row.get(0))).await
    }

    /// Runs `work` off the async threads, with the time, after expired entries have gone.
    async fn transact<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction, f64) -> rusqlite::Result<T> + Send + 'static,
    ) -> T {
        let (database, lifetime) = (Arc::clone(&self.database), self.lifetime);
        let outcome = unblock(move || {
            let mut database = database.lock();
            if database.found_locked.is_some_and(|then| then.elapsed() < PAUSE) {
                return Ok(T::default());
            }
            database.transact(lifetime, work).inspect_err(|error| {
                let is_locked = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
                database.found_locked = is_locked.then(Instant::now);
            })
        });
        let warn =
            |error: &_| tracing::warn!(%error, "the cache failed; requests go on without it");
        outcome.await.inspect_err(warn).unwrap_or_default()
    }
}

impl Database {
    fn transact<T>(
        &mut self,
        lifetime: Duration,
        work: impl FnOnce(&Transaction, f64) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let transaction = self.connection.transaction()?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        for table in ["signed_reasoning_v1", "signed_reasoning_v2"] {
            let expire = format!("DELETE FROM {table} WHERE used <= ?1");
            transaction.prepare_cached(&expire)?.execute([now - lifetime.as_secs_f64()])?;
        }
        let value = work(&transaction, now)?;
        transaction.commit().map(|()| value)
    }
}

impl Entry {
    /// The answer's place and its blocks as the model wrote them, if they are kept.
    fn read(
        self,
        transaction: &Transaction,
        now: f64,
    ) -> rusqlite::Result<Option<(usize, Vec<Block>)>> {
        let touch = "UPDATE signed_reasoning_v2 SET used = ?2 WHERE key = ?1 RETURNING blocks";
        let mut touch = transaction.prepare_cached(touch)?;
        let json: Option<String> =
            touch.query_row(params![self.key, now], |row| row.get(0)).optional()?;
        let index = self.index;
        let blocks = match json {
            Some(json) => serde_json::from_str(&json).ok(),
            None => self.migrate(transaction, now)?,
        };
        Ok(blocks.map(|blocks| (index, blocks)))
    }

    /// Version 1 kept only the signed blocks, which stood at the front of their answer.
    fn migrate(self, transaction: &Transaction, now: f64) -> rusqlite::Result<Option<Vec<Block>>> {
        let take = "DELETE FROM signed_reasoning_v1 WHERE key = ?1 RETURNING signed";
        let mut take = transaction.prepare_cached(take)?;
        let json: Option<String> = take.query_row([self.key_v1], |row| row.get(0)).optional()?;
        let Some(Ok(signed)) = json.as_deref().map(serde_json::from_str::<Vec<Signed>>) else {
            return Ok(None);
        };
        let blocks: Vec<_> =
            signed.into_iter().map(Block::Signed).chain(self.returned.blocks).collect();
        let insert = "INSERT INTO signed_reasoning_v2 VALUES (?1, ?2, ?3)";
        transaction
            .execute(insert, params![self.key, now, serde_json::json!(blocks).to_string()])?;
        Ok(Some(blocks))
    }
}

/// Whether a client may have left out a part of this answer. In Anthropic's format it can return
/// OpenAI's reasoning, but no phase.
fn may_be_incomplete(answer: &Assistant) -> bool {
    answer
        .signed()
        .next()
        .is_none_or(|signed| signed.block["type"] == "reasoning" && !answer.has_phases())
}

fn entries(prompt: &Prompt, is_wanted: fn(&Assistant) -> bool) -> (Slot, Vec<Entry>) {
    let (mut prefix, mut entries) = (Prefix::new(prompt), Vec::new());
    for (index, message) in prompt.messages.iter().enumerate() {
        prefix.begin_message(message);
        let Message::Assistant(answer) = message else { continue };
        add_as_returned(&mut prefix, answer);
        if is_wanted(answer) {
            let (key, key_v1) = (prefix.fingerprint(), key_v1(&prompt.messages[..index], answer));
            entries.push(Entry { index, key, key_v1, returned: answer.clone() });
        }
    }
    (Slot(prefix), entries)
}

/// A chat client returns an answer as one text and then the calls, whatever their order was.
fn add_as_returned(prefix: &mut Prefix, answer: &Assistant) {
    prefix.add_block(&Block::Text(answer.text()));
    for call in answer.blocks.iter().filter(|block| matches!(block, Block::Call(_))) {
        prefix.add_block(call);
    }
}

fn key_v1(before: &[Message], answer: &Assistant) -> Fingerprint {
    if let Some(call) = answer.calls().next() {
        return Sha256::digest(&call.id).into();
    }
    let question = text_of(before.last().map(Message::parts).unwrap_or_default());
    Sha256::digest(format!("{}\0{question}\0{}", before.len(), answer.text().trim())).into()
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
mod tests;
