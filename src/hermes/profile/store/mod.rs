//! Hermes's session store. We give sessions titles and rewind them, and delete nothing.
//!
//! It is a second witness, never a requirement: whatever cannot be read or added is `None`.

mod branch;
mod listing;
mod outline;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Result, TransactionBehavior};
use serde::Deserialize;

use crate::blocking::unblock;
use crate::hermes::{Home, ToolCall, ToolResult, Usage};
pub(crate) use listing::Summary;
pub(crate) use outline::{Cut, Outline, Point};

/// The source of every session that the runtime begins. Hermes lists these, ACP loads no others,
/// and `hermes --continue` passes them over.
pub const SOURCE: &str = "acp";
/// The source of a turn without a session, which Hermes leaves out of its lists.
pub const UNLISTED_SOURCE: &str = "tool";

/// A locked store is not worth holding a reply back for.
const LOCK_WAIT: Duration = Duration::from_millis(250);
/// Hermes's own writes take milliseconds, and a session that is not rewound must be retold.
const WRITE_LOCK_WAIT: Duration = Duration::from_secs(3);
/// How Hermes begins the message that asks for a summary at the turn limit.
const LIMIT_REQUEST: &str = "You've reached the maximum number of tool-calling iterations";
/// How the messages begin that Hermes itself sends in the user's name, in the middle of a turn.
const INTERJECTIONS: [&str; 3] = [LIMIT_REQUEST, "[System:", "You just executed tool calls"];

/// How the rows begin with which newer releases close a failed turn, in the model's name.
const FAILED_TURN: [&str; 2] = [
    "Your request was not processed. Send it again",
    "This turn did not complete. Some actions may",
];

#[derive(Clone)]
pub struct Store(PathBuf);

/// Where a session's rows and its counts of tokens stood before a turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    last_row: i64,
    usage: Usage,
}

impl Mark {
    /// Whether the store has no message of the session.
    pub fn is_empty(&self) -> bool {
        self.last_row == 0
    }
}

/// What the store holds of the latest turn.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Record {
    /// In several pieces if the model was cut off and went on. Secrets in it may be masked.
    pub reply: Vec<String>,
    pub tools: Vec<(ToolCall, ToolResult)>,
    pub limit_reached: bool,
    /// Whether any message of the turn was stored.
    pub is_stored: bool,
    /// Whether the last of them is one with which the model ended of its own accord.
    pub is_finished: bool,
    /// Whether Hermes has closed the turn as failed.
    pub has_failed: bool,
    pub usage: Usage,
}

struct Row {
    role: String,
    content: String,
    calls: Vec<StoredCall>,
    call_id: Option<String>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct StoredCall {
    id: String,
    function: StoredFunction,
}

#[derive(Deserialize)]
struct StoredFunction {
    name: String,
    arguments: String,
}

impl Store {
    pub fn of(home: &Home) -> Self {
        Self::in_folder(&home.folder)
    }

