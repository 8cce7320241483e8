//! Makes a history one that a provider takes: each call has an id of its own, and one result.
//!
//! What a message becomes depends only on the history up to the next answer. So each request of a
//! conversation still begins with the one before, as caches and signed reasoning need.

use std::collections::{HashMap, HashSet, VecDeque};

use super::prompt::{Assistant, Block, Message, Part};

/// OpenAI's limit on a call's id and on a tool's name. Anthropic's are higher.
pub const NAME_LIMIT: usize = 64;
const NO_RESULT: &str = "(This call has no result.)";
const STRAY_RESULT: &str = "The result of an earlier tool call:";

/// Whether both providers take `character` in an id or a name.
pub fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// The first `limit` characters of `text`, with `_` for each that is not plain.
pub fn plain(text: &str, limit: usize) -> String {
    text.chars().take(limit).map(|it| if is_plain(it) { it } else { '_' }).collect()
}

/// Afterwards the results of an answer's calls follow it directly, in the order of the calls.
pub fn pair_calls(messages: Vec<Message>) -> Vec<Message> {
    let (mut paired, mut ids) = (Vec::with_capacity(messages.len()), Ids::default());
    let mut round = Round::default();
    for message in messages {
        match message {
            Message::Assistant(answer) if is_blank(&answer) => {}
            // Some clients send each of the calls of one answer as a message of its own.
            Message::Assistant(answer) if round.awaits_first_result() => {
                round.add(answer, &mut ids);
            }
            Message::Assistant(answer) => {
                std::mem::take(&mut round).finish(&mut paired);
                round.add(answer, &mut ids);
            }
            Message::ToolResult { call_id, content } => round.take_result(&call_id, content),
            Message::User(_) => round.later.push(message),
        }
    }
    round.finish(&mut paired);
    paired
}

/// Reasoning alone is no answer.
fn is_blank(answer: &Assistant) -> bool {
    answer.calls().next().is_none() && answer.text().trim().is_empty()
}

/// An answer, and all that follows it up to the next one.
#[derive(Default)]
struct Round {
    answer: Assistant,
    /// The new id of each call, and its result once that is found.
    results: Vec<(String, Option<Vec<Part>>)>,
    /// For each id of the client's, the places in `results` that are still empty.
    open: HashMap<String, VecDeque<usize>>,
    has_result: bool,
    later: Vec<Message>,
}

impl Round {
    fn awaits_first_result(&self) -> bool {
        !self.results.is_empty() && !self.has_result && self.later.is_empty()
    }

    fn add(&mut self, answer: Assistant, ids: &mut Ids) {
        for mut block in answer.blocks {
            if let Block::Call(call) = &mut block {
                let id = ids.unused(&call.id);
                let clients = std::mem::replace(&mut call.id, id.clone());
                self.open.entry(clients).or_default().push_back(self.results.len());
                self.results.push((id, None));
            }
            self.answer.push(block);
        }
    }

    /// A result whose call is gone, as after a summary, is still worth reading.
    fn take_result(&mut self, id: &str, mut content: Vec<Part>) {
        if let Some(place) = self.open.get_mut(id).and_then(VecDeque::pop_front) {
            self.results[place].1 = Some(content);
            self.has_result = true;
        } else {
            content.insert(0, Part::Text(STRAY_RESULT.into()));
            self.later.push(Message::User(content));
        }
    }

    fn finish(self, messages: &mut Vec<Message>) {
        if !self.answer.blocks.is_empty() {
            messages.push(Message::Assistant(self.answer));
        }
        messages.extend(self.results.into_iter().map(|(call_id, content)| {
            let content = content.unwrap_or_else(|| vec![Part::Text(NO_RESULT.into())]);
            Message::ToolResult { call_id, content }
        }));
        messages.extend(self.later);
    }
}

#[derive(Default)]
struct Ids(HashSet<String>);

