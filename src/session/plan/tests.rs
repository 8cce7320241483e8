use serde_json::json;

use super::*;
use crate::process::Environment;

/// Needs, `+means` and the `=setting` as words.
fn outcome(words: &str) -> String {
    let has = |word| words.split(' ').any(|each| each == word);
    let needs = Needs {
        host_tools: has("tools"),
        servers: has("servers"),
        read_only: has("readonly"),
        restricted: has("gated"),
        boundary: has("worktree"),
        floor: has("task"),
        is_open: has("open"),
        is_interactive: has("typed"),
        learns: has("learns"),
    };
    let chat = Offers {
        carries_prompt: !has("image"),
        read_only: if has("+wrapper") { ReadOnly::Unproven } else { ReadOnly::Full },
        refused_keys: Vec::from_iter(has("+worktree").then_some("worktree")),
        ..Offers::default()
    };
    let open = Offers { stays_open: true, carries_prompt: true, ..Offers::default() };
    let acp = Offers {
        takes_servers: has("+mcp"),
        ignored_keys: Vec::from_iter(has("+fallbacks").then_some("fallback_providers")),
        refused_keys: Vec::from_iter(has("+disabled").then_some("agent.disabled_toolsets")),
        ..open.clone()
    };
    let shared = Offers { is_only_way: true, takes_servers: true, ..open };
    let all = [
        (!has("+shared")).then_some(("chat", chat)),
        has("+acp").then_some(("acp", acp)),
        has("+shared").then_some(("shared", shared)),
    ];
    let means = Means {
        transports: &all.into_iter().flatten().collect::<Vec<_>>(),
        companion: has("+companion"),
        companion_failure: None,
        bypasses_hooks: has("+hookless"),
        add_extras: &String::new,
    };
    let transport = words.split(' ').find_map(|word| word.strip_prefix('='));
    let set = json!({ "transport": transport, "strictPolicy": has("strict") });
    match choose(needs, &means, &Settings::resolve(&set, &Environment::default())) {
        Ok(plan) if plan.warnings.is_empty() => plan.transport.into(),
        Ok(plan) => format!("{}, warned", plan.transport),
        Err(error) => error.code().into(),
    }
}

#[test]
fn each_need_gets_the_transport_that_can_meet_it() {
    let cases = [
        ("+acp +mcp +companion", "chat"),
        ("open +acp", "acp"),
        ("typed +acp", "acp"),
        ("typed +acp +fallbacks", "chat"),
        ("typed +acp =chat", "chat"),
        ("learns +acp +companion", "acp"),
        ("learns +acp", "chat"),
        ("image +acp", "acp"),
        ("image", "chat"),
        ("image +acp =chat", "chat"),
        ("+acp =acp", "acp"),
        ("=acp", "TRANSPORT_UNAVAILABLE"),
        ("tools +acp +mcp", "acp"),
        ("tools +acp", "TRANSPORT_UNAVAILABLE"),
        ("tools +acp +companion", "acp"),
        ("tools +companion", "chat"),
        ("tools +acp +mcp =chat", "TRANSPORT_UNAVAILABLE"),
        ("servers", "TRANSPORT_UNAVAILABLE"),
        ("servers +companion", "chat, warned"),
        ("servers +acp +mcp =chat", "chat, warned"),
        ("tools +shared", "shared"),
        ("+shared =chat", "shared, warned"),
    ];
    for (words, expected) in cases {
        assert_eq!(outcome(words), expected, "{words}");
    }
}

#[test]
fn a_rule_holds_or_the_session_refuses() {
    let cases = [
        ("readonly +acp =acp strict", "chat"),
        ("readonly +acp =acp +companion", "acp"),
        ("readonly +acp +wrapper", "chat, warned"),
        ("readonly +acp +wrapper strict", "POLICY_UNENFORCEABLE"),
        ("readonly tools +acp +mcp", "acp, warned"),
        ("readonly tools +acp +mcp strict", "POLICY_UNENFORCEABLE"),
        ("readonly tools +acp +companion strict", "acp"),
        ("gated +acp +mcp", "POLICY_UNENFORCEABLE"),
        ("gated +companion", "chat"),
        ("worktree +companion strict", "chat"),
        ("worktree", "chat, warned"),
        ("task strict", "chat, warned"),
        ("worktree strict", "POLICY_UNENFORCEABLE"),
        ("worktree +companion +hookless", "POLICY_UNENFORCEABLE"),
        ("gated +companion +hookless", "POLICY_UNENFORCEABLE"),
        ("readonly +hookless", "POLICY_UNENFORCEABLE"),
        ("tools +companion +hookless", "TRANSPORT_UNAVAILABLE"),
        ("+hookless", "chat"),
    ];
    for (words, expected) in cases {
        assert_eq!(outcome(words), expected, "{words}");
    }
}

#[test]
fn a_key_of_the_profile_is_honoured_or_reported() {
    let cases = [
        ("tools +acp +mcp +fallbacks", "acp, warned"),
        ("tools +acp +mcp +disabled", "POLICY_UNENFORCEABLE"),
        ("image +acp +disabled", "chat"),
        ("+acp +worktree", "acp"),
        ("+worktree", "POLICY_UNENFORCEABLE"),
    ];
    for (words, expected) in cases {
        assert_eq!(outcome(words), expected, "{words}");
    }
}
