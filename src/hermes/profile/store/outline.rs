//! The shape of a stored session, and the points that it has passed through.
//!
//! Hermes deletes no message. Compression and its own `/undo` only make rows inactive, and the model
//! is sent the active ones. So any earlier state of a session is a set of its rows.

use std::ops::Range;

use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::{FAILED_TURN, Store, is_interjection};

/// The messages of a session that the model was sent at one moment. It is stored in checkpoints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// Positions among the session's rows. Unlike ids, they survive 0.13's rewriting of the rows.
    spans: Vec<Range<usize>>,
    /// A digest of those rows, which shows that the positions still mean the same.
    digest: String,
}

/// Every row of a session, in order, without the long texts.
#[derive(Debug, Default)]
pub struct Outline(Vec<Row>);

#[derive(Debug)]
struct Row {
    id: i64,
    is_active: bool,
    kind: Kind,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Prompt(String),
    /// A call of a tool, or its result.
    Tool,
    Reply,
    /// A message that Hermes itself has put into a turn.
    Note,
}

/// How a session is brought back to a [`Point`].
#[derive(Clone, Debug)]
pub struct Cut {
    /// The ids of the rows to keep, in order.
    pub kept: Vec<i64>,
    /// The rows beyond them may be another program's work, which must stay in the session.
    pub is_shared: bool,
    /// The kept rows are just the first active ones. They are not once compression has set some of
    /// them aside.
    pub is_start: bool,
    /// The row that follows such a start, unless the cut drops nothing.
    pub first_dropped: Option<i64>,
}

impl Store {
    pub async fn outline(&self, session: &str) -> Option<Outline> {
        self.read(session, read_outline).await
    }
}

