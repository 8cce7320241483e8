//! Chooses how a turn runs, from what the session needs and what each transport offers. It does no
//! I/O, and knows no transport by name.

use super::Options;
use crate::hermes::profile::keys::HOOKLESS_RUNTIME;
use crate::hermes::transport::{self, Offers, ReadOnly};
use crate::hermes::{Error, Settings};

const SETUP: &str = "`fusion-hermes setup`";
const BOUNDARY: &str = "the worktree's boundary";

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Needs {
    pub host_tools: bool,
    pub servers: bool,
    pub read_only: bool,
    /// The gate or an allow-list holds back something that Hermes's own tools can do.
    pub restricted: bool,
    /// The session runs in a worktree, which its file tools must not leave.
    pub boundary: bool,
    /// Hermes's own check of commands is off, so the shell's floor is missed if it is not there.
    pub floor: bool,
    /// The conversation has a transport open already, and had better stay there.
    pub is_open: bool,
    /// Follow-ups should not wait for a start.
    pub is_interactive: bool,
    /// Hermes's background review is wanted, which needs a process that outlasts the turn.
    pub learns: bool,
}

/// What this Hermes and its profile have.
pub struct Means<'a> {
    /// The transports that reach it, by name, in the order of preference.
    pub transports: &'a [(&'static str, Offers)],
    pub companion: bool,
    /// Why a companion that is set up is not there.
    pub companion_failure: Option<&'a str>,
    pub bypasses_hooks: bool,
    /// The command that adds the `acp` and `mcp` extras to this install.
    pub add_extras: &'a dyn Fn() -> String,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub transport: &'static str,
    pub offers: Offers,
    /// The companion must be with each turn.
    pub companion: bool,
    /// What the turn cannot honour.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Whether the companion carries the host's tools, the instructions and the thinking level.
    pub fn companion_instructs(&self) -> bool {
        self.companion && !self.offers.companion_only_checks
    }
}

impl Needs {
    pub fn of(options: &Options) -> Self {
        Self {
            host_tools: !options.tools.is_empty(),
            servers: !options.servers.is_empty(),
            read_only: options.policy.read_only,
            restricted: options.policy.is_restrictive(),
            boundary: options.policy.has_boundary(),
            floor: options.has_hosts_verdict() && !options.policy.read_only,
            is_open: false,
            is_interactive: options.is_interactive,
            learns: false,
        }
    }

    /// What forbids Hermes something, in words that begin a sentence.
    pub fn rule(self) -> Option<&'static str> {
        let read_only = self.read_only.then_some("read-only");
        let boundary = self.boundary.then_some(BOUNDARY);
        self.restricted.then_some("the session's permission policy").or(read_only).or(boundary)
    }
}

pub fn choose(needs: Needs, means: &Means<'_>, settings: &Settings) -> Result<Plan, Error> {
    if means.bypasses_hooks {
        refuse_hookless_runtime(needs)?;
    }
    if needs.restricted && !means.companion {
        return Err(without_companion("the session's permission policy", means));
    }
    let is_asked_for = |name: &str| settings.transport.is_none_or(|asked| asked == name);
    if !means.transports.iter().any(|(name, offers)| is_asked_for(name) || offers.is_only_way) {
        return Err(match settings.transport {
            Some(asked) => Error::unavailable(
                format!("`transport` is \"{asked}\", which this Hermes lacks"),
                format!("set it to \"auto\", or for ACP run `{}`", (means.add_extras)()),
            ),
            None => transport::no_way_to_hermes(),
        });
    }

    // Safety outranks the setting: without the companion, not every transport can hold read-only.
    let guards_writes = needs.read_only && !means.companion;
    let candidates = means.transports.iter().filter(|(name, offers)| {
        is_asked_for(name)
            || offers.is_only_way
            || guards_writes && offers.read_only < ReadOnly::Partial
    });
    let wants_open = needs.host_tools || needs.servers || needs.is_open;
    // A wish that is not worth a part of the profile.
    let prefers_open = needs.is_interactive || needs.learns && means.companion;
    let fits = candidates.map(|(name, offers)| fit(name, offers, needs, means, settings));
    let best = fits.min_by_key(|fit| match fit {
        Ok(Plan { transport, offers, .. }) => Ok((
            !offers.carries_prompt,
            guards_writes.then_some(offers.read_only),
            !is_asked_for(transport),
            needs.servers && !offers.takes_servers,
            wants_open && !offers.stays_open,
            prefers_open && !(offers.stays_open && offers.ignored_keys.is_empty()),
        )),
        // A rule that cannot hold says more than a transport that lacks something.
        Err(error) => Err(!matches!(error, Error::Unenforceable { .. })),
    });
    best.unwrap_or_else(|| Err(transport::no_way_to_hermes()))
}

