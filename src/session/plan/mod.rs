//! Chooses how a turn runs, from what the session needs and what each transport offers. It does no
//! I/O, and knows no transport by name.

use super::{Approvals, Options};
use crate::hermes::profile::keys::HOOKLESS_RUNTIME;
use crate::hermes::transport::{self, Offers};
use crate::hermes::{Error, Settings};

#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub host_tools: bool,
    pub servers: bool,
    /// What forbids Hermes something, in words that can begin a sentence.
    pub rule: Option<&'static str>,
    /// A process that stays open is of use, but not at the price of a key of the profile.
    pub prefers_open: bool,
}

/// What this Hermes and its profile have.
pub struct Available<'a> {
    /// The transports that reach it, by name, in the order of preference.
    pub transports: &'a [(&'static str, Offers)],
    /// Why the companion cannot be in it, if it cannot.
    pub without_companion: Option<&'a str>,
    /// The profile hands its turns to a runtime whose tools pass no hook.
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
    /// The host is asked about each tool call.
    pub rules_hold: bool,
    /// What the turn cannot honour.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Whether Hermes may start its background review, which needs a process that outlasts the turn.
    pub fn may_review(&self, options: &Options, settings: &Settings) -> bool {
        options.learns(settings) && self.offers.stays_open
    }

    /// Whether the companion carries the host's tools, the instructions and the thinking level.
    pub fn companion_instructs(&self) -> bool {
        self.companion && !self.offers.companion_only_checks
    }
}

impl Needs {
    pub fn of(options: &Options) -> Self {
        let policy = &options.policy;
        let rules = [
            (policy.is_restrictive(), "the session's permission policy"),
            (policy.read_only, "read-only"),
            (policy.has_boundary(), "the worktree's boundary"),
            (options.has_hosts_verdict(), "the rule that keeps Fusion's token from the model"),
            (options.approvals == Approvals::Effects, "the approval of each call"),
            (options.budget.is_set(), "the budget"),
        ];
        Self {
            host_tools: !options.tools.is_empty(),
            servers: !options.servers.is_empty(),
            rule: rules.into_iter().find_map(|(applies, rule)| applies.then_some(rule)),
            prefers_open: options.is_interactive,
        }
    }
}

pub fn choose(needs: Needs, available: &Available<'_>, settings: &Settings) -> Result<Plan, Error> {
    let hookless = available.bypasses_hooks.then(hookless_reason);
    let obstacle = available.without_companion.or(hookless.as_deref());
    let unenforced = obstacle.map(|reason| without_hooks(needs, reason, settings)).transpose()?;
    let mut warnings = Vec::from_iter(unenforced.flatten().or_else(|| {
        let reason = available.without_companion?;
        Some(format!("this session can only give plain replies, because {reason}"))
    }));

    let (name, offers) = choose_transport(needs, available, settings)?;
    if let Some(key) = offers.refused_key {
        return Err(Error::unenforceable(
            "the session's working folder",
            format!(
                "the profile's `{key}` moves the work elsewhere, and `hermes {name}` cannot be \
                 kept from that here. Take the key out, or leave `transport` at \"auto\""
            ),
        ));
    }
    if needs.servers && !offers.takes_servers {
        warnings.push(format!(
            "`hermes {name}` cannot be given MCP servers, so the session's are left out. Leave \
             `transport` at \"auto\", and run `{}`",
            (available.add_extras)()
        ));
    }
    if let Some(key) = offers.ignored_key {
        warnings.push(format!("`hermes {name}` passes over the profile's {key}"));
    }
    if let Some(asked) = settings.transport.as_deref().filter(|_| offers.is_only_way)
        && asked != name
    {
        warnings
            .push(format!("`transport` is \"{asked}\", but only \"{name}\" reaches this Hermes"));
    }
    Ok(Plan {
        transport: name,
        offers: offers.clone(),
        companion: available.without_companion.is_none(),
        rules_hold: obstacle.is_none(),
        warnings,
    })
}

/// Judges a session whose tool calls the host will not hear of, for this `reason`. It is refused if
/// it has the host's tools or a rule. If the user has allowed the latter, this returns a warning.
pub fn without_hooks(
    needs: Needs,
    reason: &str,
    settings: &Settings,
) -> Result<Option<String>, Error> {
    match needs.rule {
        Some(rule) if !settings.allows_unenforced_rules() => {
            Err(Error::unenforceable(rule, reason))
        }
        _ if needs.host_tools => Err(Error::NoHostTools { reason: reason.into() }),
        rule => Ok(rule.map(|rule| format!("{rule} is not enforced, because {reason}"))),
    }
}

pub fn hookless_reason() -> String {
    format!(
        "the profile hands its turns to the runtime `{HOOKLESS_RUNTIME}`. Take \
         `model.openai_runtime` and `api_mode` out of it, or choose another profile"
    )
}

fn choose_transport<'a>(
    needs: Needs,
    available: &Available<'a>,
    settings: &Settings,
) -> Result<(&'static str, &'a Offers), Error> {
    let asked = settings.transport.as_deref();
    // Without the companion, a plain prompt is answered in whatever way is left.
    let is_any = asked.is_none() || available.without_companion.is_some();
    let candidates = available
        .transports
        .iter()
        .filter(|(name, offers)| is_any || asked == Some(name) || offers.is_only_way);
    let best = candidates.min_by_key(|(_, offers)| {
        (
            offers.refused_key.is_some(),
            !offers.carries_prompt,
            needs.servers && !offers.takes_servers,
            needs.host_tools && !offers.stays_open,
            needs.prefers_open && !(offers.stays_open && offers.ignored_key.is_none()),
        )
    });
    best.map(|(name, offers)| (*name, offers)).ok_or_else(|| match asked {
        Some(asked) => Error::unavailable(
            format!("`transport` is \"{asked}\", which this Hermes lacks"),
            format!("set it to \"auto\", or for ACP run `{}`", (available.add_extras)()),
        ),
        None => transport::no_way_to_hermes(),
    })
}

#[cfg(test)]
mod tests;
