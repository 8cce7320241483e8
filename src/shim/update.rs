//! What happens while a request is answered, in the words of no wire format.

use crate::coder::model::{Call, Ending, Phase, Signed};

/// `Begin` comes first and `End` last, unless an error takes the place of either.
pub enum Update {
    Begin(Head),
    Piece(Piece),
    End(Outcome),
}

/// What is known before the first output.
#[derive(Clone, Default)]
pub struct Head {
    /// The model that answers, which after a fallback is not the one that was asked for.
    pub model: String,
    /// Whether old messages were left out of the prompt.
    pub compacted: bool,
}

/// The next part of the answer.
pub enum Piece {
    /// Begins a message, whose text is the next piece.
    Message {
        phase: Phase,
        follows_text: bool,
    },
    Text(String),
    Thinking(String),
    /// Ends the thinking before it.
    Signed(Signed),
    Call(Call),
}

/// How an answer ended.
#[derive(Default)]
pub struct Outcome {
    pub ending: Ending,
    /// The model's context length.
    pub window: u64,
    /// Whether the model chose to say nothing.
    pub silent: bool,
}
