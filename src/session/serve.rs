//! Answers the bridge while a turn runs.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;

use super::calls::Calls;
use super::ledger::Ledger;
use super::policy::{self, Grant};
use super::{Host, Options};
use crate::bridge::{Bridge, Call, Request};
use crate::hermes::ToolResult;
use crate::process::Deadline;

pub struct Server<'a> {
    pub host: &'a dyn Host,
    pub options: &'a Options,
    pub ledger: &'a Ledger<'a>,
    pub deadline: &'a Deadline,
}

impl Server<'_> {
    /// Runs `turn`. From the deadline on no request is kept waiting, so that Hermes can wind up.
    pub async fn during<T>(
        &self,
        bridge: Option<&Bridge>,
        calls: &mut Calls<'_>,
        turn: impl Future<Output = T>,
    ) -> T {
        let Some(bridge) = bridge else { return turn.await };
        let serving = self.deadline.run(self.serve(bridge.serve(), calls));
        let mut turn = std::pin::pin!(turn);
        // The transport goes first, so that text is heard before the tool call that follows it.
        tokio::select! {
            biased;
            outcome = &mut turn => outcome,
            _ = serving => turn.await,
        }
    }

    async fn serve(&self, mut requests: UnboundedReceiver<Request>, calls: &mut Calls<'_>) {
        // Two calls checked at once could spend the same approval.
        let one_at_a_time = Mutex::new(());
        let mut checks = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(()) = calls.next() => {}
                Some(()) = checks.next() => {}
                Some(request) = requests.recv() => match request {
                    Request::Run { name, args, output } => {
                        tracing::debug!(tool = name, "running a tool of the host");
                        self.ledger.facts().has_acted = true;
                        calls.run(name, args, output);
                    }
                    Request::Check { call, verdict } => checks.push(async {
                        let _alone = one_at_a_time.lock().await;
                        let _ = verdict.send(self.check(call).await);
                    }),
                    Request::Report(report) => self.ledger.hear_companion(report),
                },
                else => return,
            }
        }
    }

    async fn check(&self, call: Call) -> Result<(), String> {
        // The host's tools come gated. Hermes keeps its own tool where the names clash.
        if self.options.has_tool(&call.tool_name) && !policy::is_built_in(&call.tool_name) {
            return Ok(());
        }
        self.ledger.start(&call);
        match self.options.policy.check(&call.tool_name, &call.args, self.host).await {
            Ok(grant) => {
                let mut facts = self.ledger.facts();
                facts.has_acted |= policy::has_effect(&call.tool_name);
                facts.approved.extend(
                    call.args["command"]
                        .as_str()
                        .filter(|_| grant == Grant::ByPerson)
                        .map(Into::into),
                );
                Ok(())
            }
            Err(reason) => {
                tracing::info!(tool = call.tool_name, reason, "a call was refused");
                self.ledger.end(
                    &call,
                    ToolResult {
                        name: call.tool_name.clone(),
                        is_error: true,
                        text: reason.clone(),
                    },
                );
                Err(reason)
            }
        }
    }
}
