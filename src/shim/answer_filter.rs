//! Decides what of a model's output reaches the client, and whether that is a good answer.

use std::collections::HashSet;

use super::reasoning::Stamper;
use super::schema::Schema;
use super::silence::Silence;
use super::unfence::Unfence;
use super::update::Piece;
use crate::coder::model::{Assistant, Block, Call, Error, Event, Kind, Phase, Prompt, Stop};

pub struct AnswerFilter<'a> {
    callable: HashSet<String>,
    single_call: bool,
    must_call: bool,
    schema: Option<(&'a Schema, Unfence)>,
    silence: Silence<'a>,
    stamper: Stamper,
    /// The phase of a message that has begun, until some of its text is passed on.
    new_message: Option<Phase>,
    /// The name in the latest call that was not passed on.
    dropped_call: Option<String>,
    /// What has been passed on.
    pub answer: Assistant,
}

impl<'a> AnswerFilter<'a> {
    pub fn new(
        prompt: &Prompt,
        schema: Option<&'a Schema>,
        sentinel: &'a str,
        stamper: Stamper,
    ) -> Self {
        Self {
            callable: prompt.callable_tools().map(|tool| tool.name.clone()).collect(),
            single_call: prompt.single_call,
            must_call: prompt.must_call(),
            schema: schema.map(|schema| (schema, Unfence::default())),
            silence: Silence::new(sentinel),
            stamper,
            new_message: None,
            dropped_call: None,
            answer: Assistant::default(),
        }
    }

    /// The pieces to send for an event.
    pub fn feed(&mut self, event: Event) -> Vec<Piece> {
        match event {
            Event::Phase(phase) => {
                let pieces = self.release_text();
                self.new_message = Some(phase);
                pieces
            }
            // An answer that must be JSON has no room for a remark.
            Event::Text(text)
                if self.schema.is_some() && self.new_message == Some(Phase::Commentary) =>
            {
                vec![Piece::Thinking(text)]
            }
            Event::Text(text) => {
                let text = match &mut self.schema {
                    Some((_, unfence)) => unfence.feed(text),
                    None => self.silence.feed(text),
                };
                self.pass_text(text)
            }
            Event::Thinking(text) => vec![Piece::Thinking(text)],
            // It is bound to a call that will not be in the history.
            Event::Signed(_) if self.dropped_call.is_some() => Vec::new(),
            Event::Signed(mut signed) => {
                self.stamper.stamp(&mut signed, &self.answer);
                self.answer.push(Block::Signed(signed.clone()));
                vec![Piece::Signed(signed)]
            }
            Event::Call(call) if self.takes(&call) => {
                let mut pieces = self.release_text();
                self.answer.push(Block::Call(call.clone()));
                pieces.push(Piece::Call(call));
                pieces
            }
            Event::Call(call) => {
                self.dropped_call = Some(call.name);
                Vec::new()
            }
            Event::End(_) => self.release_text(),
        }
    }

    /// Whether the whole answer is what the request demanded. One that was cut off says so itself.
    pub fn check(&self, stop: Stop) -> Result<(), Error> {
        if self.has_called() || stop != Stop::Finished {
            return Ok(());
        }
        let text = self.answer.text();
        let problem = match (&self.dropped_call, &self.schema) {
            (Some(name), _) if text.trim().is_empty() => {
                format!("the model only called `{name}`, which it may not call here")
            }
            _ if self.must_call => {
                "the model called no tool, though `tool_choice` demands it".into()
            }
            (_, Some((schema, _))) => return Ok(schema.check(&text).map(drop)?),
            (_, None) => return Ok(()),
        };
        Err(Error::new(Kind::Failed, format!("{problem}; try again")))
    }

    pub fn is_silent(&self) -> bool {
        self.silence.is_silent() && !self.has_called()
    }

    fn has_called(&self) -> bool {
        self.answer.calls().next().is_some()
    }

    fn takes(&self, call: &Call) -> bool {
        self.callable.contains(&call.name) && !(self.single_call && self.has_called())
    }

    fn release_text(&mut self) -> Vec<Piece> {
        let text = match &mut self.schema {
            Some((_, unfence)) => unfence.release(),
            None => self.silence.release(),
        };
        self.pass_text(text)
    }

    fn pass_text(&mut self, text: Option<String>) -> Vec<Piece> {
        let Some(text) = text else { return Vec::new() };
        let mut pieces = Vec::new();
        if let Some(phase) = self.new_message.take() {
            let follows_text = !self.answer.text().is_empty();
            if follows_text || !phase.is_unmarked() {
                self.answer.push(Block::Phase(phase));
                pieces.push(Piece::Message { phase, follows_text });
            }
        }
        self.answer.push(Block::Text(text.clone()));
        pieces.push(Piece::Text(text));
        pieces
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::coder::model::{Ending, Signed, Tool, ToolChoice};
    use crate::shim::reasoning::retain_valid;

    /// A word of the script is `think`, `NAME()` for a call, or text. So is one of the result.
    fn filter(tool_choice: ToolChoice, single_call: bool, script: &str) -> Result<String, String> {
        let tool = |name: &str| Tool {
            name: name.into(),
            description: String::new(),
            parameters: json!({}),
        };
        let tools = vec![tool("a"), tool("b")];
        let mut prompt = Prompt { tools, tool_choice, single_call, ..Prompt::default() };
        let stamper = retain_valid(&mut prompt);
        let mut filter = AnswerFilter::new(&prompt, None, "<silent/>", stamper);
        let events = script.split(' ').map(|word| match word.strip_suffix("()") {
            Some(name) => {
                Event::Call(Call { id: "c".into(), name: name.into(), arguments: "{}".into() })
            }
            None if word == "think" => Event::Signed(Signed::new("m", json!({}))),
            None => Event::Text(word.into()),
        });
        let pieces =
            events.chain([Event::End(Ending::default())]).flat_map(|event| filter.feed(event));
        let words = pieces.map(|piece| match piece {
            Piece::Text(text) | Piece::Thinking(text) => text,
            Piece::Message { .. } => unreachable!(),
            Piece::Signed(_) => "think".into(),
            Piece::Call(call) => format!("{}()", call.name),
        });
        let words = words.collect::<Vec<_>>().join(" ");
        filter.check(Stop::Finished).map(|()| words).map_err(|error| error.message)
    }

    #[test]
    fn the_client_gets_only_the_calls_that_it_allowed() {
        let cases = [
            (ToolChoice::Auto, false, "think So think a() b()", Ok("think So think a() b()")),
            (ToolChoice::Auto, true, "think a() b() think", Ok("think a()")),
            (ToolChoice::Auto, false, "other() think a()", Ok("a()")),
            (ToolChoice::Auto, false, "So other()", Ok("So")),
            (ToolChoice::Auto, false, "other()", Err("only called `other`")),
            (ToolChoice::None, false, "So a()", Ok("So")),
            (ToolChoice::Named("b".into()), false, "a() b()", Ok("b()")),
            (ToolChoice::Required, false, "So", Err("called no tool")),
        ];
        for (choice, single_call, script, expected) in cases {
            match (filter(choice, single_call, script), expected) {
                (Err(message), Err(words)) => assert!(message.contains(words), "{message}"),
                (got, expected) => assert_eq!(got.as_deref().ok(), expected.ok(), "{script}"),
            }
        }
    }
}
