//! A conversation in Anthropic's content blocks.

use serde_json::{Map, Value, json};

use crate::coder::model::{Assistant, Image, Message, Part};

/// The provider refuses a message with nothing in it.
const EMPTY: &str = "(empty)";
/// The CLI answers only a user.
const CONTINUE: &str = "Continue.";

/// Neighbouring messages of one side make one turn.
#[derive(Debug, PartialEq)]
pub enum Turn {
    User(Vec<Value>),
    Assistant(Vec<Value>),
}

/// The turns to replay, and the content of the user's turn that follows them.
pub fn turns(messages: &[Message], model: &str) -> (Vec<Turn>, Vec<Value>) {
    let mut turns = Vec::new();
    for message in messages {
        match (turns.last_mut(), turn(message, model)) {
            (_, Turn::Assistant(blocks)) if blocks.is_empty() => {}
            (Some(Turn::User(blocks)), Turn::User(more))
            | (Some(Turn::Assistant(blocks)), Turn::Assistant(more)) => blocks.extend(more),
            (_, turn) => turns.push(turn),
        }
    }
    match turns.pop_if(|last| matches!(last, Turn::User(_))) {
        Some(Turn::User(question)) => (turns, question),
        _ => (turns, vec![text(CONTINUE)]),
    }
}

fn turn(message: &Message, model: &str) -> Turn {
    match message {
        Message::User(parts) => Turn::User(content(parts)),
        Message::ToolResult { call_id, content: parts } => Turn::User(vec![
            json!({ "type": "tool_result", "tool_use_id": id(call_id), "content": content(parts) }),
        ]),
        Message::Assistant(assistant) => Turn::Assistant(assistant_content(assistant, model)),
    }
}

fn assistant_content(assistant: &Assistant, model: &str) -> Vec<Value> {
    let words = Some(assistant.text()).filter(|words| !words.trim().is_empty());
    if words.is_none() && assistant.calls().next().is_none() {
        return Vec::new();
    }
    let thinking = assistant.signed().filter(|signed| signed.model == model);
    let calls = assistant.calls().map(|call| {
        let input: Map<_, _> = serde_json::from_str(&call.arguments).unwrap_or_default();
        json!({ "type": "tool_use", "id": id(&call.id), "name": call.name, "input": input })
    });
    thinking
        .map(|signed| signed.block.clone())
        .chain(words.map(|words| text(&words)))
        .chain(calls)
        .collect()
}

fn content(parts: &[Part]) -> Vec<Value> {
    let image = |source| Some(json!({ "type": "image", "source": source }));
    let blocks = parts.iter().filter_map(|part| match part {
        Part::Text(words) => (!words.trim().is_empty()).then(|| text(words)),
        Part::Image(Image::Remote(url)) => image(json!({ "type": "url", "url": url })),
        Part::Image(Image::Inline { media_type, base64 }) => {
            image(json!({ "type": "base64", "media_type": media_type, "data": base64 }))
        }
    });
    let blocks: Vec<_> = blocks.collect();
    if blocks.is_empty() { vec![text(EMPTY)] } else { blocks }
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// Other providers' ids may hold characters that this one refuses.
fn id(id: &str) -> String {
    id.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assistant(text: &str) -> Message {
        Message::assistant(text)
    }

    #[test]
    fn nothing_empty_is_replayed_and_a_user_speaks_last() {
        let messages = [Message::user(" "), assistant(""), Message::user("b"), assistant("c")];
        let earlier =
            vec![Turn::User(vec![text(EMPTY), text("b")]), Turn::Assistant(vec![text("c")])];
        assert_eq!(turns(&messages, "m"), (earlier, vec![text(CONTINUE)]));
    }
}