impl Point {
    fn positions(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().cloned().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Whether it has the messages of `other`, which may lie elsewhere or in another session.
    pub fn is_like(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Outline {
    /// Where the session stands.
    pub fn now(&self) -> Point {
        self.point_of(self.active())
    }

    /// The same without a last prompt that got no answer, which Hermes would join to the next one.
    pub fn without_unanswered(&self) -> Point {
        let mut active: Vec<_> = self.active().collect();
        while active.pop_if(|at| matches!(self.0[*at].kind, Kind::Prompt(_))).is_some() {}
        self.point_of(active)
    }

    /// Whether a turn that began at `before` has left rows, and as its last a reply if `is_answered`.
    pub fn has_turn_since(&self, before: &Point, is_answered: bool) -> bool {
        let last = self.active().last().filter(|last| Some(*last) > before.positions().last());
        last.is_some_and(|last| !is_answered || self.0[last].kind == Kind::Reply)
    }

    /// `point` and the turn that follows it, if that turn began with `prompt` and reached a tool.
    pub fn with_turn(&self, point: &Point, prompt: &str) -> Option<Point> {
        let mut active = self.active();
        point.positions().all(|at| active.next() == Some(at)).then_some(())?;
        let first = active.next()?;
        let is_prompt = |at: &usize| matches!(self.0[*at].kind, Kind::Prompt(_));
        let rest: Vec<_> = active.take_while(|at| !is_prompt(at)).collect();
        // Instructions or a retelling may stand before the user's text, and a gateway's has U+2060.
        let plain = |text: &str| text.replace('\u{2060}', "");
        let is_same = matches!(&self.0[first].kind,
            Kind::Prompt(stored) if plain(stored).trim_end().ends_with(plain(prompt).trim()));
        let has_tool = rest.iter().any(|at| self.0[*at].kind == Kind::Tool);
        (is_same && has_tool).then(|| self.point_of(point.positions().chain([first]).chain(rest)))
    }

    /// The way back to `point`, or `None` if the session never stood there.
    pub fn cut(&self, point: &Point, is_shared: bool) -> Option<Cut> {
        let kept = point.positions().map(|at| Some(self.0.get(at)?.id)).collect::<Option<_>>()?;
        let mut active = self.active();
        let is_start = point.positions().all(|at| active.next() == Some(at));
        let first_dropped = active.next().filter(|_| is_start).map(|at| self.0[at].id);
        (self.point_of(point.positions()) == *point).then_some(Cut {
            kept,
            is_shared,
            is_start,
            first_dropped,
        })
    }

    fn active(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|at| self.0[*at].is_active)
    }

    fn point_of(&self, positions: impl IntoIterator<Item = usize>) -> Point {
        let (mut spans, mut signs) = (Vec::<Range<usize>>::new(), String::new());
        for at in positions {
            match spans.last_mut().filter(|span| span.end == at) {
                Some(span) => span.end += 1,
                None => spans.push(at..at + 1),
            }
            signs += if let Kind::Prompt(text) = &self.0[at].kind { text } else { "\0" };
        }
        let digest = if spans.is_empty() { String::new() } else { crate::digest::stable(&signs) };
        Point { spans, digest }
    }
}

fn read_outline(store: &Connection, session: &str) -> Result<Outline> {
    // In 0.13 every row is active.
    let active = if store.column_exists(None, "messages", "active")? { "active" } else { "true" };
    let mut query = store.prepare(&format!(
        "SELECT id, {active}, role = 'user', role = 'tool' OR tool_calls IS NOT NULL,
            coalesce(CASE role WHEN 'user' THEN content WHEN 'assistant' THEN substr(content, 1, 80) END, '')
         FROM messages WHERE session_id = ?1 ORDER BY id"
    ))?;
    let rows = query.query_map([session], |row| {
        let text: String = row.get(4)?;
        let kind = match (row.get(2)?, row.get(3)?) {
            (true, _) if is_interjection(&text) => Kind::Note,
            (true, _) => Kind::Prompt(text),
            (_, true) => Kind::Tool,
            _ if FAILED_TURN.iter().any(|start| text.starts_with(start)) => Kind::Note,
            _ => Kind::Reply,
        };
        Ok(Row { id: row.get(0)?, is_active: row.get(1)?, kind })
    })?;
    rows.collect::<Result<_>>().map(Outline)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a prompt, `#` a tool, `.` a reply, `!` a note, and `_` an inactive row.
    fn outline(signs: &str) -> Outline {
        let rows = (1..).zip(signs.chars()).map(|(id, sign)| {
            let kind = match sign {
                '#' => Kind::Tool,
                '.' | '_' => Kind::Reply,
                '!' => Kind::Note,
                letter => Kind::Prompt(format!("Be brief.\n{letter}")),
            };
            Row { id, is_active: sign != '_', kind }
        });
        Outline(rows.collect())
    }

    #[test]
    fn a_point_is_found_again_whatever_has_become_of_its_rows() {
        let point = outline("A.__B.").now();
        let mut later = outline("A.__B.C#.D.");
        later.0[..9].iter_mut().for_each(|row| row.is_active = false);
        assert_eq!(later.cut(&point, false).unwrap().kept, [1, 2, 5, 6]);
        assert!(outline("A.__C.").cut(&point, false).is_none());
        assert!(outline("A.").cut(&point, false).is_none());
    }

    #[test]
    fn a_cut_names_its_first_dropped_row_unless_it_reaches_behind_a_compression() {
        let point = outline("A.").now();
        let mut later = outline("A.__B.");
        assert_eq!(later.cut(&point, false).unwrap().first_dropped, Some(5));
        later.0[1].is_active = false;
        assert_eq!(later.cut(&point, false).unwrap().first_dropped, None);
    }

    #[test]
    fn a_stopped_turn_is_kept_if_it_reached_a_tool() {
        let cases = [
            ("A.B##!", Some("A.B##!")),
            ("A.__B#C.", Some("A.__B#")),
            ("A.B", None),
            ("A.B.", None),
            ("A.C#", None),
            ("____.B#", None),
        ];
        for (signs, kept) in cases {
            let found = outline(signs).with_turn(&outline("A.").now(), "B");
            assert_eq!(found, kept.map(|signs| outline(signs).now()), "{signs}");
        }
    }

    #[test]
    fn a_turn_that_was_stored_only_in_part_is_found_out() {
        let before = outline("A.").now();
        let stored = ["A.", "A.B", "A.B#", "A.B!", "A.B#.", "___.B."]
            .map(|signs| outline(signs).has_turn_since(&before, true));
        assert_eq!(stored, [false, false, false, false, true, true]);
    }
}
