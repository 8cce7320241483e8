//! Shows whether a Hermes works with this package, by running it through each promise.
//!
//! Hermes runs in a scratch home, on a scripted model, and is reached only through
//! [`Session`](crate::session::Session), as a host would reach it.

mod dependencies;
mod gateway;
mod host;
mod model;
mod processes;
mod promises;
mod scratch;
mod script;

use std::io;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::join_all;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::{Check, Report, Status, last_line};
use crate::hermes::install::{probe, remedy};
use crate::hermes::{Features, Install, Settings};
use crate::process::{Deadline, Environment};
use gateway::Assumption;
use model::Model;
use promises::{Breach, Promise, Trial};
use scratch::{Scratch, ScratchGateway};

/// For one question to Hermes, or one turn. On an idle machine either takes a few seconds.
const PATIENCE: Duration = Duration::from_secs(120);
/// For a process to go once it has been told to.
const ENDING_LIMIT: Duration = Duration::from_secs(15);

pub struct Conformance<'a> {
    /// Of these, only the program and the transport count.
    pub settings: Settings,
    pub env: &'a Environment,
    /// Takes each result as soon as it is known.
    pub show: &'a (dyn Fn(&Check) + Sync),
}

impl Conformance<'_> {
    /// `None` if it was interrupted. Either way, no process and no file is left.
    pub async fn run(&self, interrupt: &CancellationToken) -> io::Result<Option<Report>> {
        let mut checks = Vec::new();
        let home = self.env.home();
        let mut record = |check: Check| {
            let check = Check { detail: safe_to_share(&check.detail, home.as_deref()), ..check };
            (self.show)(&check);
            checks.push(check);
        };
        let Ok(install) = Install::find(&self.settings.binary_path, self.env) else {
            record(Check::no_hermes(&self.settings));
            return Ok(Some(Report::from_iter(checks)));
        };
        let model = Model::start().await?;
        let scratch =
            Scratch::create(&install.program, self.env, model.origin()).map_err(|error| {
                io::Error::new(error.kind(), format!("no scratch home could be made: {error}"))
            })?;

        let mut gateway = None;
        let work = async {
            match start(&install, &scratch, &mut gateway).await {
                Ok((check, features)) => {
                    record(check);
                    let transports = self.transports(features);
                    try_promises(&transports, &scratch, &model, &mut record).await;
                }
                Err(reason) => {
                    record(Check::failed("hermes", last_line(&reason), remedy::repair(&install)));
                }
            }
        };
        let finished = interrupt.run_until_cancelled(Box::pin(work)).await;

        if let Some(mut gateway) = gateway {
            gateway.child.stop().await;
        }
        let left = scratch.end_leftovers().await;
        if finished.is_none() {
            return Ok(None);
        }
        record(match &left[..] {
            [] => verdict("nothing left", Status::Ok, "no process outlived its session"),
            left => verdict("nothing left", Status::Failed, &left.join(", ")),
        });
        Ok(Some(Report::from_iter(checks)))
    }

    /// The values of the setting `transport` under which this Hermes is to keep the promises.
    fn transports(&self, features: Features) -> Vec<&str> {
        match self.settings.transport.as_deref() {
            _ if features.gateway => vec!["gateway"],
            Some(chosen) => vec![chosen],
            None if features.acp => vec!["chat", "acp"],
            None => vec!["chat"],
        }
    }
}

/// Learns what this Hermes is, and starts its gateway if it has one.
async fn start(
    install: &Install,
    scratch: &Scratch,
    gateway: &mut Option<ScratchGateway>,
) -> Result<(Check, Features), String> {
    let program = install.program.to_string_lossy();
    let version = probe::probe(&program, &scratch.env, PATIENCE).await.version?;
    let features = install.features(&scratch.env, &Deadline::after(PATIENCE)).await;
    let features = features.map_err(|error| error.to_string())?;
    if features.gateway {
        *gateway = Some(scratch.start_gateway().await?);
    }
    Ok((Check::ok("hermes", format!("{version} at {program}")), features))
}

/// Tries each promise in turn, on all transports at once.
async fn try_promises(
    transports: &[&str],
    scratch: &Scratch,
    model: &Model,
    record: &mut (dyn FnMut(Check) + Send),
) {
    let mut trials: Vec<_> =
        transports.iter().map(|transport| Trial::new(transport, scratch, model)).collect();
    for promise in Promise::ALL {
        let outcomes = join_all(trials.iter_mut().map(|trial| trial.of(promise))).await;
        record(judge(promise.describe(), transports, &outcomes));
    }
    if let (["gateway"], [trial]) = (transports, &trials[..]) {
        for assumption in Assumption::ALL {
            let outcome = Box::pin(assumption.test(trial)).await;
            record(judge(assumption.describe(), transports, &[outcome]));
        }
    }
}

/// One line for a promise: that it holds, or on which transport it does not and why.
fn judge(
    (name, claim): (&'static str, &str),
    transports: &[&str],
    outcomes: &[Result<(), Breach>],
) -> Check {
    let breaches = transports.iter().zip(outcomes).filter_map(|(transport, outcome)| {
        let (status, why) = match outcome.as_ref().err()? {
            Breach::Broken(why) => (Status::Failed, why.clone()),
            Breach::Refused(why) => (Status::Warning, format!("the session refuses: {why}")),
            Breach::Lacking(what) => (Status::Warning, what.clone()),
        };
        Some((status, format!("on {transport}, {why}")))
    });
    let (statuses, reasons): (Vec<_>, Vec<_>) = breaches.unzip();
    match statuses.into_iter().max() {
        Some(status) => verdict(name, status, &reasons.join("; ")),
        None => verdict(name, Status::Ok, &format!("{claim} ({})", transports.join(", "))),
    }
}

/// A result on one line. No command mends a broken promise.
fn verdict(name: &'static str, status: Status, detail: &str) -> Check {
    let detail = detail.split_whitespace().collect::<Vec<_>>().join(" ");
    Check { name, status, detail, fix: None }
}

/// A result for a public report. Hermes has none of the user's keys here, but its words may quote
/// the user's home, or a ticket or a token of this run.
fn safe_to_share(detail: &str, home: Option<&Path>) -> String {
    static SECRET: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[A-Za-z0-9_-]{32,}").expect("it is valid"));
    let home = home.filter(|home| home.parent().is_some()).map(Path::to_string_lossy);
    let detail = home.map_or_else(|| detail.into(), |home| detail.replace(&*home, "~"));
    SECRET.replace_all(&detail, "…").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_names_neither_the_user_nor_a_token() {
        let detail = format!("/home/ada/.hermes refused 4711:{}", "0a".repeat(16));
        assert_eq!(safe_to_share(&detail, Some("/home/ada".as_ref())), "~/.hermes refused 4711:…");
        assert_eq!(safe_to_share("/bin/hermes", Some("/".as_ref())), "/bin/hermes");
    }

    #[test]
    fn a_promise_is_as_good_as_it_is_on_its_worst_transport() {
        let broken = || Err(Breach::Broken("it\nran".into()));
        let refused = || Err(Breach::Refused("no".into()));
        let cases = [
            ([Ok(()), Ok(())], Status::Ok, "(chat, acp)"),
            ([Ok(()), refused()], Status::Warning, "on acp, the session refuses: no"),
            ([broken(), refused()], Status::Failed, "on chat, it ran; on acp, the session"),
        ];
        for (outcomes, status, words) in cases {
            let check = judge(Promise::ReadOnly.describe(), &["chat", "acp"], &outcomes);
            assert_eq!(check.status, status);
            assert!(check.detail.contains(words), "{}", check.detail);
        }
    }
}
