//! OpenAI's Responses API.

mod output;
mod reply;
mod request;
mod tools;

pub use reply::ResponsesReply;
