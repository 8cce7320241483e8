//! What each wire format implements.

use axum::response::sse::Event;
use serde::Serialize;
use serde_json::{Value, json};

use super::request::Request;
use super::stored_items::StoredItems;
use crate::shim::error::ApiError;
use crate::shim::update::{Outcome, Piece};

/// A reply that is being written. Each step adds the events that a stream sends for it.
pub trait Reply: Sized + Send + 'static {
    /// Reads a request, and prepares the reply to it.
    fn parse(body: &[u8], stored: &StoredItems) -> Result<(Request, Self), ApiError>;

    /// The body that goes with an error's status.
    fn error_body(error: &ApiError) -> Value {
        json!({ "error": error.to_json() })
    }

    fn begin(&mut self, model: &str, events: &mut Events);

    /// Corrects the model of a stream that had to begin before it was known.
    fn rename(&mut self, model: &str);

    fn add(&mut self, piece: Piece, events: &mut Events);

    /// Shows that the reply is still coming, to a client that ignores comments.
    fn idle(&mut self, _events: &mut Events) {}

    /// Ends the stream, and gives the whole reply, as it is sent when there is no stream.
    fn end(&mut self, outcome: &Outcome, events: &mut Events) -> impl Serialize;

    /// Ends a stream that has begun with an error.
    fn fail(&mut self, error: &ApiError, events: &mut Events);
}

/// The server-sent events that are ready to go. `None` for a reply that is not streamed, whose
/// events are then not even serialised.
pub struct Events(Option<Vec<Event>>);

impl Events {
    pub fn new(is_streamed: bool) -> Self {
        Self(is_streamed.then(Vec::new))
    }

    pub fn ping(&mut self) {
        self.push(|| Event::default().comment("ping"));
    }

    pub(super) fn data(&mut self, data: &impl Serialize) {
        self.push(|| with_json(Event::default(), data));
    }

    pub(super) fn named(&mut self, name: &str, data: &impl Serialize) {
        self.push(|| with_json(Event::default().event(name), data));
    }

    /// OpenAI's mark for the end of a stream.
    pub(super) fn done(&mut self) {
        self.push(|| Event::default().data("[DONE]"));
    }

    pub fn into_vec(self) -> Vec<Event> {
        self.0.unwrap_or_default()
    }

    fn push(&mut self, event: impl FnOnce() -> Event) {
        if let Some(events) = &mut self.0 {
            events.push(event());
        }
    }
}

fn with_json(event: Event, data: &impl Serialize) -> Event {
    event.json_data(data).expect("every key is a string")
}

pub(super) fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", uuid::Uuid::new_v4().simple())
}

pub(super) fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
