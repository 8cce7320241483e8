//! What the relay changes in the request that `claude` composed.
//!
//! The CLI has no switch for its note on the folder and the date. It puts the note at the end of
//! the conversation and the cache breakpoint on the note, so no later request could ever read
//! what this one wrote to the provider's cache.

use serde_json::{Map, Value, json};

use crate::coder::model::{Error, Prompt, ToolChoice};

pub struct Amendments {
    /// The content of the last message, as the client sent it.
    question: Vec<Value>,
    tool_choice: Option<Value>,
    must_call: bool,
    max_tokens: Option<u64>,
    stop_sequences: Vec<String>,
}

impl Amendments {
    pub fn new(prompt: &Prompt, question: Vec<Value>) -> Self {
        Self {
            question,
            tool_choice: tool_choice(prompt),
            must_call: prompt.must_call(),
            max_tokens: prompt.max_tokens,
            stop_sequences: prompt.stop_sequences.clone(),
        }
    }

    pub fn question(&self) -> &[Value] {
        &self.question
    }

    pub fn apply(self, body: &[u8]) -> Result<Vec<u8>, Error> {
        let unexpected = || Error::protocol("claude", "its request holds no conversation");
        let mut request: Map<String, Value> =
            serde_json::from_slice(body).map_err(|_| unexpected())?;
        let messages = request.get_mut("messages").and_then(Value::as_array_mut);
        messages.and_then(|messages| restore(messages, self.question)).ok_or_else(unexpected)?;

        // The CLI's own figure is one that the model is known to take.
        let offered = request.get("max_tokens").and_then(Value::as_u64);
        let max_tokens = self.max_tokens.into_iter().chain(offered).min();
        let budget =
            request.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
        if self.must_call || budget.is_some() && budget >= max_tokens {
            // The provider refuses to think under either condition.
            request.shift_remove("thinking");
            request.shift_remove("context_management");
        }
        let stop_sequences = Some(self.stop_sequences).filter(|sequences| !sequences.is_empty());
        let fields = [
            ("max_tokens", max_tokens.map(Value::from)),
            ("tool_choice", self.tool_choice),
            ("stop_sequences", stop_sequences.map(Value::from)),
        ];
        request.extend(fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        Ok(Value::from(request).to_string().into_bytes())
    }
}

/// Removes the CLI's additions, and puts its last cache breakpoint at the end of `question`.
fn restore(messages: &mut Vec<Value>, mut question: Vec<Value>) -> Option<()> {
    let blocks =
        messages.iter_mut().filter_map(|message| message.get_mut("content")?.as_array_mut());
    let breakpoints =
        blocks.flatten().filter_map(|block| block.as_object_mut()?.shift_remove("cache_control"));
    if let Some(breakpoint) = breakpoints.last() {
        question.last_mut()?.as_object_mut()?.insert("cache_control".into(), breakpoint);
    }
    messages.retain(|message| message["role"] != "system");
    messages.last_mut().filter(|last| last["role"] == "user")?["content"] = question.into();
    Some(())
}

fn tool_choice(prompt: &Prompt) -> Option<Value> {
    let mut choice = match &prompt.tool_choice {
        _ if prompt.tools.is_empty() => return None,
        ToolChoice::None => return Some(json!({ "type": "none" })),
        ToolChoice::Auto if !prompt.single_call => return None,
        ToolChoice::Auto => json!({ "type": "auto" }),
        ToolChoice::Required => json!({ "type": "any" }),
        ToolChoice::Named(name) => json!({ "type": "tool", "name": name }),
    };
    if prompt.single_call {
        choice["disable_parallel_tool_use"] = true.into();
    }
    Some(choice)
}