impl Ids {
    /// `wanted` itself, if it is well-formed and new.
    fn unused(&mut self, wanted: &str) -> String {
        /// Room for `_` and any number.
        const SUFFIX: usize = 21;
        let mut id = plain(wanted, NAME_LIMIT);
        let mut number = self.0.len();
        while id.is_empty() || !self.0.insert(id.clone()) {
            id = format!("{}_{number}", plain(wanted, NAME_LIMIT - SUFFIX));
            number += 1;
        }
        id
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::prompt::Call;
    use super::*;

    fn calls(ids: &[&str]) -> Message {
        let call = |id: &&str| Call { id: (*id).into(), name: "f".into(), arguments: "{}".into() };
        Message::Assistant(ids.iter().map(call).map(Block::Call).collect())
    }

    fn result(id: &str, text: &str) -> Message {
        Message::ToolResult { call_id: id.into(), content: vec![Part::Text(text.into())] }
    }

    #[test]
    fn each_call_gets_an_id_of_its_own_and_one_result() {
        let user = || Message::user("u");
        let stray = Message::User([STRAY_RESULT, "1"].map(|it| Part::Text(it.into())).into());
        let cases = [
            (
                vec![calls(&["a", "b"]), user(), result("b", "2")],
                vec![calls(&["a", "b"]), result("a", NO_RESULT), result("b", "2"), user()],
            ),
            (vec![result("a", "1"), user()], vec![stray, user()]),
            (
                vec![calls(&["a"]), result("a", "1"), calls(&["a"]), result("a", "2")],
                vec![calls(&["a"]), result("a", "1"), calls(&["a_1"]), result("a_1", "2")],
            ),
            (
                vec![calls(&[""]), calls(&["f.g:0"]), result("f.g:0", "2"), result("", "1")],
                vec![calls(&["_0", "f_g_0"]), result("_0", "1"), result("f_g_0", "2")],
            ),
            (vec![user(), Message::assistant(" "), user()], vec![user(), user()]),
        ];
        for (sent, expected) in cases {
            assert_eq!(pair_calls(sent), expected);
        }
    }

    fn message() -> impl Strategy<Value = Message> {
        let id = "|a|a_1|_0|b\\.|x{70}";
        prop_oneof![
            Just(Message::user("u")),
            " |text".prop_map(Message::assistant),
            prop::collection::vec(id, 1..4)
                .prop_map(|ids| calls(&ids.iter().map(String::as_str).collect::<Vec<_>>())),
            id.prop_map(|id| result(&id, "r")),
        ]
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_history_is_paired_and_loses_no_result(sent in prop::collection::vec(message(), 0..12)) {
            let results = |messages: &[Message]| {
                messages.iter().flat_map(Message::parts).filter(|part| **part == Part::Text("r".into())).count()
            };
            let paired = pair_calls(sent.clone());
            prop_assert_eq!(results(&paired), results(&sent));
            let (mut seen, mut open) = (HashSet::new(), VecDeque::new());
            for message in &paired {
                if let Message::ToolResult { call_id, .. } = message {
                    prop_assert_eq!(open.pop_front(), Some(call_id));
                    continue;
                }
                prop_assert!(open.is_empty());
                if let Message::Assistant(answer) = message {
                    open.extend(answer.calls().map(|call| &call.id));
                    for id in &open {
                        prop_assert!(seen.insert(*id) && !id.is_empty() && **id == plain(id, NAME_LIMIT));
                    }
                }
            }
            prop_assert!(open.is_empty());
        }

        #[test]
        fn a_later_request_begins_with_the_earlier_one(
            mut earlier in prop::collection::vec(message(), 0..8),
            later in prop::collection::vec(message(), 0..8),
        ) {
            earlier.push(Message::user("u"));
            let whole = [&earlier[..], &[Message::assistant("text")], &later].concat();
            prop_assert!(pair_calls(whole).starts_with(&pair_calls(earlier)));
        }
    }
}
