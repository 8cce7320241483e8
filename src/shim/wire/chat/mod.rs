//! OpenAI's chat completions.

mod reply;
mod request;

pub use reply::ChatReply;
