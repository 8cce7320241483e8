//! The host of the check's sessions, which notes what it is told.

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::hermes::Event;
use crate::session::{Host, Question};

pub const TOOL_RESULT: &str = "The host answers pong.";

#[derive(Default)]
pub struct Record {
    pub session_id: String,
    pub text: String,
    pub model: String,
    pub warnings: Vec<String>,
    /// The name of each tool of Hermes's that was called.
    pub started_tools: Vec<String>,
    /// The arguments of each call of the host's tool.
    pub tool_calls: Vec<Value>,
    /// What belongs in the host's log after the turn.
    pub checkpoint: Value,
}

#[derive(Default)]
pub struct RecordingHost(Mutex<Record>);

impl RecordingHost {
    pub fn into_record(self) -> Record {
        self.0.into_inner()
    }
}

impl Host for RecordingHost {
    fn emit(&self, event: Event) {
        let mut record = self.0.lock();
        match event {
            Event::Session(id) => record.session_id = id,
            Event::Text(text) => record.text += &text,
            Event::Model(model) => record.model = model,
            Event::Warning(text) => record.warnings.push(text),
            Event::ToolStart(call) => record.started_tools.push(call.name),
            _ => {}
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, String>> {
        let (mut record, mut answer) = (self.0.lock(), Value::Null);
        match question {
            Question::RunTool { args, .. } => {
                record.tool_calls.push(args);
                answer = json!({ "content": [{ "type": "text", "text": TOOL_RESULT }] });
            }
            Question::Finish(checkpoint) => record.checkpoint = json!(checkpoint),
            _ => {}
        }
        Box::pin(std::future::ready(Ok(answer)))
    }
}
