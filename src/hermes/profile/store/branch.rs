//! Copies the beginning of a session into a new one, from which Hermes goes on with every tool call
//! and result in place. The old session stays as it is.

use rusqlite::{Connection, Result, params};

use super::{SOURCE, Store, history_digest, is_interjection};

/// The columns that are copied, where a release has them. The rest are counters and identities,
/// which a new session starts afresh.
const SESSION_COLUMNS: &str = "model model_config system_prompt system_prompt_hash tool_names cwd \
    git_branch git_repo_root billing_provider billing_base_url billing_mode profile_name";
const MESSAGE_COLUMNS: &str = "role content api_content tool_call_id tool_calls tool_name \
    effect_disposition timestamp token_count finish_reason reasoning reasoning_content \
    reasoning_details codex_reasoning_items codex_message_items _compressed_summary display_kind \
    display_metadata";

/// The point of a session to go on from.
#[derive(Default)]
pub struct Point {
    /// The session's [`Mark::history`](super::Mark) at that point. `None` is its end.
    pub history: Option<String>,
    /// And its [`Mark::first_row`](super::Mark).
    pub first_row: i64,
    /// Prompts that may have followed. The turns of those that did are kept too.
    pub later_prompts: Vec<String>,
    /// Whether the session itself will do, if it holds nothing beyond the point.
    pub may_be_same: bool,
}

pub struct Branch {
    pub session: String,
    /// How many of the later prompts it holds.
    pub later_prompts: usize,
}

struct Row {
    id: i64,
    /// The text, if the message is the user's.
    prompt: Option<String>,
}

impl Store {
    /// A session that ends at `point`, less a last prompt that was never answered. `None` if the
    /// store does not have that point, or nothing comes before it.
    pub async fn branch(&self, session: &str, point: Point) -> Option<Branch> {
        let rows = self.read(session, read_rows).await?;
        let (kept, later_prompts) = cut(&rows, &point)?;
        let (last_row, session) = (rows[..kept].last()?.id, session.to_owned());
        if point.may_be_same && kept == rows.len() {
            return Some(Branch { session, later_prompts });
        }
        let copied = self.write(move |store| copy(store, &session, point.first_row, last_row));
        Some(Branch { session: copied.await?, later_prompts })
    }
}

fn read_rows(store: &Connection, session: &str) -> Result<Vec<Row>> {
    let sql = "SELECT id, iif(role = 'user', coalesce(content, ''), NULL) FROM messages
        WHERE session_id = ?1 ORDER BY id";
    let mut query = store.prepare(sql)?;
    query.query_map([session], |row| Ok(Row { id: row.get(0)?, prompt: row.get(1)? }))?.collect()
}

/// How many rows are kept, and how many of the later prompts are among them.
fn cut(rows: &[Row], point: &Point) -> Option<(usize, usize)> {
    let prompts: Vec<_> = rows
        .iter()
        .enumerate()
        .filter_map(|(at, row)| Some((at, row.prompt.as_deref()?)))
        .collect();
    let passed = match &point.history {
        Some(history) => {
            let lasts = std::iter::once("").chain(prompts.iter().map(|(_, text)| *text));
            (0..).zip(lasts).position(|(count, last)| history_digest(count, last) == *history)?
        }
        None => prompts.len(),
    };
    let following: Vec<_> =
        prompts[passed..].iter().filter(|(_, text)| !is_interjection(text)).collect();
    // Instructions or a retelling may stand before the user's text.
    let found = (following.iter().zip(&point.later_prompts))
        .take_while(|((_, stored), sent)| stored.trim_end().ends_with(sent.trim()))
        .count();
    let end = following.get(found).map_or(rows.len(), |(at, _)| *at);
    let kept = rows[..end].iter().rposition(|row| row.prompt.is_none())? + 1;
    Some((kept, following[..found].iter().filter(|(at, _)| *at < kept).count()))
}

