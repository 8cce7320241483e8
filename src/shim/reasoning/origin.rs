//! Records where a signed block was written, and decides where it may be sent again.
//!
//! Anthropic takes a block back only behind the same system prompt, tools and messages. Blocks may
//! be left out at the front or the back, never in between, and one that was left out must stay out.
//! So each block also names the one that was sent before it, and the blocks that go are one chain.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::prefix::{Prefix, sorted};
use crate::coder::model::{Assistant, Block, Error, Kind, Message, Prompt, Signed};
use crate::digest;

/// How providers' complaints name signed reasoning.
const COMPLAINTS: [&str; 4] = ["thinking", "signature", "reasoning", "encrypted"];

/// Gives the blocks of a new answer their origin.
pub struct Stamper {
    /// Up to the start of the answer.
    prefix: Prefix,
    /// The id of the latest block that the model has seen or written, or nothing.
    previous: String,
}

impl Stamper {
    /// `before` is the part of the answer that came before `signed`.
    pub fn stamp(&mut self, signed: &mut Signed, before: &Assistant) {
        let mut prefix = self.prefix.clone();
        before.blocks.iter().for_each(|block| prefix.add_block(block));
        signed.origin = Some(format!("{}.{}", encode(&prefix), self.previous));
        self.previous = id(signed);
    }
}

/// A signed block in a history.
struct Candidate {
    id: String,
    /// `None` for a block of a release that recorded no origin.
    origin: Option<Origin>,
}

struct Origin {
    is_unchanged: bool,
    previous: String,
}

/// Removes the signed blocks that the provider would refuse, and prepares to stamp the answer.
pub fn retain_valid(prompt: &mut Prompt) -> Stamper {
    let (mut prefix, mut candidates) = (Prefix::new(prompt), Vec::new());
    for message in &prompt.messages {
        prefix.begin_message(message);
        let Message::Assistant(answer) = message else { continue };
        for block in &answer.blocks {
            if let Block::Signed(signed) = block {
                candidates.push(Candidate::new(signed, &prefix));
            }
            prefix.add_block(block);
        }
    }
    let kept = chain(&candidates);
    let latest = candidates.into_iter().zip(&kept).rfind(|(_, is_kept)| **is_kept);
    let previous = latest.map(|(candidate, _)| candidate.id).unwrap_or_default();
    let mut kept = kept.into_iter();
    retain(prompt, || kept.next() == Some(true));
    prefix.begin_answer();
    Stamper { prefix, previous }
}

/// Says whether there was any.
pub fn remove_all(prompt: &mut Prompt) -> bool {
    let mut found = false;
    retain(prompt, || {
        found = true;
        false
    });
    found
}

/// Whether the provider seems to object to the reasoning that it was sent. It may do so for causes
/// that the shim cannot see, such as another account or another release of the CLI.
pub fn is_refusal(error: &Error) -> bool {
    let complaint = error.message.to_lowercase();
    error.kind == Kind::Invalid && COMPLAINTS.iter().any(|word| complaint.contains(word))
}

impl Candidate {
    fn new(signed: &Signed, prefix: &Prefix) -> Self {
        let origin = signed.origin.as_deref().map(|origin| {
            let (stamped, previous) = origin.split_once('.').unwrap_or_default();
            Origin { is_unchanged: stamped == encode(prefix), previous: previous.into() }
        });
        Self { id: id(signed), origin }
    }
}

/// Which candidates to send: the latest that is valid, and those that it was written behind.
fn chain(candidates: &[Candidate]) -> Vec<bool> {
    let mut kept = vec![false; candidates.len()];
    // A block without an origin counts as valid until a newer one shows otherwise.
    let mut trusts_unstamped = candidates.iter().all(|candidate| candidate.origin.is_none());
    let mut wanted: Option<&str> = None;
    for (Candidate { id, origin }, is_kept) in candidates.iter().zip(&mut kept).rev() {
        let is_valid = origin.as_ref().map_or(trusts_unstamped, |origin| origin.is_unchanged);
        if is_valid && wanted.is_none_or(|wanted| wanted == id) {
            (*is_kept, trusts_unstamped) = (true, true);
            wanted = origin.as_ref().map(|origin| origin.previous.as_str());
        }
    }
    kept
}

/// Asks `keep` about each signed block in turn.
fn retain(prompt: &mut Prompt, mut keep: impl FnMut() -> bool) {
    for message in &mut prompt.messages {
        if let Message::Assistant(answer) = message {
            answer.blocks.retain(|block| !matches!(block, Block::Signed(_)) || keep());
        }
    }
}

fn id(signed: &Signed) -> String {
    digest::stable(&sorted(signed.block.clone()))
}

