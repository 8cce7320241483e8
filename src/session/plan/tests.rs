use serde_json::json;

use super::*;
use crate::process::Environment;

/// The words are needs, what Hermes has (`+`) or lacks (`-`), and the setting `transport` (`=`).
fn outcome(words: &str) -> String {
    let has = |word| words.split(' ').any(|each| each == word);
    let needs = Needs {
        host_tools: has("tools"),
        servers: has("servers"),
        rule: has("rule").then_some("a rule"),
        prefers_open: has("open"),
    };
    let chat = Offers {
        carries_prompt: !has("image"),
        refused_key: has("+worktree").then_some("worktree"),
        ..Offers::default()
    };
    let open = Offers { stays_open: true, carries_prompt: true, ..Offers::default() };
    let acp = Offers {
        takes_servers: !has("-mcp"),
        ignored_key: has("+limit").then_some("max_concurrent_sessions"),
        ..open.clone()
    };
    let shared = Offers { is_only_way: true, takes_servers: true, ..open };
    let all = [
        (!has("+shared")).then_some(("chat", chat)),
        (!has("+shared") && !has("-acp") && !has("-companion")).then_some(("acp", acp)),
        has("+shared").then_some(("shared", shared)),
    ];
    let available = Available {
        transports: &all.into_iter().flatten().collect::<Vec<_>>(),
        without_companion: has("-companion").then_some("it is off"),
        bypasses_hooks: has("+hookless"),
        add_extras: &String::new,
    };
    let transport = words.split(' ').find_map(|word| word.strip_prefix('='));
    let set = json!({ "transport": transport, "allowUnenforcedRules": has("allowed") });
    match choose(needs, &available, &Settings::resolve(&set, &Environment::default())) {
        Ok(plan) if plan.warnings.is_empty() => plan.transport.into(),
        Ok(plan) => format!("{}, warned", plan.transport),
        Err(error) => error.code().into(),
    }
}

fn expect(cases: &[(&str, &str)]) {
    for (words, expected) in cases {
        assert_eq!(outcome(words), *expected, "{words}");
    }
}

#[test]
fn each_need_gets_the_transport_that_can_meet_it() {
    expect(&[
        ("", "chat"),
        ("open", "acp"),
        ("open =chat", "chat"),
        ("image", "acp"),
        ("image -acp", "chat"),
        ("=acp", "acp"),
        ("=acp -acp", "TRANSPORT_UNAVAILABLE"),
        ("=apc", "TRANSPORT_UNAVAILABLE"),
        ("tools", "acp"),
        ("tools -acp", "chat"),
        ("servers", "acp"),
        ("servers -mcp", "chat, warned"),
        ("tools +shared", "shared"),
        ("+shared =chat", "shared, warned"),
    ]);
}

#[test]
fn a_rule_holds_or_the_session_refuses() {
    expect(&[
        ("rule", "chat"),
        ("rule -companion", "POLICY_UNENFORCEABLE"),
        ("rule +hookless", "POLICY_UNENFORCEABLE"),
        ("rule -companion allowed", "chat, warned"),
        ("rule +hookless allowed", "chat, warned"),
        ("tools -companion", "TRANSPORT_UNAVAILABLE"),
        ("tools rule +hookless allowed", "TRANSPORT_UNAVAILABLE"),
        ("-companion =acp", "chat, warned"),
        ("+hookless", "chat"),
    ]);
}

#[test]
fn a_key_of_the_profile_is_honoured_or_reported() {
    expect(&[
        ("open +limit", "chat"),
        ("tools +limit", "acp, warned"),
        ("+worktree", "acp"),
        ("+worktree -acp", "POLICY_UNENFORCEABLE"),
    ]);
}
