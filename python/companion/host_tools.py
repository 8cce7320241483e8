"""Offers the host's tools to the model, under the names that the host's prompts use."""

from __future__ import annotations

import contextlib
from importlib import import_module
from typing import Any

from .bridge import Bridge

TOOLSET = "fusion"


class Handler:
    """Runs one tool in the host."""

    def __init__(self, bridge: Bridge, name: str) -> None:
        self.bridge, self.name = bridge, name

    def __call__(self, args: dict[str, Any], **_: object) -> str:
        return str(self.bridge.ask("call", name=self.name, args=args))


def register(ctx: Any, bridge: Bridge) -> None:
    for tool in bridge.welcome["tools"]:
        ctx.register_tool(tool["name"], TOOLSET, tool, Handler(bridge, tool["name"]))
    if bridge.tool_names:
        # Older releases have no `tool_search`.
        with contextlib.suppress(Exception):
            _keep_listed(bridge.tool_names)


def is_hosts(name: str) -> bool:
    """Whether a call of this name reaches the host. Hermes keeps its own tool where names clash."""
    entry = import_module("tools.registry").registry.get_entry(name)
    return entry is not None and isinstance(entry.handler, Handler)


def make_callable(agent: Any, names: set[str]) -> bool:
    """Lets the model call each tool by name, even from behind `tool_search`. False if it cannot."""
    if names and TOOLSET not in (agent.disabled_toolsets or ()):
        if TOOLSET not in agent.enabled_toolsets:
            _add_toolset(agent, {name for name in names if is_hosts(name)})
        if "tool_search" in agent.valid_tool_names:
            agent.valid_tool_names |= names
    return all(name in agent.valid_tool_names for name in names if is_hosts(name))


def _add_toolset(agent: Any, names: set[str]) -> None:
    """Newer releases pick the plugins' toolsets by their last run, when we may have had none."""
    missing = names - agent.valid_tool_names
    agent.enabled_toolsets = [*agent.enabled_toolsets, TOOLSET]
    agent.tools = [*agent.tools, *import_module("tools.registry").registry.get_definitions(missing)]
    agent.valid_tool_names |= missing


def _keep_listed(names: set[str]) -> None:
    """Newer releases hide every plugin's tools, however few. Ours are taken out of that."""
    search: Any = import_module("tools.tool_search")
    if search.should_activate(search.load_config(), 1, 1_000_000):
        is_deferrable = search.is_deferrable_tool_name
        search.is_deferrable_tool_name = lambda name, *rest, **options: (
            name not in names and is_deferrable(name, *rest, **options)
        )
