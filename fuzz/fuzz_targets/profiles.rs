//! The table of `hermes profile list`.

#![no_main]

use fusion_hermes::hermes::profile::list::parse;
use fuzz::{Input, Result, text};

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let table = text(input, &["◆", "──", "  ", "—", "default", "work", "../", "stopped"])?;
    for profile in parse(&table) {
        assert!(!profile.name.is_empty() && !profile.name.contains(['/', '\\', '.', ' ']));
        assert!(
            [profile.model, profile.gateway, profile.alias]
                .iter()
                .flatten()
                .all(|cell| !cell.is_empty())
        );
    }
    Ok(())
}
