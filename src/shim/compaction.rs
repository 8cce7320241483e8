//! Shortens a conversation that outgrows the model, with no call to a model.
//!
//! The cut moves in large steps and depends only on the messages before it. So most requests keep
//! the prefix of the one before, and the provider's cache holds.

use clap::ValueEnum;
use serde::Deserialize;

use crate::coder::model::{Message, Part, Prompt, text_of};

const BYTES_PER_TOKEN: usize = 4;
/// About 1,500 tokens, which is what providers charge for a large image.
const IMAGE_BYTES: usize = 6000;
const MESSAGE_OVERHEAD: usize = 16;
const EXCERPT_CHARACTERS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Deserialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum Compaction {
    Off,
    Summarize,
    Window,
}

/// Replaces the first `forced` messages, and as many more as it takes to stay under `threshold` of
/// the `window`. Says whether it replaced any.
pub fn compact(
    prompt: &mut Prompt,
    mode: Compaction,
    forced: usize,
    window: u64,
    threshold: f64,
) -> bool {
    if mode == Compaction::Off && forced == 0 {
        return false;
    }
    #[expect(clippy::cast_possible_truncation, clippy::cast_precision_loss, clippy::cast_sign_loss)]
    let tokens = (window as f64 * threshold) as usize;
    let room = tokens.saturating_mul(BYTES_PER_TOKEN).saturating_sub(fixed_size(prompt));
    let note_room = room / 8;
    let cut = match mode {
        Compaction::Off => forced,
        Compaction::Summarize | Compaction::Window => {
            cut(&prompt.messages, forced, room - note_room)
        }
    };
    if cut > 0 {
        let resumes_a_turn = !matches!(prompt.messages.get(cut), Some(Message::User(_)));
        let note = note(&prompt.messages[..cut], mode, resumes_a_turn, note_room);
        prompt.messages.splice(..cut, [Message::user(note)]);
    }
    cut > 0
}

/// Follows the conversation as it grew, and halves it each time that it filled the room.
fn cut(messages: &[Message], mut cut: usize, room: usize) -> usize {
    let (mut kept, mut latest_start) = (0, cut);
    for (index, message) in messages.iter().enumerate().skip(cut) {
        kept += size(message);
        // A result stays with its call.
        let is_result = |message: &Message| matches!(message, Message::ToolResult { .. });
        if !is_result(message) {
            latest_start = index;
        }
        if kept > room {
            while cut < latest_start && (kept > room / 2 || is_result(&messages[cut])) {
                kept -= size(&messages[cut]);
                cut += 1;
            }
        }
    }
    cut
}

/// An estimate of the prompt's tokens, from its size.
pub fn estimate_tokens(prompt: &Prompt) -> usize {
    let bytes = fixed_size(prompt) + prompt.messages.iter().map(size).sum::<usize>();
    bytes.div_ceil(BYTES_PER_TOKEN)
}

/// The bytes of the system prompt and the tools.
fn fixed_size(prompt: &Prompt) -> usize {
    let tools =
        prompt.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
    prompt.system.len() + tools.sum::<usize>()
}

fn size(message: &Message) -> usize {
    let parts = message.parts().iter().map(|part| match part {
        Part::Text(text) => text.len(),
        Part::Image(_) => IMAGE_BYTES,
    });
    let own = match message {
        Message::Assistant(assistant) => {
            assistant.text().len()
                + assistant.calls().map(|call| call.arguments.len()).sum::<usize>()
        }
        _ => 0,
    };
    MESSAGE_OVERHEAD + own + parts.sum::<usize>()
}

fn note(dropped: &[Message], mode: Compaction, resumes_a_turn: bool, room: usize) -> String {
    let mut lines =
        vec![format!("[{} earlier messages were left out to save room.]", dropped.len())];
    if mode != Compaction::Window {
        let mut used = 0;
        let latest = dropped.iter().rev().map(excerpt).take_while(|excerpt| {
            used += excerpt.len();
            used <= room
        });
        let latest: Vec<_> = latest.collect();
        lines.push("The last of them began as follows.".into());
        lines.extend(latest.into_iter().rev());
    }
    let request = dropped.iter().rfind(|message| matches!(message, Message::User(_)));
    if let Some(request) = request.filter(|_| resumes_a_turn) {
        let request: String =
            text_of(request.parts()).chars().take(room.max(EXCERPT_CHARACTERS)).collect();
        lines.push(format!("The request that you are working on:\n{request}"));
    }
    lines.join("\n")
}

/// As a JSON string, so that a tool's output cannot pose as a line of the user's.
fn excerpt(message: &Message) -> String {
    let (speaker, text) = match message {
        Message::User(parts) => ("user", text_of(parts)),
        Message::ToolResult { content, .. } => ("tool", text_of(content)),
        Message::Assistant(assistant) => {
            let calls = assistant.calls().map(|call| format!(" {}({})", call.name, call.arguments));
            ("assistant", std::iter::once(assistant.text()).chain(calls).collect())
        }
    };
    let start: String = text.trim().chars().take(EXCERPT_CHARACTERS).collect();
    format!("{speaker}: {}", serde_json::Value::from(start))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn conversation() -> impl Strategy<Value = Vec<Message>> {
        let message =
            (0..3, 0..300_usize).prop_map(|(kind, length)| match (kind, "x".repeat(length)) {
                (0, text) => Message::user(text),
                (1, text) => Message::assistant(text),
                (_, text) => {
                    Message::ToolResult { call_id: "c".into(), content: vec![Part::Text(text)] }
                }
            });
        prop::collection::vec(message, 1..60)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_cut_fits_the_room_and_parts_no_result_from_its_call(messages in conversation()) {
            let at = cut(&messages, 0, 1000);
            let is_result = |message: &Message| matches!(message, Message::ToolResult { .. });
            prop_assert!(at == 0 || !is_result(&messages[at]));
            let fits = messages[at..].iter().map(size).sum::<usize>() <= 1000;
            prop_assert!(fits || messages[at + 1..].iter().all(is_result));
        }

        #[test]
        fn a_cut_stays_put_while_there_is_room(messages in conversation()) {
            let before = cut(&messages[..messages.len() - 1], 0, 1000);
            if messages[before..].iter().map(size).sum::<usize>() <= 1000 {
                prop_assert_eq!(cut(&messages, 0, 1000), before);
            }
        }
    }
}
