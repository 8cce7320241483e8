//! Stands between one prompt and its host, to count what the prompt uses: tokens, money and time.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;

use super::budget::{Ledger, Spending};
use super::{Host, Question};
use crate::hermes::Event;
use crate::process::Deadline;

pub struct Meter<'a> {
    host: &'a dyn Host,
    ledger: &'a Ledger,
    deadline: &'a Deadline,
    spent: Mutex<Spending>,
}

impl<'a> Meter<'a> {
    pub fn new(host: &'a dyn Host, ledger: &'a Ledger, deadline: &'a Deadline) -> Self {
        Self { host, ledger, deadline, spent: Mutex::default() }
    }

    /// What this prompt has spent.
    pub fn spent(&self) -> Spending {
        *self.spent.lock()
    }

    fn count(&self, add: impl Fn(&mut Spending)) {
        add(&mut self.spent.lock());
        add(&mut self.ledger.spent.lock());
    }
}

impl Host for Meter<'_> {
    fn emit(&self, event: Event) {
        match event {
            Event::Cost(usd) => return self.count(|spent| spent.add_call(usd)),
            Event::Usage(usage) => self.count(|spent| spent.usage = spent.usage + usage),
            _ => {}
        }
        self.host.emit(event);
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, String>> {
        // The time limit is for Hermes, and not for a person who is making up their mind.
        let is_for_a_person = matches!(question, Question::Approve(_));
        let answer = self.host.ask(question);
        if is_for_a_person { self.deadline.paused_for(answer).boxed() } else { answer }
    }
}
