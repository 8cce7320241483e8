//! Turns the updates of one ACP turn into events. It does no I/O.

use serde_json::Value;

use super::titles;
use crate::hermes::{Cause, Event, Sink, ToolResult};

/// How Hermes acknowledges `/steer`, in the guise of the model's text.
const STEER_RECEIPT: &str = "⏩ Steer queued";

pub struct Stream<'a> {
    emit: Sink<'a>,
    /// The text since the last tool call.
    reply: String,
    /// A chunk that reads like Hermes's report of a failure. Only the turn's end tells if it is.
    suspect: Option<String>,
    has_spoken: bool,
    /// The ids and names of the calls that have not ended.
    open: Vec<(String, String)>,
    /// The last thing that happened was the start of a tool.
    pub is_in_tools: bool,
    /// Model calls that asked for tools. It may be too low: Hermes does not close every call.
    pub rounds: u64,
    pub calls: u64,
    pub bytes: usize,
}

impl<'a> Stream<'a> {
    pub fn new(emit: Sink<'a>) -> Self {
        Self {
            emit,
            reply: String::new(),
            suspect: None,
            has_spoken: false,
            open: Vec::new(),
            is_in_tools: false,
            rounds: 0,
            calls: 0,
            bytes: 0,
        }
    }

    pub fn take(&mut self, update: &Value) {
        let text = update["content"]["text"].as_str().unwrap_or_default();
        let id = update["toolCallId"].as_str().unwrap_or_default();
        self.bytes += text.len();
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" if text.starts_with(STEER_RECEIPT) => {}
            "agent_message_chunk" => {
                self.release_suspect();
                self.close_tools(false);
                if self.reply.is_empty() && Cause::of(text).is_some() {
                    self.suspect = Some(text.into());
                } else {
                    self.say(text);
                }
            }
            "agent_thought_chunk" if !text.is_empty() => (self.emit)(Event::Thinking(text.into())),
            "tool_call" => {
                self.release_suspect();
                self.reply.clear();
                self.rounds += u64::from(!self.is_in_tools);
                self.calls += 1;
                self.is_in_tools = true;
                let call = titles::tool_call(update);
                self.open.push((id.into(), call.name.clone()));
                (self.emit)(Event::ToolStart(call));
            }
            "tool_call_update"
                if matches!(update["status"].as_str(), Some("completed" | "failed")) =>
            {
                // Hermes closes a round's calls as it begins the next model call.
                self.is_in_tools = false;
                if let Some((_, name)) = self.open.extract_if(.., |(open, _)| open == id).next() {
                    let mut result = ToolResult::of_hermes(name, titles::text_of(update));
                    result.is_error |= update["status"] == "failed";
                    (self.emit)(Event::ToolEnd(result));
                }
            }
            _ => {}
        }
    }

    /// Gives each call that Hermes left open its end.
    pub fn close_tools(&mut self, is_error: bool) {
        self.is_in_tools = false;
        for (_, name) in self.open.drain(..) {
            (self.emit)(Event::ToolEnd(ToolResult { name, is_error, text: String::new() }));
        }
    }

    pub fn suspect(&self) -> Option<&str> {
        self.suspect.as_deref()
    }

    /// The model's last message.
    pub fn into_reply(mut self) -> String {
        self.release_suspect();
        self.reply.trim().into()
    }

    fn release_suspect(&mut self) {
        if let Some(text) = self.suspect.take() {
            self.say(&text);
        }
    }

    fn say(&mut self, text: &str) {
        // After tools Hermes starts a new paragraph, even if it is the first.
        let text = if self.has_spoken { text } else { text.trim_start() };
        if !text.is_empty() {
            self.has_spoken = true;
            self.reply.push_str(text);
            (self.emit)(Event::Text(text.into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn updates() -> impl Strategy<Value = Value> {
        let kinds = ["agent_message_chunk", "tool_call", "tool_call_update", "news"];
        (prop::sample::select(kinds.to_vec()), "[abc]", "(\n\n|HTTP 429: |x){0,2}").prop_map(|(kind, id, text)| {
            json!({ "sessionUpdate": kind, "toolCallId": id, "status": "completed", "content": { "text": text } })
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn each_start_has_one_end_and_the_reply_ends_the_text(updates in prop::collection::vec(updates(), 0..12)) {
            let events = Mutex::new(Vec::new());
            let emit = |event| events.lock().unwrap().push(event);
            let mut stream = Stream::new(&emit);
            for update in &updates {
                stream.take(update);
            }
            stream.close_tools(false);
            let reply = stream.into_reply();

            let (mut open, mut said) = (0_u32, String::new());
            for event in events.into_inner().unwrap() {
                match event {
                    Event::ToolStart(_) => open += 1,
                    Event::ToolEnd(_) => open -= 1,
                    Event::Text(text) => said.push_str(&text),
                    _ => {}
                }
            }
            prop_assert_eq!(open, 0);
            prop_assert!(said.trim_end().ends_with(&reply));
        }
    }
}
