//! The calls of the host's tools within one prompt.
//!
//! A call may outlast Hermes's patience. It then runs on, and its result goes to the model's next
//! identical call, or else into a follow-up. So it is neither lost nor run twice.

use std::fmt::Write;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Host, Question};
use crate::bridge::ToolOutput;

pub struct HostCalls<'a> {
    host: &'a dyn Host,
    slots: Vec<Slot>,
    running: FuturesUnordered<BoxFuture<'a, (u64, ToolOutput)>>,
    count: u64,
}

/// A call whose result Hermes does not have yet.
struct Slot {
    number: u64,
    name: String,
    args: Value,
    state: State,
}

enum State {
    Running(oneshot::Sender<ToolOutput>),
    Undelivered(ToolOutput),
}

impl<'a> HostCalls<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, slots: Vec::new(), running: FuturesUnordered::new(), count: 0 }
    }

    pub fn run(&mut self, name: String, args: Value, output: oneshot::Sender<ToolOutput>) {
        let abandoned = self.slots.iter().position(|slot| {
            let is_awaited = matches!(&slot.state, State::Running(waiter) if !waiter.is_closed());
            !is_awaited && slot.name == name && slot.args == args
        });
        if let Some(index) = abandoned {
            if let State::Undelivered(result) =
                std::mem::replace(&mut self.slots[index].state, State::Running(output))
            {
                self.deliver(index, result);
            }
            return;
        }
        self.count += 1;
        let (host, number) = (self.host, self.count);
        let question = Question::RunTool { name: name.clone(), args: args.clone() };
        self.running.push(
            async move { (number, host.answer(question).await.unwrap_or_else(ToolOutput::error)) }
                .boxed(),
        );
        self.slots.push(Slot { number, name, args, state: State::Running(output) });
    }

    /// Waits for one call to end. `None` if none is running. Safe to cancel.
    pub async fn next(&mut self) -> Option<()> {
        let (number, result) = self.running.next().await?;
        self.deliver(self.slots.iter().position(|slot| slot.number == number)?, result);
        Some(())
    }

    /// Waits for every call, and words the results that the model has not seen.
    pub async fn undelivered(&mut self) -> Option<String> {
        while self.next().await.is_some() {}
        let mut text = String::new();
        for Slot { name, args, state, .. } in self.slots.drain(..) {
            if let State::Undelivered(output) = state {
                let end = if output.is_error { "failed" } else { "finished" };
                let _ = writeln!(
                    text,
                    "Your call of {name} with {args} has {end}:\n{}\n",
                    output.text()
                );
            }
        }
        (!text.is_empty()).then(|| text + "Go on from there.")
    }

    fn deliver(&mut self, index: usize, result: ToolOutput) {
        let slot = self.slots.remove(index);
        if let State::Running(waiter) = slot.state
            && let Err(result) = waiter.send(result)
        {
            self.slots.push(Slot { state: State::Undelivered(result), ..slot });
        }
    }
}
