//! The APIs that the shim speaks. Each has a folder, in which `request` reads a body into a prompt
//! and `reply` writes the answer. To add one, implement [`Reply`] and give it a route.

mod chat;
mod content;
mod json;
mod messages;
mod openai;
mod reply;
mod request;
mod responses;
mod signed;
mod stored_items;
#[cfg(test)]
mod tests;

pub use chat::ChatReply;
pub use messages::MessagesReply;
pub(crate) use reply::Events;
pub use reply::Reply;
pub use request::Request;
pub use responses::ResponsesReply;
pub use stored_items::StoredItems;
