//! Brings a session back to an earlier point, with every tool call and result in place.

use rusqlite::{Connection, Result};

use super::{Cut, SOURCE, Store};

/// The columns that are copied, where a release has them. The rest are counters and identities,
/// which a new session starts afresh.
const SESSION_COLUMNS: &str = "model model_config system_prompt system_prompt_hash tool_names cwd \
    git_branch git_repo_root billing_provider billing_base_url billing_mode profile_name";
const MESSAGE_COLUMNS: &str = "role content api_content tool_call_id tool_calls tool_name \
    effect_disposition timestamp token_count finish_reason reasoning reasoning_content \
    reasoning_details codex_reasoning_items codex_message_items _compressed_summary display_kind \
    display_metadata";

/// Whether a message is among the ids of the JSON array `?2`.
const IS_KEPT: &str = "id IN (SELECT value FROM json_each(?2))";

impl Store {
    /// Returns the id of a session that holds just the rows of `cut`. Where it can, that is the same
    /// session, rewound as by Hermes's `/undo`. A copy would show twice in Hermes's search and counts.
    pub async fn end_at(&self, session: &str, cut: &Cut) -> Option<String> {
        let (session, is_shared) = (session.to_owned(), cut.is_shared);
        let kept = serde_json::to_string(&cut.kept).ok()?;
        self.write(move |store| {
            let id = if is_shared || !can_rewind(store, &session)? {
                copy(store, &session, &kept)?
            } else {
                rewind(store, &session, &kept).map(|()| session)?
            };
            let count = format!(
                "UPDATE sessions SET (message_count, tool_call_count) = (
                    SELECT count(*), count(*) FILTER (WHERE role = 'tool') FROM messages
                    WHERE {IS_KEPT}
                ) WHERE id = ?1"
            );
            store.execute(&count, [&id, &kept]).map(|_| id)
        })
        .await
    }
}

/// 0.13 has no inactive rows, and a session that compression has left is loaded as its child.
fn can_rewind(store: &Connection, session: &str) -> Result<bool> {
    let sql = "SELECT end_reason IS NOT 'compression' FROM sessions WHERE id = ?1";
    Ok(store.column_exists(None, "messages", "compacted")?
        && store.query_row(sql, [session], |row| row.get(0))?)
}

/// No row is deleted. Hermes's search still finds a row that is `compacted`, so only those that
/// compression had set aside by then stay so.
fn rewind(store: &Connection, session: &str, kept: &str) -> Result<()> {
    let sql = format!(
        "UPDATE messages SET active = {IS_KEPT}, compacted = false
         WHERE session_id = ?1 AND (active IS NOT ({IS_KEPT})
            OR compacted AND id > (SELECT coalesce(max(value), 0) FROM json_each(?2)))"
    );
    store.execute(&sql, [session, kept]).map(drop)
}

/// Returns the id of the copy.
fn copy(store: &Connection, session: &str, kept: &str) -> Result<String> {
    let id = uuid::Uuid::new_v4().to_string();
    let columns = present(store, "sessions", SESSION_COLUMNS)?;
    let sql = format!(
        "INSERT INTO sessions (id, source, started_at, {columns})
         SELECT ?2, ?3, unixepoch('subsec'), {columns} FROM sessions WHERE id = ?1"
    );
    store.execute(&sql, [session, &id, SOURCE])?;
    let columns = present(store, "messages", MESSAGE_COLUMNS)?;
    let sql = format!(
        "INSERT INTO messages (session_id, {columns})
         SELECT ?1, {columns} FROM messages WHERE {IS_KEPT} ORDER BY id"
    );
    store.execute(&sql, [&id, kept]).map(|_| id)
}

/// Those of the `wanted` columns that a table has, as a list for SQL.
fn present(store: &Connection, table: &str, wanted: &str) -> Result<String> {
    let mut columns = Vec::new();
    for column in wanted.split(' ') {
        columns.extend(store.column_exists(None, table, column)?.then_some(column));
    }
    Ok(columns.join(", "))
}