/// The session's rules and the host's tools both work through Hermes's own loop.
pub fn refuse_hookless_runtime(needs: Needs) -> Result<(), Error> {
    let runtime = format!("the profile hands its turns to the runtime `{HOOKLESS_RUNTIME}`");
    let remedy = "take `model.openai_runtime` and `api_mode` out of it, or choose another profile";
    match needs.rule() {
        Some(rule) => Err(Error::unenforceable(rule, format!("{runtime}. To fix it, {remedy}"))),
        None if needs.host_tools => {
            Err(Error::unavailable(format!("{runtime}, which lacks Fusion's tools"), remedy))
        }
        None => Ok(()),
    }
}

/// The plan for one transport, or why the session cannot use it.
fn fit(
    name: &'static str,
    offers: &Offers,
    needs: Needs,
    means: &Means<'_>,
    settings: &Settings,
) -> Result<Plan, Error> {
    let is_chosen = settings.transport == Some(name);
    let other_way = || {
        if is_chosen && !offers.stays_open {
            "set `transport` to \"auto\"".into()
        } else {
            format!("run `{}`", (means.add_extras)())
        }
    };
    let mut warnings = Vec::new();
    if !offers.takes_servers {
        if needs.host_tools && !means.companion {
            let remedy = format!("run {SETUP}, or {}", other_way());
            return Err(Error::unavailable("this Hermes cannot be given Fusion's tools", remedy));
        }
        if needs.servers && !means.companion && !is_chosen {
            return Err(Error::unavailable("this Hermes cannot be given MCP servers", other_way()));
        }
        warnings.extend(needs.servers.then(|| {
            format!("`hermes {name}` cannot be given MCP servers, so the session's are left out")
        }));
    }
    if let Some(key) = offers.refused_keys.first() {
        let reason = format!(
            "`hermes {name}` cannot be made to honour it here. Run {SETUP}, and leave `transport` at \"auto\""
        );
        return Err(Error::unenforceable(format!("the profile's `{key}`"), reason));
    }
    if needs.read_only && !means.companion && offers.read_only != ReadOnly::Full {
        if settings.is_strict() {
            return Err(without_companion(
                "read-only, which `strictPolicy` requires in full,",
                means,
            ));
        }
        warnings.push(format!(
            "this read-only session is only partly restricted: without Fusion's companion, nothing \
             proves that Hermes's own tools are all stopped. Run {SETUP}"
        ));
    }
    if (needs.boundary || needs.floor) && !means.companion {
        if needs.boundary && settings.is_strict() {
            let rule = format!("{BOUNDARY}, which `strictPolicy` requires,");
            return Err(without_companion(&rule, means));
        }
        warnings.push(format!(
            "without Fusion's companion, nothing keeps Hermes inside its worktree or away from \
             Fusion's token. Run {SETUP}"
        ));
    }
    if !offers.ignored_keys.is_empty() {
        let keys = offers.ignored_keys.join(", ");
        let remedy = if means.companion { String::new() } else { format!(". Run {SETUP}") };
        warnings.push(format!("`hermes {name}` passes over the profile's {keys}{remedy}"));
    }
    if let Some(asked) = settings.transport.filter(|_| offers.is_only_way && !is_chosen) {
        warnings
            .push(format!("`transport` is \"{asked}\", but only \"{name}\" reaches this Hermes"));
    }
    Ok(Plan { transport: name, offers: offers.clone(), companion: means.companion, warnings })
}

fn without_companion(rule: &str, means: &Means<'_>) -> Error {
    let reason = match means.companion_failure {
        Some(failure) => format!("{failure}. {SETUP} has been run; see `fusion-hermes doctor`"),
        None => format!("Fusion's companion plugin is not loaded in Hermes. Run {SETUP}"),
    };
    Error::unenforceable(rule, reason)
}

#[cfg(test)]
mod tests;
