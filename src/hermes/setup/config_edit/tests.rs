use proptest::prelude::*;
use serde_json::json;

use super::*;

const PLUGIN: Entry = Entry { path: &["plugins", "enabled"], member: Member::Item("fusion") };

fn server() -> Entry {
    let member = Member::Pair("workers", json!({ "command": "a b", "args": ["mcp"] }));
    Entry { path: &["mcp_servers"], member }
}

#[test]
fn every_style_gets_the_entry_and_nothing_else() {
    let cases = [
        ("", "plugins:\n  enabled:\n    - fusion\n"),
        ("\u{feff}# só", "\u{feff}# só\nplugins:\n  enabled:\n    - fusion\n"),
        ("a: 1\r\n", "a: 1\r\nplugins:\r\n  enabled:\r\n    - fusion\r\n"),
        ("a: 1\n...\n", "a: 1\nplugins:\n  enabled:\n    - fusion\n...\n"),
        ("plugins:\na: 1\n", "plugins:\n  enabled:\n    - fusion\na: 1\n"),
        ("plugins: ~ # none\n", "plugins: {enabled: [fusion]} # none\n"),
        ("plugins: {}\n", "plugins: {enabled: [fusion]}\n"),
        ("plugins:\n    off: [x]\n", "plugins:\n    enabled:\n      - fusion\n    off: [x]\n"),
        ("plugins:\n  enabled: []\n", "plugins:\n  enabled: [fusion]\n"),
        ("plugins: {enabled: [a]} # b\n", "plugins: {enabled: [fusion, a]} # b\n"),
        ("plugins:\n  enabled: # on\n  - a\n", "plugins:\n  enabled: # on\n  - fusion\n  - a\n"),
        ("{\"a\": 1}", "{plugins: {enabled: [fusion]}, \"a\": 1}"),
        (
            "x:\n  enabled: []\n# plugins:\nplugins:\n  enabled:\n",
            "x:\n  enabled: []\n# plugins:\nplugins:\n  enabled:\n    - fusion\n",
        ),
        ("plugins:\n  enabled: ['fusion']\n", "plugins:\n  enabled: ['fusion']\n"),
    ];
    for (before, after) in cases {
        assert_eq!(PLUGIN.add_to(before).unwrap(), after, "{before:?}");
    }
}

#[test]
fn what_cannot_be_edited_safely_is_refused() {
    let shared = "all: &all [a]\nplugins:\n  enabled: *all\n";
    for yaml in [
        "plugins: yes\n",
        "plugins:\n  enabled: a\n",
        "- a\n",
        "a: [\n",
        "a: 1\n---\nb: 2\n",
        shared,
    ] {
        assert!(PLUGIN.add_to(yaml).is_err(), "{yaml:?}");
    }
}

#[test]
fn an_entry_is_removed_after_hermes_has_rewritten_it() {
    let yaml = "mcp_servers:\n  workers:\n    args:\n    - mcp\n  other: {}\nplugins:\n  enabled:\n  - fusion\n";
    let rest = server().remove_from(&PLUGIN.remove_from(yaml).unwrap()).unwrap();
    assert_eq!(rest, "mcp_servers:\n  other: {}\n");
}

#[test]
fn a_text_is_replaced_in_its_one_place_however_it_is_quoted() {
    let cases = [
        ("a: /n # /n\r\nb: /n # mine\r\n", "a: /n # /n\r\nb: \"C:\\\\a #\" # mine\r\n"),
        ("{a: \"/n\", b: '/n'}", "{a: \"/n\", b: \"C:\\\\a #\"}"),
        ("b: \"/n\"", "b: \"C:\\\\a #\""),
        ("b: other", "b: other"),
    ];
    for (before, after) in cases {
        assert_eq!(replace_text(before, "/b", "/n", r"C:\a #").unwrap(), after);
    }
    assert!(replace_text("a: &n /n\nb: *n\n", "/b", "/n", "new").is_err());
}

#[test]
fn only_the_key_at_the_top_is_renamed() {
    let cases = [
        (
            "a:\n  model: x\nmodel: # mine\n  default: y\n",
            "a:\n  model: x\nold: # mine\n  default: y\n",
        ),
        ("\u{feff}# model: a\r\n'model' : b\r\n", "\u{feff}# model: a\r\n'old' : b\r\n"),
        ("{\"a\": {\"model\": 1}, \"model\": 2}", "{\"a\": {\"model\": 1}, \"old\": 2}"),
        ("a: 1\n", "a: 1\n"),
        ("", ""),
    ];
    for (before, after) in cases {
        assert_eq!(rename_key(before, "model", "old").unwrap(), after);
        assert_eq!(rename_key(after, "old", "model").unwrap(), before);
    }
    assert!(rename_key("model: a\nold: b\n", "model", "old").is_err());
}

fn configs() -> impl Strategy<Value = String> {
    let part = |options: &'static [&'static str]| prop::sample::select(options);
    let parts = (
        part(&["", "\u{feff}", "---\n", "# fusion, plugins: enabled:\n"]),
        part(&["", "tts:\n  enabled: true\n", "note: |\n  plugins:\n    enabled: [x]\n"]),
        part(&[
            "",
            "plugins:\n  enabled:\n  - a # b\n",
            "plugins: { enabled: [ a,\n  b ] }\n",
            "plugins:\n  enabled: []\n",
        ]),
        part(&["", "mcp_servers: {}\n", "mcp_servers:\n    other:\n        url: x\n"]),
        part(&["", "z: 日本語\n", "# end\n"]),
        part(&["\n", "\r\n"]),
    );
    parts.prop_map(|(a, b, c, d, e, eol)| [a, b, c, d, e].concat().replace('\n', eol))
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn adding_is_done_once_and_removing_undoes_it(yaml in configs()) {
        let top = Entry { path: &[], member: Member::Pair("model", json!({ "default": "a" })) };
        for entry in [PLUGIN, server(), top] {
            let added = entry.add_to(&yaml).unwrap();
            prop_assert_ne!(&added, &yaml);
            prop_assert_eq!(&entry.add_to(&added).unwrap(), &added);
            prop_assert_eq!(&entry.remove_from(&added).unwrap(), &yaml);
        }
    }

    #[test]
    fn no_text_causes_a_panic(yaml in "(plugins|enabled|fusion|[:\\[\\]{},#~é\u{feff} \r\n-]){0,24}") {
        let _ = (PLUGIN.add_to(&yaml), PLUGIN.remove_from(&yaml), rename_key(&yaml, "plugins", "old"));
    }
}
