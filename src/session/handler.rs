//! Answers the bridge while a turn runs.

use std::path::Path;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;

use super::budget::Ledger;
use super::calls::HostCalls;
use super::compaction::Compaction;
use super::plan::{self, Needs};
use super::record::TurnRecord;
use super::{Approvals, Options, shell};
use crate::bridge::{Bridge, Call, Request, TurnOrders, TurnStart};
use crate::hermes::profile::keys::HOOKLESS_RUNTIME;
use crate::hermes::{Comments, Error, Event, Settings, ToolResult, tools};

const NO_TOOLS: &str = "Blocked: no tool can be used now. Give your answer.";
const UNANSWERED: &str = "Blocked: Hermes stopped waiting before the call was approved.";

pub struct BridgeHandler<'a> {
    pub options: &'a Options,
    pub settings: &'a Settings,
    pub comments: &'a Comments,
    pub hermes_home: &'a Path,
    pub record: &'a TurnRecord<'a>,
    pub compaction: &'a Compaction,
    pub ledger: &'a Ledger,
    /// What the companion is to give the model.
    pub instructions: &'a str,
    pub effort: &'a str,
    pub may_review: bool,
    pub may_edit_instructions: bool,
    pub is_without_tools: bool,
    pub also_listed: &'a [String],
    pub shell_prelude: &'a str,
}

impl BridgeHandler<'_> {
    /// Runs `turn`. Once this future is dropped no request is kept waiting, so Hermes can wind up.
    pub async fn serve_during<T>(
        &self,
        bridge: &Bridge,
        calls: &mut HostCalls<'_>,
        turn: impl Future<Output = T>,
    ) -> T {
        let mut requests = bridge.serve();
        let mut turn = std::pin::pin!(turn);
        // Two calls checked at once could spend the same approval.
        let one_at_a_time = Mutex::new(());
        let (mut checks, mut confirmations) = (FuturesUnordered::new(), FuturesUnordered::new());
        let outcome = loop {
            // The transport goes first, so that its text is heard before the next tool call.
            tokio::select! {
                biased;
                outcome = &mut turn => break outcome,
                Some(()) = calls.next() => {}
                Some(()) = checks.next() => {}
                Some(()) = confirmations.next() => {}
                Some(request) = requests.recv() => match request {
                    Request::Begin { start, orders } => drop(orders.send(self.begin(&start))),
                    Request::Run { name, args, output } => {
                        tracing::debug!(tool = name, "running a tool of the host");
                        self.record.note_run(&name);
                        calls.run(name, args, output);
                    }
                    Request::Check { call, verdict } => checks.push(async {
                        let (_alone, mut verdict) = (one_at_a_time.lock().await, verdict);
                        let checked = self.check(call, verdict.closed()).await;
                        let _ = verdict.send(checked);
                    }),
                    Request::Confirm { danger, verdict } => confirmations.push(async {
                        let _alone = one_at_a_time.lock().await;
                        let _ = verdict.send(self.options.approvals.confirm(danger, self.record.host).await);
                    }),
                    Request::Afford { unpriced, verdict } => {
                        let admitted = self.ledger.admit(unpriced.as_deref());
                        let _ = verdict.send(admitted.map_err(|error| self.record.refuse(error)).is_ok());
                    }
                    Request::Report(report) => self.record.add_companion_report(report),
                    Request::ShouldCompress(answer) => drop(answer.send(self.compaction.take())),
                    Request::Comments(answer) => drop(answer.send(self.comments.take_all())),
                },
            }
        };
        // The companion's last reports may have been overtaken by the transport.
        while let Ok(request) = requests.try_recv() {
            if let Request::Report(report) = request {
                self.record.add_companion_report(report);
            }
        }
        outcome
    }

    /// Takes the turn's proof, unless what comes with it rules the turn out.
    fn begin(&self, start: &TurnStart) -> TurnOrders {
        if let Err(error) = self.admit(start) {
            self.record.refuse(error);
            return TurnOrders::default();
        }
        self.record.prove(start);
        let confirms_commands = self.options.approvals == Approvals::DangerousCommands;
        TurnOrders {
            may_run: true,
            instructions: self.instructions.into(),
            effort: self.effort.into(),
            may_review: self.may_review,
            may_edit_instructions: self.may_edit_instructions,
            is_without_tools: self.is_without_tools,
            confirms_commands,
            also_listed: self.also_listed.into(),
            shell_prelude: self.shell_prelude.into(),
            refusal: if confirms_commands { "" } else { shell::NOBODY_TO_ASK },
        }
    }

    fn admit(&self, start: &TurnStart) -> Result<(), Error> {
        let warn = |text| self.record.host.emit(Event::Warning(text));
        if start.runtime == HOOKLESS_RUNTIME {
            let (needs, reason) = (Needs::of(self.options), plan::hookless_reason());
            plan::without_hooks(needs, &reason, self.settings)?.into_iter().for_each(warn);
        }
        if !start.moved_optional.is_empty() {
            let names = start.moved_optional.join(", ");
            warn(format!("this Hermes no longer has {names}; see `fusion-hermes doctor`"));
        }
        if !start.has_tools {
            let remedy = "take `fusion` out of the profile's `agent.disabled_toolsets`, or turn it \
                on with `hermes tools`";
            return Err(Error::unavailable("Hermes does not offer Fusion's tools", remedy));
        }
        Ok(())
    }

    /// `abandoned` resolves if Hermes stops waiting for the verdict.
    async fn check(&self, call: Call, abandoned: impl Future<Output = ()>) -> Result<(), String> {
        let name = &call.tool_name;
        // The host's tools come gated, and the host reports their runs. Some of Hermes's own are
        // run by name, whatever is registered.
        let is_hosts = call.is_hosts && !tools::is_built_in(name);
        if !is_hosts {
            self.record.start(call.clone());
        }
        let verdict = tokio::select! {
            biased;
            verdict = self.judge(&call, is_hosts) => verdict,
            () = abandoned => Err(UNANSWERED.into()),
        };
        match &verdict {
            Ok(()) if is_hosts => {}
            Ok(()) => self.record.note_run(name),
            Err(reason) => {
                tracing::info!(tool = name, reason, "a call was refused");
                if is_hosts {
                    self.record.start(call.clone());
                }
                let result =
                    ToolResult { name: name.clone(), is_error: true, text: reason.clone() };
                self.record.end(&call, result);
            }
        }
        verdict
    }

    /// The user is asked last, so that a yes lifts no rule, and is not asked for in vain.
    async fn judge(&self, call: &Call, is_hosts: bool) -> Result<(), String> {
        let (Options { policy, approvals, .. }, host) = (self.options, self.record.host);
        if self.is_without_tools {
            return Err(NO_TOOLS.into());
        }
        if !is_hosts {
            policy.check(call, self.hermes_home, host).await?;
        }
        approvals.admit(call, host).await
    }
}
