//! Holds the answer to a prompt to that prompt's JSON Schema.

use std::sync::Arc;

use serde_json::Value;

use super::conversation::Conversation;
use super::{Host, Question};
use crate::blocking::unblock;
use crate::hermes::{Error, Event, Prompt, Reply};
use crate::json_schema::{Misfit, Schema, unfenced};
use crate::process::Deadline;

/// How often an answer that does not fit is asked for again.
const CORRECTIONS: usize = 2;

/// Runs a prompt. If it has a schema, the reply comes with the JSON in it.
pub async fn answer(
    conversation: &mut Conversation,
    mut prompt: Prompt,
    host: &dyn Host,
    deadline: &Deadline,
) -> Result<(Reply, Option<Value>), Error> {
    let Some(schema) = prompt.schema.take().filter(|_| !prompt.is_empty()) else {
        return Ok((conversation.answer(prompt, host, deadline).await?, None));
    };
    let demand = format!("JSON alone, with no code fence, that fits this JSON Schema:\n{schema}");
    let schema = unblock(move || Schema::compile(schema)).await;
    let schema = schema.map_err(|problem| Error::InvalidInput(format!("`schema` {problem}")))?;
    let schema = Arc::new(schema);
    // The user's text comes last, because a stored prompt is recognised by its end.
    prompt.text = format!("Your final answer to this request must be {demand}\n\n{}", prompt.text);

    let mut reply = conversation.answer(prompt, host, deadline).await?;
    let mut corrections = 0..CORRECTIONS;
    loop {
        let problem = match deadline.run(read(&schema, &reply.text, host)).await? {
            Ok(output) => return Ok((reply, Some(output))),
            Err(misfit @ Misfit::TooInvolved) => {
                return Err(Error::InvalidOutput { problem: misfit.to_string(), text: reply.text });
            }
            Err(misfit) => misfit.to_string(),
        };
        if corrections.next().is_none() {
            return Err(Error::InvalidOutput { problem, text: reply.text });
        }
        host.emit(Event::Text("\n\n".into()));
        let text =
            format!("That will not do: {problem}. Use no tools. Answer again, with {demand}");
        let correction = Prompt { is_without_tools: true, ..Prompt::of_text(text) };
        reply = match conversation.answer(correction, host, deadline).await {
            Ok(next) => Reply { limit_reached: reply.limit_reached || next.limit_reached, ..next },
            Err(error @ Error::Unenforceable { .. }) => {
                host.emit(Event::Warning(format!("the answer was not asked for again: {error}")));
                return Err(Error::InvalidOutput { problem, text: reply.text });
            }
            Err(error) => return Err(error),
        };
    }
}

/// The JSON in `text`, if it fits the schema and the host has no objection of its own.
async fn read(schema: &Arc<Schema>, text: &str, host: &dyn Host) -> Result<Value, Misfit> {
    let (schema, text) = (Arc::clone(schema), unfenced(text).to_owned());
    let output = unblock(move || schema.check(&text)).await?;
    match host.answer(Question::CheckOutput(output.clone())).await.unwrap_or_else(Some) {
        None => Ok(output),
        Some(objection) => Err(Misfit::Answer(format!("does not fit the schema ({objection})"))),
    }
}
