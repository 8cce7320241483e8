//! Turns the updates of one ACP turn into events. It does no I/O.

use super::protocol::{ToolStatus, ToolUpdate, Update};
use super::titles;
use crate::hermes::{Cause, Event, Sink, ToolResult};

/// How Hermes acknowledges `/steer`, in the guise of the model's text.
const STEER_RECEIPT: &str = "⏩ Steer queued";

pub struct Stream<'a> {
    emit: Sink<'a>,
    /// The text since the last tool call.
    reply: String,
    /// A chunk that may be Hermes's own: its report of a failure, or the whole reply once more after
    /// a plugin has rewritten it. Only what follows tells.
    held: Option<String>,
    /// How many comments Hermes has yet to acknowledge.
    receipts: usize,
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
            held: None,
            receipts: 0,
            open: Vec::new(),
            is_in_tools: false,
            rounds: 0,
            calls: 0,
            bytes: 0,
        }
    }

    pub fn take(&mut self, update: Update) {
        match update {
            Update::AgentMessageChunk { content } => self.take_text(content.text),
            Update::AgentThoughtChunk { content } => {
                self.bytes += content.text.len();
                (self.emit)(Event::Thinking(content.text));
            }
            Update::ToolCall(update) => self.start_tool(update),
            Update::ToolCallUpdate(update) if update.status != ToolStatus::Running => {
                self.end_tool(&update);
            }
            Update::UsageUpdate { used } => (self.emit)(Event::Context(used)),
            Update::ToolCallUpdate(_) | Update::Other => {}
        }
    }

    pub fn expect_steer_receipt(&mut self) {
        self.receipts += 1;
    }

    /// Gives each call that Hermes left open its end.
    pub fn close_tools(&mut self) {
        self.is_in_tools = false;
        for (_, name) in self.open.drain(..) {
            (self.emit)(Event::ToolEnd(ToolResult { name, is_error: false, text: String::new() }));
        }
    }

    pub fn held(&self) -> Option<&str> {
        self.held.as_deref()
    }

    /// The model's last message. `stored` is that message in the store, or empty.
    pub fn into_reply(mut self, stored: &str) -> String {
        let (said, stored) = (self.reply.trim(), stored.trim());
        let is_rewrite =
            |held: &mut String| !said.is_empty() && (stored == said || stored == held.trim());
        if let Some(rewritten) = self.held.take_if(is_rewrite) {
            return rewritten.trim().into();
        }
        self.release();
        self.reply.trim().into()
    }

    fn take_text(&mut self, text: String) {
        self.bytes += text.len();
        if self.receipts > 0 && text.starts_with(STEER_RECEIPT) {
            self.receipts -= 1;
            return;
        }
        self.release();
        self.close_tools();
        let said = self.reply.trim();
        let may_be_hermess =
            if said.is_empty() { Cause::of_text(&text).is_some() } else { text.contains(said) };
        if may_be_hermess {
            self.held = Some(text);
        } else {
            self.say(text);
        }
    }

    fn start_tool(&mut self, update: ToolUpdate) {
        self.release();
        self.reply.clear();
        self.rounds += u64::from(!self.is_in_tools);
        self.calls += 1;
        self.is_in_tools = true;
        let call = titles::tool_call(&update);
        self.open.push((update.tool_call_id, call.name.clone()));
        (self.emit)(Event::ToolStart(call));
    }

    fn end_tool(&mut self, update: &ToolUpdate) {
        // Hermes closes a round's calls as it begins the next model call.
        self.is_in_tools = false;
        let mut ended = self.open.extract_if(.., |(id, _)| *id == update.tool_call_id);
        if let Some((_, name)) = ended.next() {
            let mut result = ToolResult::of_hermes(name, titles::text_of(update));
            result.is_error |= update.status == ToolStatus::Failed;
            (self.emit)(Event::ToolEnd(result));
        }
    }

    fn release(&mut self) {
        if let Some(text) = self.held.take() {
            self.say(text);
        }
    }

    fn say(&mut self, text: String) {
        self.reply.push_str(&text);
        (self.emit)(Event::Text(text));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn updates() -> impl Strategy<Value = Value> {
        let kinds = ["agent_message_chunk", "tool_call", "tool_call_update", "news"];
        (prop::sample::select(kinds.to_vec()), "[abc]", "(\n\n|HTTP 429: |x){0,2}").prop_map(|(kind, id, text)| {
            let content = if kind.starts_with("tool") { json!([]) } else { json!({ "text": text }) };
            json!({ "sessionUpdate": kind, "toolCallId": id, "status": "completed", "content": content })
        })
    }

    #[test]
    fn the_store_tells_a_rewritten_reply_from_a_model_that_repeats_itself() {
        let reply = |chunks: [&str; 2], stored| {
            let mut stream = Stream::new(&|_| {});
            for text in chunks {
                stream.take_text(text.into());
            }
            stream.into_reply(stored)
        };
        assert_eq!(reply(["Done.", "Done. Checked."], "Done."), "Done. Checked.");
        assert_eq!(reply(["ha", "haha"], "hahaha"), "hahaha");
        assert_eq!(reply([STEER_RECEIPT, " is a notice"], ""), "⏩ Steer queued is a notice");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn each_start_has_one_end_and_the_reply_ends_the_text(updates in prop::collection::vec(updates(), 0..12)) {
            let events = Mutex::new(Vec::new());
            let emit = |event| events.lock().unwrap().push(event);
            let mut stream = Stream::new(&emit);
            for update in updates.into_iter().filter_map(|update| serde_json::from_value(update).ok()) {
                stream.take(update);
            }
            stream.close_tools();
            let reply = stream.into_reply("");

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
