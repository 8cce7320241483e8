//! Chooses how a turn runs, from what the session needs and what this Hermes offers.

use super::Options;
use crate::hermes::{ACP_REMEDY, Error, Settings, Transport};

const PARTIAL: &str = "this read-only session is only partly restricted: without Fusion's companion, \
    Hermes's own tools cannot all be stopped over ACP. Run `fusion-hermes setup`";
const NO_SERVERS: &str = "`hermes chat` cannot be given MCP servers, so the session's are left out";
const EITHER_REMEDY: &str =
    "run `fusion-hermes setup`, or `pip install 'hermes-agent[acp,mcp]'` where Hermes is installed";

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Needs {
    pub host_tools: bool,
    pub servers: bool,
    pub read_only: bool,
    /// The gate or an allow-list holds back something that Hermes's own tools can do.
    pub restricted: bool,
    /// The prompt has images or is too long for an argument, or the conversation is on ACP already.
    pub prefers_acp: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Offers {
    pub acp: bool,
    pub mcp: bool,
    pub companion: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    pub transport: Transport,
    /// The companion is expected. It then carries the host's tools.
    pub companion: bool,
    /// What the turn cannot honour.
    pub warning: Option<&'static str>,
}

impl Needs {
    pub fn of(options: &Options) -> Self {
        Self {
            host_tools: !options.tools.is_empty(),
            servers: !options.servers.is_empty(),
            read_only: options.policy.read_only,
            restricted: options.policy.is_restrictive(),
            prefers_acp: false,
        }
    }

    /// Whether ACP would be used, if it were there.
    pub fn wants_acp(self, settings: &Settings) -> bool {
        let needed = self.host_tools || self.servers || self.prefers_acp;
        settings.transport.map_or(needed, |transport| transport == Transport::Acp)
    }

    /// Whether a plan with the companion falls apart if it turns out not to load.
    pub fn rests_on_companion(self) -> bool {
        self.host_tools || self.read_only || self.restricted
    }
}

pub fn choose(needs: Needs, offers: Offers, settings: &Settings) -> Result<Plan, Error> {
    let Offers { acp, mcp, companion } = offers;
    if needs.restricted && !companion {
        return Err(Error::Unenforceable { rule: "the session's permission policy" });
    }
    if settings.transport == Some(Transport::Acp) && !acp {
        return Err(Error::Unavailable {
            need: "`transport` is \"acp\", which this Hermes lacks",
            remedy: ACP_REMEDY,
        });
    }
    // Without the companion, only `chat` can make a session read-only.
    let chat_is_safer = needs.read_only && !companion && !needs.host_tools && !needs.prefers_acp;
    let on_acp = acp && needs.wants_acp(settings) && !chat_is_safer;

    if needs.host_tools && !companion && !(on_acp && mcp) {
        let is_chosen = settings.transport == Some(Transport::Chat);
        let remedy = if is_chosen {
            "run `fusion-hermes setup`, or set `transport` to \"auto\""
        } else {
            EITHER_REMEDY
        };
        return Err(Error::Unavailable {
            need: "this Hermes cannot be given Fusion's tools",
            remedy,
        });
    }
    let has_servers = on_acp && mcp;
    if needs.servers && !has_servers && !companion && settings.transport != Some(Transport::Chat) {
        return Err(Error::Unavailable {
            need: "this Hermes cannot be given MCP servers",
            remedy: ACP_REMEDY,
        });
    }
    let is_partial = on_acp && needs.read_only && !companion;
    if is_partial && settings.is_strict() {
        return Err(Error::Unenforceable {
            rule: "read-only, which `strictPolicy` requires in full,",
        });
    }
    Ok(Plan {
        transport: if on_acp { Transport::Acp } else { Transport::Chat },
        companion,
        warning: is_partial
            .then_some(PARTIAL)
            .or((needs.servers && !has_servers).then_some(NO_SERVERS)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::process::Environment;

    /// Needs, offers and settings as words.
    fn outcome(words: &str) -> String {
        let has = |word| words.split(' ').any(|each| each == word);
        let needs = Needs {
            host_tools: has("tools"),
            servers: has("servers"),
            read_only: has("readonly"),
            restricted: has("gated"),
            prefers_acp: has("image"),
        };
        let offers = Offers { acp: has("+acp"), mcp: has("+mcp"), companion: has("+companion") };
        let transport = words.split(' ').find_map(|word| word.strip_prefix('='));
        let set = json!({ "transport": transport, "strictPolicy": has("strict") });
        match choose(needs, offers, &Settings::resolve(&set, &Environment::default())) {
            Ok(plan) => format!(
                "{:?}{}",
                plan.transport,
                if plan.warning.is_some() { ", warned" } else { "" }
            ),
            Err(error) => error.code().into(),
        }
    }

    #[test]
    fn each_need_gets_the_transport_that_can_meet_it() {
        let cases = [
            ("+acp +mcp +companion", "Chat"),
            ("image +acp", "Acp"),
            ("image", "Chat"),
            ("=acp", "TRANSPORT_UNAVAILABLE"),
            ("tools +acp +mcp", "Acp"),
            ("tools +acp", "TRANSPORT_UNAVAILABLE"),
            ("tools +acp +companion", "Acp"),
            ("tools +companion", "Chat"),
            ("tools +acp +mcp =chat", "TRANSPORT_UNAVAILABLE"),
            ("servers", "TRANSPORT_UNAVAILABLE"),
            ("servers +companion", "Chat, warned"),
            ("readonly +acp =acp strict", "Chat"),
            ("readonly tools +acp +mcp", "Acp, warned"),
            ("readonly tools +acp +mcp strict", "POLICY_UNENFORCEABLE"),
            ("readonly tools +acp +companion strict", "Acp"),
            ("gated +acp +mcp", "POLICY_UNENFORCEABLE"),
            ("gated +companion", "Chat"),
        ];
        for (words, expected) in cases {
            assert_eq!(outcome(words), expected, "{words}");
        }
    }
}
