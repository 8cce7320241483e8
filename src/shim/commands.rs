//! `/clear`, `/compact`, `/model` and `/stats`, which the shim answers itself.
//!
//! A client sends its whole conversation each time, earlier commands included. So their effects are
//! read from it anew: they hold for that conversation alone, and across restarts.

use super::model_name::is_model_name;
use crate::coder::model::{Message, Part};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Clear,
    Compact,
    Model(Option<String>),
    Stats,
}

/// A conversation with its commands taken out.
#[derive(Debug, Default, PartialEq)]
pub struct Conversation {
    pub messages: Vec<Message>,
    /// How many of the messages came before the latest `/compact`.
    pub compact: usize,
    /// The choice of the latest `/model`.
    pub model: Option<String>,
    /// The command that the conversation ends with, and that is to be answered now.
    pub pending: Option<Command>,
}

impl Conversation {
    pub fn read(messages: Vec<Message>) -> Self {
        let mut conversation = Self::default();
        let mut messages = messages.into_iter().peekable();
        while let Some(message) = messages.next() {
            let Some(command) = Command::parse(&message) else {
                conversation.messages.push(message);
                continue;
            };
            if messages.peek().is_none() {
                conversation.pending = Some(command);
                break;
            }
            messages.next_if(
                |reply| matches!(reply, Message::Assistant(reply) if reply.calls().next().is_none()),
            );
            match command {
                Command::Clear => (conversation.messages, conversation.compact) = (Vec::new(), 0),
                Command::Compact => conversation.compact = conversation.messages.len(),
                Command::Model(name @ Some(_)) => conversation.model = name,
                Command::Model(None) | Command::Stats => {}
            }
        }
        conversation
    }
}

impl Command {
    /// Only a user's message that is nothing but the command counts.
    fn parse(message: &Message) -> Option<Self> {
        let Message::User(parts) = message else { return None };
        let [Part::Text(text)] = parts.as_slice() else { return None };
        let mut words = text.trim_start().strip_prefix('/')?.split_whitespace();
        match (words.next()?.to_ascii_lowercase().as_str(), words.next(), words.next()) {
            ("clear", None, _) => Some(Self::Clear),
            ("compact", None, _) => Some(Self::Compact),
            ("stats", None, _) => Some(Self::Stats),
            ("model", name, None) if name.is_none_or(is_model_name) => {
                Some(Self::Model(name.map(String::from)))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::coder::model::Assistant;

    #[test]
    fn earlier_commands_shape_the_conversation_and_leave_it() {
        let reply = || Message::Assistant(Assistant::default());
        let said = ["a", "/model big", "/clear", "b", "/compact", "c"];
        let mut messages: Vec<_> =
            said.into_iter().flat_map(|text| [Message::user(text), reply()]).collect();
        messages.push(Message::user(" /STATS\n"));
        let expected = Conversation {
            messages: vec![Message::user("b"), reply(), Message::user("c"), reply()],
            compact: 2,
            model: Some("big".into()),
            pending: Some(Command::Stats),
        };
        assert_eq!(Conversation::read(messages), expected);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_command_among_other_words_is_text(text in r"/(clear|compact|stats|model x)[ \n][a-zé/]+|/model -x|/help") {
            prop_assert_eq!(Command::parse(&Message::user(text)), None);
        }
    }
}
