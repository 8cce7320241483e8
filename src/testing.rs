//! What the unit tests of every module share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests try the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Writes a file that is to be run. Were it open in this process, a child forked by another test
/// could inherit it, and running it would fail with "text file busy".
#[cfg(unix)]
pub fn write_from_another_process(path: &std::path::Path, contents: &str) {
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", r#"printf %s "$0" > "$1""#, contents]).arg(path);
    assert!(shell.status().unwrap().success());
}
