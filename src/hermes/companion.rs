//! The files of the companion, the Python plugin through which a session reaches into Hermes.

/// The name of the plugin, and of the toolset that holds the host's tools.
pub const NAME: &str = "fusion";

/// The manifest comes last, so that Hermes never loads a copy that is half written.
pub(super) const FILES: &[(&str, &str)] = &[
    ("rules.md", include_str!("../../python/companion/rules.md")),
    ("agents.py", include_str!("../../python/companion/agents.py")),
    ("bridge.py", include_str!("../../python/companion/bridge.py")),
    ("commands.py", include_str!("../../python/companion/commands.py")),
    ("gateway.py", include_str!("../../python/companion/gateway.py")),
    ("hooks.py", include_str!("../../python/companion/hooks.py")),
    ("host_tools.py", include_str!("../../python/companion/host_tools.py")),
    ("internals.py", include_str!("../../python/companion/internals.py")),
    ("listing.py", include_str!("../../python/companion/listing.py")),
    ("processes.py", include_str!("../../python/companion/processes.py")),
    ("rewrites.py", include_str!("../../python/companion/rewrites.py")),
    ("__init__.py", include_str!("../../python/companion/__init__.py")),
    ("plugin.yaml", include_str!("../../python/companion/plugin.yaml")),
];
