//! OpenAI's Responses API.

mod encrypted_content;
mod output;
mod reply;
mod request;

pub use reply::ResponsesReply;