fn encode(prefix: &Prefix) -> String {
    URL_SAFE_NO_PAD.encode(prefix.fingerprint())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::coder::model::{Call, Tool};

    fn tool(name: &str) -> Tool {
        Tool { name: name.into(), description: String::new(), parameters: json!({}) }
    }

    /// The thoughts that the provider is sent.
    fn sent(prompt: &Prompt) -> String {
        let mut prompt = prompt.clone();
        retain_valid(&mut prompt);
        let signed = prompt.messages.iter().flat_map(|message| match message {
            Message::Assistant(answer) => answer.signed().collect(),
            _ => Vec::new(),
        });
        signed.map(|signed| signed.block.as_str().unwrap()).collect()
    }

    /// Adds an answer with this thought and a call, and the call's result.
    fn answer(prompt: &mut Prompt, thought: char) {
        let mut signed = Signed::new("m", json!(thought));
        retain_valid(&mut prompt.clone()).stamp(&mut signed, &Assistant::default());
        let arguments = r#"{"x":1,"y":2}"#.into();
        let call = Block::Call(Call { id: thought.into(), name: "one".into(), arguments });
        let blocks = vec![Block::Signed(signed), Block::Text("So.".into()), call];
        prompt.messages.push(Message::Assistant(Assistant { blocks }));
        prompt.messages.push(Message::ToolResult { call_id: thought.into(), content: Vec::new() });
    }

    fn three_answers() -> Prompt {
        let (messages, tools) = (vec![Message::user("Go")], vec![tool("one"), tool("two")]);
        let mut prompt = Prompt { messages, tools, ..Prompt::default() };
        "abc".chars().for_each(|thought| answer(&mut prompt, thought));
        prompt
    }

    fn blocks(prompt: &mut Prompt, index: usize) -> &mut Vec<Block> {
        let Message::Assistant(answer) = &mut prompt.messages[index] else { unreachable!() };
        &mut answer.blocks
    }

    #[test]
    fn a_block_goes_back_only_behind_what_it_was_written_behind() {
        type Change = fn(&mut Prompt);
        let cases: [(Change, &str); 10] = [
            (|_| {}, "abc"),
            (|prompt| prompt.tools.reverse(), "abc"),
            (|prompt| blocks(prompt, 1)[1] = Block::Text(" So.\n".into()), "abc"),
            (
                |prompt| {
                    let Block::Call(call) = &mut blocks(prompt, 1)[2] else { unreachable!() };
                    call.arguments = r#"{"y": 2, "x": 1}"#.into();
                },
                "abc",
            ),
            (|prompt| prompt.instruct("Be terse."), ""),
            (|prompt| prompt.tools.push(tool("three")), ""),
            (|prompt| prompt.messages[0] = Message::user("A summary."), ""),
            (|prompt| blocks(prompt, 3)[1] = Block::Text("Edited.".into()), "ab"),
            (|prompt| drop(blocks(prompt, 1).remove(0)), "bc"),
            (|prompt| drop(blocks(prompt, 3).remove(0)), "c"),
        ];
        for (index, (change, expected)) in cases.into_iter().enumerate() {
            let mut prompt = three_answers();
            change(&mut prompt);
            assert_eq!(sent(&prompt), expected, "case {index}");
            answer(&mut prompt, 'd');
            assert_eq!(sent(&prompt), format!("{expected}d"), "case {index}");
        }
    }

    #[test]
    fn blocks_that_the_provider_refused_stay_out() {
        let mut prompt = three_answers();
        let mut bare = prompt.clone();
        assert!(remove_all(&mut bare) && !remove_all(&mut bare));
        answer(&mut bare, 'd');
        prompt.messages.extend(bare.messages.split_off(7));
        assert_eq!(sent(&prompt), "d");
    }

    #[test]
    fn blocks_without_an_origin_go_back_until_a_newer_one_is_void() {
        let mut prompt = three_answers();
        for index in [1, 3, 5] {
            let Block::Signed(signed) = &mut blocks(&mut prompt, index)[0] else { unreachable!() };
            signed.origin = None;
        }
        answer(&mut prompt, 'd');
        assert_eq!(sent(&prompt), "abcd");
        prompt.instruct("Be terse.");
        assert_eq!(sent(&prompt), "");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_the_system_prompt_does_a_block_has_its_own_past_before_it(systems in "[12]{1,12}") {
            let mut prompt = Prompt { messages: vec![Message::user("Go")], ..Prompt::default() };
            let mut expected = [String::new(), String::new()];
            for (system, thought) in systems.chars().zip('a'..) {
                prompt.system = system.into();
                let expected = &mut expected[usize::from(system == '2')];
                prop_assert_eq!(&sent(&prompt), &*expected);
                answer(&mut prompt, thought);
                expected.push(thought);
            }
        }
    }
}
