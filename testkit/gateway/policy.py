"""What a session is created with, and the refusals that creation can meet.

`G/` stands for `hermes_agent/gateway/` in Hermes's repository.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.coding_context import coding_selection
from hermes_cli.tools_config import _get_platform_tools
from hermes_constants import parse_reasoning_effort
from toolsets import resolve_toolset, validate_toolset

Json = dict[str, Any]

#: G/session_policy.py: `SURFACES`, and the part of `CREATE_FIELDS` that is played here.
SOURCES = ["acp", "cli", "gui", "oneshot", "tool", "tui"]
CREATE_FIELDS = """request_id source cwd model provider reasoning max_turns yolo toolsets editor
    client_env"""
#: hermes_agent/agent/session_client_env.py
CLIENT_ENV_LIMIT = 256 << 10
SYSTEM_PROMPT = "HERMES_EPHEMERAL_SYSTEM_PROMPT"


class Refusal(Exception):
    """G/session_controls.py: code 4001, with a reason and perhaps a field and a detail."""

    def __init__(self, reason: str, **data: str) -> None:
        super().__init__(reason)
        self.data = {"reason": reason, **data}


def require(holds: object, field: str, detail: str) -> None:
    if not holds:
        raise Refusal("invalid_params", field=field, detail=detail)


@dataclass
class Policy:
    #: The request as it was sent. It is never rewritten, whatever is changed later.
    request: Json
    #: The profile's `config.yaml` as it was at creation.
    config: Json
    cwd: str
    model: str
    provider: str
    reasoning: str | None
    toolsets: list[str]
    client_env: dict[str, str]

    @property
    def is_editor(self) -> bool:
        return self.request["source"] == "acp"


def build(params: Json, config: Json) -> Policy:
    """G/session_policy.py: `build_policy`."""
    request = {"source": "cli", **params}
    for name in request:
        require(name in CREATE_FIELDS.split(), f"params.{name}", "unknown create field")
    require(request["source"] in SOURCES, "source", "not a surface")
    cwd = request.get("cwd", str(Path.cwd()))
    require(Path(cwd).is_absolute() and Path(cwd).is_dir(), "cwd", "not an existing directory")
    if "reasoning" in request:
        require(parse_reasoning_effort(request["reasoning"]), "reasoning", "not a known level")
    request.pop("request_id", None)
    client_env = request.pop("client_env", {})
    size = len(json.dumps(client_env, ensure_ascii=False).encode())
    require(size <= CLIENT_ENV_LIMIT, "client_env", "too large")
    if "editor" in request:
        # G/session_local_editor.py. Viewers are shown only a fingerprint of the servers.
        require(request["source"] == "acp", "editor", "only accepted from an ACP launch")
        servers = checked_servers(request["editor"]["mcp_servers"])
        fingerprint = hashlib.sha256(json.dumps(servers).encode()).hexdigest()
        request["editor"] = {"mcp_servers": {"fingerprint": fingerprint}}
    # G/session_local_route.py and G/session_local.py: the gateway resolves an alias.
    if alias := (config.get("model_aliases") or {}).get(request.get("model")):
        request |= {"model": alias["model"], "model_requested": request["model"]}
    route = config["model"] if isinstance(config.get("model"), dict) else {}
    return Policy(
        request=request,
        config=config,
        cwd=cwd,
        model=request.get("model") or route.get("default") or "",
        provider=request.get("provider") or route.get("provider") or "",
        reasoning=request.get("reasoning"),
        toolsets=sorted(resolve_toolsets(request, config)),
        client_env=client_env,
    )


def resolve_toolsets(request: Json, config: Json) -> set[str]:
    """G/session_policy.py: `_resolve_toolsets`. An editor's session never reads the list for `cli`.

    A list that is asked for takes the place of the profile's, and so is not exact: plugins'
    toolsets join it, and the profile's MCP servers unless it names one or `no_mcp`.
    """
    platform = "acp" if request["source"] == "acp" else "cli"
    if (asked := request.get("toolsets")) is None:
        may_focus = request["source"] != "tool" and "cwd" in request
        focus = may_focus and coding_selection(platform=platform, cwd=request["cwd"], config=config)
        return set(focus or _get_platform_tools(config, platform))
    for name in asked:
        is_known = validate_toolset(name) or name in ("no_mcp", *(config.get("mcp_servers") or ()))
        require(is_known, "toolsets", f"unknown or invalid toolset name: {name!r}")
    enabled = _get_platform_tools({**config, "platform_toolsets": {platform: asked}}, platform)
    missing = tools_of(asked) - tools_of(enabled)
    require(not missing, "toolsets", f"not available on this surface: {', '.join(sorted(missing))}")
    return enabled


def tools_of(toolsets: Any) -> set[str]:
    return {tool for name in toolsets for tool in resolve_toolset(name)}


def checked_servers(servers: list[Json]) -> list[Json]:
    """G/session_local_mcp.py: `validate_servers`."""
    field = "editor.mcp_servers"
    require(len(servers) <= 16, field, "at most 16 servers")
    require(len(json.dumps(servers)) <= 64 << 10, field, "the list exceeds 65536 bytes")
    require(len({server["name"] for server in servers}) == len(servers), field, "duplicate server")
    return servers
