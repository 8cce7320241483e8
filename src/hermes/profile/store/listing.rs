//! What a list of sessions shows of each: its title, and when it was last used.

use rusqlite::{Connection, OptionalExtension, Result};
use serde::Serialize;

use super::Store;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub title: Option<String>,
    /// In UTC, as `2026-01-31T12:00:00.000Z`.
    pub last_active: String,
    #[serde(skip)]
    pub source: String,
}

impl Store {
    /// One for each of `sessions`, which is `None` if the store has no message of it.
    pub async fn summaries(&self, sessions: Vec<String>) -> Option<Vec<Option<Summary>>> {
        let sql = "SELECT title, strftime('%Y-%m-%dT%H:%M:%fZ', last, 'unixepoch'), source
            FROM sessions, (SELECT max(timestamp) AS last FROM messages WHERE session_id = ?1)
            WHERE id = ?1 AND last NOT NULL";
        self.read("", move |store, _| {
            let mut query = store.prepare(sql)?;
            let summaries = sessions.iter().map(|session| {
                query.query_row([session], |row| {
                    Ok(Summary {
                        title: row.get(0)?,
                        last_active: row.get(1)?,
                        source: row.get(2)?,
                    })
                })
            });
            summaries.map(OptionalExtension::optional).collect()
        })
        .await
    }

    /// Titles are unique, so a number may follow `title`, in Hermes's own way: `FN-12 executor #2`.
    pub async fn free_title(&self, title: &str) -> String {
        self.read(title, free_title).await.unwrap_or_else(|| title.into())
    }

    /// Gives a session a [free title](Self::free_title), unless it has one.
    pub async fn name(&self, session: &str, title: &str) {
        let is_untitled = "SELECT title IS NULL FROM sessions WHERE id = ?1";
        let is_untitled =
            self.read(session, |store, id| store.query_row(is_untitled, [id], |row| row.get(0)));
        if is_untitled.await != Some(true) {
            return;
        }
        let sql = "UPDATE sessions SET title = ?2 WHERE id = ?1 AND title IS NULL";
        let (session, title) = (session.to_owned(), title.to_owned());
        self.write(move |store| store.execute(sql, [session, free_title(store, &title)?])).await;
    }
}

fn free_title(store: &Connection, title: &str) -> Result<String> {
    let sql = "
        WITH RECURSIVE tried(title, number) AS (
            SELECT ?1, 1 UNION ALL SELECT ?1 || ' #' || (number + 1), number + 1 FROM tried
            WHERE EXISTS (SELECT 1 FROM sessions WHERE sessions.title = tried.title)
        )
        SELECT title FROM tried ORDER BY number DESC";
    store.query_row(sql, [title], |row| row.get(0))
}