    pub fn in_folder(home: &Path) -> Self {
        Self(home.join("state.db"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub async fn mark(&self, session: &str) -> Option<Mark> {
        self.read(session, read_mark).await
    }

    /// What a checkpoint of version 1 kept of a session: a digest of the user's messages.
    pub async fn prompts_digest(&self, session: &str) -> Option<String> {
        let sql = "SELECT (count(*) OVER ()) || ' ' || coalesce(content, '') FROM messages
            WHERE session_id = ?1 AND role = 'user' ORDER BY id DESC";
        let read =
            |store: &Connection, session: &str| store.query_row(sql, [session], |row| row.get(0));
        self.read(session, read).await.map(|text: String| crate::digest::stable(&text))
    }

    pub async fn system_prompt(&self, session: &str) -> Option<String> {
        let in_row = "SELECT system_prompt FROM sessions WHERE id = ?1";
        // Newer releases keep each distinct prompt once.
        let shared = "SELECT prompt FROM system_prompts
            WHERE hash = (SELECT system_prompt_hash FROM sessions WHERE id = ?1)";
        self.read(session, move |store, session| {
            let query = |sql| store.query_row(sql, [session], |row| row.get(0));
            query(shared).or_else(|_| query(in_row))
        })
        .await
    }

    /// The session that holds the conversation now. Compression may have moved it to a child.
    pub(crate) async fn continuation(&self, session: &str) -> Option<String> {
        let sql = "
            WITH RECURSIVE line(id, end_reason, depth) AS (
                SELECT id, end_reason, 0 FROM sessions WHERE id = ?1
                UNION SELECT child.id, child.end_reason, depth + 1
                FROM sessions child JOIN line ON child.parent_session_id = line.id
                WHERE line.end_reason = 'compression' AND depth < 1000
                    AND child.started_at >= (SELECT ended_at FROM sessions WHERE id = line.id)
            )
            SELECT id FROM line ORDER BY depth DESC";
        self.read(session, |store, session| store.query_row(sql, [session], |row| row.get(0))).await
    }

    pub(crate) async fn turn_since(&self, session: &str, before: &Mark) -> Option<Record> {
        let before = before.clone();
        self.read(session, move |store, session| {
            let usage = read_totals(store, session)?;
            Ok(Record {
                usage: usage - before.usage,
                ..summarise(read_turn(store, session, before.last_row)?)
            })
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        session: &str,
        query: impl FnOnce(&Connection, &str) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        let (path, session) = (self.0.clone(), session.to_owned());
        let outcome = unblock(move || {
            let store = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            store.busy_timeout(LOCK_WAIT)?;
            query(&store, &session)
        });
        outcome.await.inspect_err(|error| tracing::debug!(%error, "the store was not read")).ok()
    }

    /// Makes all of `change` or none of it.
    async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        let path = self.0.clone();
        let outcome = unblock(move || {
            let mut store = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            store.busy_timeout(WRITE_LOCK_WAIT)?;
            let transaction = store.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = change(&transaction)?;
            transaction.commit().map(|()| value)
        });
        outcome.await.inspect_err(|error| tracing::warn!(%error, "the store was not added to")).ok()
    }
}

/// Whether a message in the user's name is one of Hermes's own.
fn is_interjection(content: &str) -> bool {
    INTERJECTIONS.iter().any(|start| content.starts_with(start))
}

fn read_mark(store: &Connection, session: &str) -> Result<Mark> {
    let usage = read_totals(store, session)?;
    let sql = "SELECT coalesce(max(id), 0) FROM messages WHERE session_id = ?1";
    Ok(Mark { last_row: store.query_row(sql, [session], |row| row.get(0))?, usage })
}

/// Compression may move a conversation to a child session, whose counters start from zero.
fn read_totals(store: &Connection, session: &str) -> Result<Usage> {
    let sql = "
        WITH RECURSIVE lineage(id) AS (
            SELECT ?1 UNION SELECT parent_session_id FROM sessions JOIN lineage USING (id)
        )
        SELECT coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0),
            coalesce(sum(cache_read_tokens), 0), coalesce(sum(cache_write_tokens), 0)
        FROM sessions JOIN lineage USING (id)";
    store.query_row(sql, [session], |row| {
        let count = |column| row.get(column).map(i64::unsigned_abs);
        let (input, output) = (count(0)?, count(1)?);
        Ok(Usage { input, output, cache_read: count(2)?, cache_write: count(3)? })
    })
}

/// The rows from the user's last message on. Compression copies older ones to new ids, so the id
/// alone does not tell where the turn begins.
fn read_turn(store: &Connection, session: &str, after: i64) -> Result<Vec<Row>> {
    let mut query = store.prepare(
        "SELECT role, coalesce(content, ''), tool_calls, tool_call_id, finish_reason
         FROM messages WHERE session_id = ?1 AND id > ?2 ORDER BY id DESC",
    )?;
    let mut newest_first = query.query((session, after))?;
    let mut turn = Vec::new();
    while let Some(row) = newest_first.next()? {
        let calls: Option<String> = row.get(2)?;
        let row = Row {
            role: row.get(0)?,
            content: row.get(1)?,
            calls: calls.and_then(|calls| serde_json::from_str(&calls).ok()).unwrap_or_default(),
            call_id: row.get(3)?,
            finish_reason: row.get(4)?,
        };
        let is_prompt = row.role == "user" && !is_interjection(&row.content);
        turn.push(row);
        if is_prompt {
            break;
        }
    }
    turn.reverse();
    Ok(turn)
}

fn summarise(rows: Vec<Row>) -> Record {
    let is_finished = rows.last().is_some_and(|row| row.finish_reason.as_deref() == Some("stop"));
    let mut record = Record { is_stored: !rows.is_empty(), is_finished, ..Record::default() };
    let mut open = Vec::new();
    let mut goes_on = false;
    for row in rows {
        if !goes_on || !row.calls.is_empty() {
            record.reply.clear();
        }
        match row.role.as_str() {
            "user" => record.limit_reached |= row.content.starts_with(LIMIT_REQUEST),
            "assistant"
                if row.finish_reason.is_none()
                    && FAILED_TURN.iter().any(|start| row.content.starts_with(start)) =>
            {
                record.has_failed = true;
            }
            "assistant" if row.calls.is_empty() => {
                goes_on = row.finish_reason.as_deref() == Some("length");
                record.reply.push(row.content);
            }
            "assistant" => open.extend(row.calls),
            _ => {
                let answered = |call: &mut StoredCall| Some(&call.id) == row.call_id.as_ref();
                if let Some(call) = open.extract_if(.., answered).next() {
                    let StoredFunction { name, arguments } = call.function;
                    let args = serde_json::from_str(&arguments).unwrap_or_default();
                    let result = ToolResult::of_hermes(name.clone(), row.content);
                    record.tools.push((ToolCall { name, args }, result));
                }
            }
        }
    }
    record.reply.retain(|piece| !matches!(piece.trim(), "" | "(empty)"));
    record
}
