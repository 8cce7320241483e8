//! Turns the notifications of a `codex` turn into our events.

use serde_json::{Value, json};

use crate::coder::model::answer::{count, string};
use crate::coder::model::{Call, Ending, Error, Event, Kind, Signed, Sink, Stop, Usage};

/// Gives the ending once the provider's first response is complete.
pub fn translate(
    method: &str,
    params: &Value,
    model: &str,
    sink: &Sink,
) -> Result<Option<Ending>, Error> {
    let delta = string(&params["delta"]);
    sink.charge(delta.len() + string(&params["item"]["arguments"]).len())?;
    match method {
        "item/agentMessage/delta" => sink.send(Event::Text(delta.into())),
        "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
            sink.send(Event::Thinking(delta.into()));
        }
        // Unlike the requests to run a tool, these come in the model's order.
        "rawResponseItem/completed" => sink.send_all(item(&params["item"], model)),
        "rawResponse/completed" => {
            return Ok(Some(Ending { stop: Stop::Finished, usage: usage(&params["usage"]) }));
        }
        // It does so for a model that is not in its catalog, and the summary would be the answer.
        "item/started" if params["item"]["type"] == "contextCompaction" => {
            return Err(Error::quoting(
                Kind::Overflow,
                "`codex` has no room for this conversation",
            ));
        }
        "error"
            if params["willRetry"] == true
                && is_about_the_socket(&params["error"])
                && !sink.has_output() => {}
        "error" => return failure(&params["error"]).map(Some),
        "turn/completed" => return failure(&params["turn"]["error"]).map(Some),
        _ => {}
    }
    Ok(None)
}

fn item(item: &Value, model: &str) -> Option<Event> {
    let field = |name: &str| string(&item[name]).to_owned();
    match string(&item["type"]) {
        "function_call" => Some(Event::Call(Call {
            id: field("call_id"),
            name: field("name"),
            arguments: field("arguments"),
        })),
        "reasoning" => {
            let (summary, secret) = (&item["summary"], item["encrypted_content"].as_str()?);
            let block =
                json!({ "type": "reasoning", "summary": summary, "encrypted_content": secret });
            Some(Event::Signed(Signed::new(model, block)))
        }
        _ => None,
    }
}

fn usage(usage: &Value) -> Usage {
    Usage {
        input: count(&usage["inputTokens"]),
        cached: count(&usage["cachedInputTokens"]),
        cache_written: count(&usage["cacheWriteInputTokens"]),
        output: count(&usage["outputTokens"]),
        reasoning: count(&usage["reasoningOutputTokens"]),
        estimated: usage.is_null(),
    }
}

/// Where a proxy lets no web socket through, `codex` tries a few times and then uses HTTP.
fn is_about_the_socket(error: &Value) -> bool {
    let words = string(&error["additionalDetails"]).to_lowercase();
    let is_final = failure(error).is_err_and(|error| {
        matches!(error.kind, Kind::Unauthenticated | Kind::RateLimited | Kind::Overflow)
    });
    !is_final && ["ws://", "wss://", "websocket"].iter().any(|sign| words.contains(sign))
}

/// To `codex` an answer that was cut short is an error too, and has no usage.
fn failure(error: &Value) -> Result<Ending, Error> {
    let words = error["additionalDetails"].as_str().or(error["message"].as_str());
    let words = words.unwrap_or("`codex` ended its turn without an answer");
    if let Some((_, reason)) = words.split_once("Incomplete response returned") {
        let stop = if reason.contains("content_filter") { Stop::Refused } else { Stop::Length };
        return Ok(Ending { stop, usage: usage(&Value::Null) });
    }
    let info = &error["codexErrorInfo"];
    let kind = match string(info) {
        "contextWindowExceeded" => Kind::Overflow,
        "usageLimitExceeded" | "rateLimitExceeded" => Kind::RateLimited,
        "unauthorized" => Kind::Unauthenticated,
        "modelNotFound" => Kind::UnknownModel,
        "serverOverloaded" | "internalServerError" => Kind::Unavailable,
        "badRequest" => return Err(Error::from_provider(Some(400), words)),
        _ => {
            let mut causes = info.as_object().into_iter().flat_map(serde_json::Map::values);
            let status = causes.find_map(|cause| cause["httpStatusCode"].as_u64());
            match Error::from_provider(status, words) {
                // The causes that carry a status are all failures of the connection.
                error if error.kind == Kind::Failed && info.is_object() => Kind::Unavailable,
                error => return Err(error),
            }
        }
    };
    Err(Error::quoting(kind, words))
}
