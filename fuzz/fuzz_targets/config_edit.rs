//! Edits of a user's `config.yaml`.

#![no_main]

use fusion_hermes::hermes::{Entry, Member};
use fuzz::{Input, Result, text};
use serde_json::json;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "plugins:", "plugins:\n  enabled:", "enabled:", "mcp_servers:", "workers:", "fusion",
    "model: x\n",
    "\n  ", "\n    ", "\n  - ", "- ", ": ", ", ", "[", "]", " []", "{", "}", " {}", "\"", "'",
    " # note",
    " &a ", " *a", "<<: ", " |", " ~", "---\n", "...\n", "? ", "!!str ",
];

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let yaml = text(input, WORDS)?;
    let server = json!({ "command": "node", "args": ["a b", "mcp"] });
    for entry in [
        Entry { path: &["plugins", "enabled"], member: Member::Item("fusion") },
        Entry { path: &["mcp_servers"], member: Member::Pair("workers", server) },
    ] {
        if let Ok(added) = entry.add_to(&yaml) {
            assert_eq!(entry.add_to(&added).unwrap(), added);
            if let Ok(removed) = entry.remove_from(&added) {
                assert_eq!(entry.remove_from(&removed).unwrap(), removed);
            }
        }
    }
    Ok(())
}
