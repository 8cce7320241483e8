//! Anthropic's Messages API.

mod reply;
mod request;
mod turn;

pub use reply::MessagesReply;
