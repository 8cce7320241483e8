//! `claude` logged in to Bedrock, Vertex or another cloud.
//!
//! A cloud has addresses of its own, and may want each request signed, so the relay cannot write
//! the messages. The history and the tools travel as text instead.

use super::events::Translator;
use super::frames::Frame;
use super::history;
use super::process::Process;
use crate::coder::model::text::Transcript;
use crate::coder::model::{Ending, Error, Prompt, Sink};

/// `process` is a fresh one. It remembers the conversation, so it can take no other prompt.
pub async fn ask(
    mut process: Process,
    prompt: &Prompt,
    repair_json: bool,
    sink: &Sink,
) -> Result<Ending, Error> {
    let transcript = Transcript::new(prompt);
    process.initialize(&transcript.instructions, &[], prompt.effort).await?;
    let mut content: Vec<_> = prompt.images().map(history::image).collect();
    content.push(history::text(&transcript.conversation));
    process.tell(content).await?;
    let mut translator = Translator::of_text(transcript.scanner(prompt, repair_json));
    loop {
        let frame = process.receive().await?;
        sink.pulse();
        match frame {
            Frame::StreamEvent { event } => {
                if let Some(ending) = translator.translate(event, sink)? {
                    return Ok(ending);
                }
            }
            Frame::Result(result) => return Err(result.error()),
            _ => {}
        }
    }
}
