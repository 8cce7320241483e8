//! A conversation as Anthropic's messages.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::coder::model::{Assistant, Block, Image, Message, Part};

/// The provider refuses a message with nothing in it.
const EMPTY: &str = "(empty)";
/// The provider answers only a user.
const CONTINUE: &str = "Continue.";
/// How each format begins in base64. The provider refuses an image that is labelled as another.
const IMAGE_STARTS: [(&str, &str); 4] = [
    ("iVBOR", "image/png"),
    ("/9j/", "image/jpeg"),
    ("R0lGO", "image/gif"),
    ("UklGR", "image/webp"),
];

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
pub enum Turn {
    User(Vec<Value>),
    Assistant(Vec<Value>),
}

/// The turns that have been answered, and the content of the user's turn that follows them.
///
/// The words that make the model go on after its own answer stay between the two answers later,
/// because the second one's thinking is bound to them.
pub fn turns(messages: &[Message], model: &str) -> (Vec<Turn>, Vec<Value>) {
    let (mut turns, mut question) = (Vec::new(), Vec::new());
    for message in messages {
        match message {
            Message::User(parts) => question.extend(content(parts)),
            Message::ToolResult { call_id, content: parts } => question.push(
                json!({ "type": "tool_result", "tool_use_id": call_id, "content": content(parts) }),
            ),
            Message::Assistant(answer) => {
                if !(turns.is_empty() && question.is_empty()) {
                    turns.push(Turn::User(or_continue(std::mem::take(&mut question))));
                }
                turns.push(Turn::Assistant(answer_content(answer, model)));
            }
        }
    }
    (turns, or_continue(question))
}

/// The first words of the conversation.
pub fn opening(messages: &[Message]) -> &str {
    let first = messages.first().map(Message::parts).unwrap_or_default();
    let words = first.iter().find_map(|part| match part {
        Part::Text(words) if !words.trim().is_empty() => Some(words.as_str()),
        _ => None,
    });
    words.unwrap_or(CONTINUE)
}

pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn image(image: &Image) -> Value {
    let source = match image {
        Image::Remote(url) => json!({ "type": "url", "url": url }),
        Image::Inline { media_type, base64 } => {
            let found = IMAGE_STARTS.iter().find(|(start, _)| base64.starts_with(start));
            let media_type = found.map_or(media_type.as_str(), |(_, found)| found);
            json!({ "type": "base64", "media_type": media_type, "data": base64 })
        }
    };
    json!({ "type": "image", "source": source })
}

fn or_continue(question: Vec<Value>) -> Vec<Value> {
    if question.is_empty() { vec![text(CONTINUE)] } else { question }
}

/// Thinking goes back only to the model that wrote it, and cannot end a message.
fn answer_content(answer: &Assistant, model: &str) -> Vec<Value> {
    let (mut content, mut end) = (Vec::new(), 0);
    for block in &answer.blocks {
        match block {
            Block::Signed(signed) if signed.model == model => content.push(signed.block.clone()),
            Block::Text(words) if !words.trim().is_empty() => {
                content.push(text(words));
                end = content.len();
            }
            Block::Call(call) => {
                let input: Map<_, _> = serde_json::from_str(&call.arguments).unwrap_or_default();
                content.push(
                    json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input }),
                );
                end = content.len();
            }
            Block::Signed(_) | Block::Phase(_) | Block::Text(_) => {}
        }
    }
    content.truncate(end);
    content
}

fn content(parts: &[Part]) -> Vec<Value> {
    let blocks = parts.iter().filter_map(|part| match part {
        Part::Text(words) => (!words.trim().is_empty()).then(|| text(words)),
        Part::Image(picture) => Some(image(picture)),
    });
    let blocks: Vec<_> = blocks.collect();
    if blocks.is_empty() { vec![text(EMPTY)] } else { blocks }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coder::model::Signed;

    #[test]
    fn nothing_is_empty_and_a_user_speaks_after_each_answer() {
        let messages = [
            Message::user(" "),
            Message::user("a"),
            Message::assistant("b"),
            Message::assistant("c"),
        ];
        let earlier = vec![
            Turn::User(vec![text(EMPTY), text("a")]),
            Turn::Assistant(vec![text("b")]),
            Turn::User(vec![text(CONTINUE)]),
            Turn::Assistant(vec![text("c")]),
        ];
        assert_eq!(turns(&messages, "m"), (earlier, vec![text(CONTINUE)]));
    }

    #[test]
    fn thinking_keeps_its_place_unless_it_is_last_or_another_models() {
        let thought = |model: &str, number: u8| Block::Signed(Signed::new(model, number.into()));
        let said = |words: &str| Block::Text(words.into());
        let blocks = vec![
            thought("m", 1),
            said("a"),
            thought("x", 2),
            thought("m", 3),
            said("b"),
            thought("m", 4),
            said(" "),
        ];
        let expected = [json!(1), text("a"), json!(3), text("b")];
        assert_eq!(answer_content(&Assistant { blocks }, "m"), expected);
    }
}
