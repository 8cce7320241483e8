//! What `package.json` says about this package.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
struct Package {
    version: &'static str,
}

/// The version of the package, the plugin and the command. It is written only in `package.json`.
pub fn version() -> &'static str {
    static PACKAGE: LazyLock<Package> = LazyLock::new(|| {
        serde_json::from_str(include_str!("../package.json")).expect("npm has read the file")
    });
    PACKAGE.version
}
