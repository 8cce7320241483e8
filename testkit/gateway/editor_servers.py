"""The MCP servers that a client gives one session (hermes_agent/gateway/session_local_mcp.py)."""

import re
from importlib import import_module
from typing import Any

from tools import mcp_tool

Json = dict[str, Any]


def mcp_function(name: str, later_module: str) -> Any:
    """Later releases have split `tools.mcp_tool` up."""
    try:
        return getattr(import_module(later_module), name)
    except ImportError:
        return getattr(mcp_tool, name)


discover_profiles_servers = mcp_function("discover_mcp_tools", "tools.mcp_tool_discovery")
register = mcp_function("register_mcp_servers", "tools.mcp_tool_discovery")
run_on_loop = mcp_function("_run_on_mcp_loop", "tools.mcp_tool_loop")


class EditorServers:
    """They are held in memory only, so a client has to give them again after a restart."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.configs: dict[str, Json] = {}

    def replace(self, servers: list[Json]) -> list[str]:
        """Returns the names of those that answered. The others are left out in silence."""
        self.disconnect()
        self.configs = {}
        for server in servers:
            config = {key: server[key] for key in ("command", "args", "url") if key in server}
            for key in {"env", "headers"} & set(server):
                config[key] = {pair["name"]: pair["value"] for pair in server[key]}
            name = f"editor_{re.sub(r'[^A-Za-z0-9_]', '_', server['name'])}_{self.tag}"
            self.configs[name] = {**config, "connect_timeout": 5}
        return self.connect()

    def connect(self) -> list[str]:
        if missing := {n: c for n, c in self.configs.items() if n not in mcp_tool._servers}:
            register(missing)
        return [name for name in self.configs if name in mcp_tool._servers]

    def disconnect(self) -> None:
        for name in self.configs:
            if server := mcp_tool._servers.pop(name, None):
                run_on_loop(server.shutdown())
