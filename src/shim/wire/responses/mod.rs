//! OpenAI's Responses API.

mod output;
mod reply;
mod request;

pub use reply::ResponsesReply;
