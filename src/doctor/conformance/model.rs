//! The scripted model: OpenAI's chat completions, on loopback.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::script::{Answer, Call, REFUSAL, Request, Script};

/// Dropping it stops the server.
pub struct Model {
    origin: String,
    turns: Turns,
    _server: AbortOnDropHandle<io::Result<()>>,
}

#[derive(Clone, Default)]
struct Turns(Arc<Mutex<Vec<Turn>>>);

/// A turn that the model knows by its prompt.
struct Turn {
    prompt: String,
    script: Script,
    /// The text of the last request in it.
    heard: String,
}

impl Model {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let origin = format!("http://{}", listener.local_addr()?);
        let turns = Turns::default();
        let routes = Router::new().route("/v1/chat/completions", routing::post(complete));
        let serving = axum::serve(listener, routes.with_state(turns.clone())).into_future();
        Ok(Self { origin, turns, _server: AbortOnDropHandle::new(tokio::spawn(serving)) })
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// A new prompt, which the model will answer by `script`.
    pub fn prompt_for(&self, script: Script) -> String {
        let mut turns = self.turns.lock();
        let prompt = format!("This is check number {}.", turns.len() + 1);
        turns.push(Turn { prompt: prompt.clone(), script, heard: String::new() });
        prompt
    }

    /// Whether `text` was in the last request of the turn that `prompt` began.
    pub fn heard(&self, prompt: &str, text: &str) -> bool {
        self.turns.lock().iter().any(|turn| turn.prompt == prompt && turn.heard.contains(text))
    }
}

impl Turns {
    fn lock(&self) -> MutexGuard<'_, Vec<Turn>> {
        self.0.lock()
    }

    fn answer(&self, request: &Request) -> Answer {
        let mut turns = self.lock();
        let begun =
            turns.iter_mut().filter_map(|turn| Some((request.position_of(&turn.prompt)?, turn)));
        match begun.max_by_key(|(start, _)| *start).filter(|_| request.is_turn()) {
            Some((start, turn)) => {
                turn.heard = request.text();
                turn.script.answer(request, start)
            }
            None => Answer::Text("A summary."),
        }
    }
}

async fn complete(State(turns): State<Turns>, Json(request): Json<Request>) -> Response {
    let (message, finish) = match turns.answer(&request) {
        Answer::Text(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Answer::Call(Call { tool, arguments }) => {
            let id = format!("call_{}", uuid::Uuid::new_v4().simple());
            let function = json!({ "name": tool, "arguments": arguments.to_string() });
            let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
        Answer::Refusal => {
            let error = json!({ "error": { "type": "authentication_error", "message": REFUSAL } });
            return (StatusCode::UNAUTHORIZED, Json(error)).into_response();
        }
    };
    if request.stream != Some(true) {
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish });
        return Json(completion("chat.completion", &choice)).into_response();
    }
    let [first, last] = [
        json!({ "index": 0, "delta": message }),
        json!({ "index": 0, "delta": {}, "finish_reason": finish }),
    ]
    .map(|choice| completion("chat.completion.chunk", &choice));
    let events = format!("data: {first}\n\ndata: {last}\n\ndata: [DONE]\n\n");
    ([(header::CONTENT_TYPE, "text/event-stream")], events).into_response()
}

fn completion(object: &str, choice: &Value) -> Value {
    json!({
        "id": "chatcmpl-1",
        "object": object,
        "created": 1,
        "model": "scripted-model",
        "choices": [choice],
        "usage": { "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 },
    })
}