/// Returns the id of the copy.
fn copy(store: &Connection, session: &str, first_row: i64, last_row: i64) -> Result<String> {
    let id = uuid::Uuid::new_v4().to_string();
    let columns = present(store, "sessions", SESSION_COLUMNS)?;
    let sql = format!(
        "INSERT INTO sessions (id, source, started_at, {columns})
         SELECT ?2, ?3, unixepoch('subsec'), {columns} FROM sessions WHERE id = ?1"
    );
    store.execute(&sql, [session, &id, SOURCE])?;

    // If compression has set the last row aside since, it has done so with all the others.
    let is_active = "SELECT active FROM messages WHERE id = ?1";
    let is_active = store.query_row(is_active, [last_row], |row| row.get(0)).unwrap_or(false);
    let wanted = if is_active { "active" } else { "true" };
    let columns = present(store, "messages", MESSAGE_COLUMNS)?;
    let sql = format!(
        "INSERT INTO messages (session_id, {columns}) SELECT ?2, {columns} FROM messages
         WHERE session_id = ?1 AND id BETWEEN ?3 AND ?4 AND {wanted} ORDER BY id"
    );
    store.execute(&sql, params![session, id, first_row, last_row])?;
    let count = "UPDATE sessions SET (message_count, tool_call_count) = (
        SELECT count(*), count(*) FILTER (WHERE role = 'tool') FROM messages WHERE session_id = ?1
    ) WHERE id = ?1";
    store.execute(count, [&id])?;
    Ok(id)
}

/// Those of the `wanted` columns that a table has, as a list for SQL.
fn present(store: &Connection, table: &str, wanted: &str) -> Result<String> {
    let mut columns = Vec::new();
    for column in wanted.split(' ') {
        columns.extend(store.column_exists(None, table, column)?.then_some(column));
    }
    Ok(columns.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A capital is a prompt, `!` an interjection, and a dot any other message.
    fn kept(session: &str, after: Option<&str>, later: &str) -> Option<(String, usize)> {
        let prompt = |sign| match sign {
            '.' => None,
            '!' => Some("[System: Go on.]".to_owned()),
            letter => Some(format!("Be brief.\n{letter}")),
        };
        let rows: Vec<_> =
            (1..).zip(session.chars()).map(|(id, sign)| Row { id, prompt: prompt(sign) }).collect();
        let history = after.map(|signs| {
            let last = signs.chars().last().and_then(prompt).unwrap_or_default();
            history_digest(signs.len().try_into().unwrap(), &last)
        });
        let later_prompts = later.chars().map(String::from).collect();
        let (rows, found) = cut(&rows, &Point { history, later_prompts, ..Point::default() })?;
        Some((session[..rows].into(), found))
    }

    #[test]
    fn a_session_is_cut_where_the_hosts_log_ends() {
        let cases = [
            ("an edit", "A...B.", Some("A"), "", Some(("A...", 0))),
            ("an edit among equal prompts", "A.A..A.", Some("AA"), "", Some(("A.A..", 0))),
            ("a stop before any answer", "A...B", Some("A"), "B", Some(("A...", 0))),
            ("a stop among tools", "A.B..!.", Some("A"), "B", Some(("A.B..!.", 1))),
            ("two stops", "A.B..C", Some("A"), "BC", Some(("A.B..", 1))),
            ("a stop, and an edit of what followed", "A.B..C.", Some("A"), "B", Some(("A.B..", 1))),
            ("a prompt that went to another runtime", "A.C.", Some("A"), "B", Some(("A.", 0))),
            ("a stop in the first turn", "A..", Some(""), "A", Some(("A..", 1))),
            ("a time-out", "A.B", None, "", Some(("A.", 0))),
            ("nothing but a cancelled prompt", "A", None, "", None),
            ("another conversation", "A.B.", Some("C"), "", None),
        ];
        for (name, session, after, later, expected) in cases {
            let expected = expected.map(|(rows, found): (&str, _)| (rows.into(), found));
            assert_eq!(kept(session, after, later), expected, "{name}");
        }
    }
}
