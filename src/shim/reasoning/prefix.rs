//! A running digest of a prompt, which leaves out what providers let change: signed reasoning, the
//! order of tools and of keys, and white space around a text.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::coder::model::{Block, Image, Message, Part, Prompt};

pub type Fingerprint = [u8; 32];

#[derive(Clone)]
pub struct Prefix(Sha256);

impl Prefix {
    /// What stands before the first message.
    pub fn new(prompt: &Prompt) -> Self {
        let mut prefix = Self(Sha256::new());
        prefix.add(&["system", prompt.system.trim()]);
        let mut tools: Vec<_> = prompt.tools.iter().collect();
        tools.sort_by_key(|tool| &tool.name);
        for tool in tools {
            prefix.add(&["tool", &tool.name, &tool.description, &sorted(tool.parameters.clone())]);
        }
        prefix
    }

    /// Adds all of a user's or a tool's message. An answer's blocks are to be added after it.
    pub fn begin_message(&mut self, message: &Message) {
        match message {
            Message::User(_) => self.add(&["user"]),
            Message::ToolResult { call_id, .. } => self.add(&["result", call_id]),
            Message::Assistant(_) => self.begin_answer(),
        }
        for part in message.parts() {
            match part {
                Part::Text(text) => self.add_text(text),
                Part::Image(Image::Inline { base64: source, .. } | Image::Remote(source)) => {
                    self.add(&["image", source]);
                }
            }
        }
    }

    pub fn begin_answer(&mut self) {
        self.add(&["assistant"]);
    }

    pub fn add_block(&mut self, block: &Block) {
        match block {
            Block::Signed(_) | Block::Phase(_) => {}
            Block::Text(text) => self.add_text(text),
            Block::Call(call) => {
                // Clients parse the arguments, and write them again in their own way.
                let arguments = serde_json::from_str(&call.arguments).map(sorted);
                let arguments = arguments.as_ref().unwrap_or(&call.arguments);
                self.add(&["call", &call.id, &call.name, arguments]);
            }
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.0.clone().finalize().into()
    }

    fn add_text(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.add(&["text", text.trim()]);
        }
    }

    /// Each field comes after its length, so that no text can pass for several fields.
    fn add(&mut self, fields: &[&str]) {
        for field in fields {
            self.0.update((field.len() as u64).to_le_bytes());
            self.0.update(field);
        }
    }
}

pub fn sorted(mut json: Value) -> String {
    json.sort_all_objects();
    json.to_string()
}
