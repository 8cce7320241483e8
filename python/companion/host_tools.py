"""Offers the host's tools to the model, under the names that the host's prompts use."""

from __future__ import annotations

from typing import Any

from . import internals
from .bridge import Bridge

TOOLSET = "fusion"


class Handler:
    """Runs one tool in the host."""

    def __init__(self, bridge: Bridge, name: str) -> None:
        self.bridge, self.name = bridge, name

    def __call__(self, args: dict[str, Any], **_: object) -> object:
        output = self.bridge.ask("call", name=self.name, args=args)
        if not output["images"]:
            return output["text"]
        images = [{"type": "image_url", "image_url": {"url": url}} for url in output["images"]]
        # Hermes gives the summary to a model that cannot see images.
        return {
            "_multimodal": True,
            "content": [{"type": "text", "text": output["text"]}, *images],
            "text_summary": output["text"],
        }


def register(ctx: Any, bridge: Bridge) -> None:
    for tool in bridge.welcome["tools"]:
        ctx.register_tool(tool["name"], TOOLSET, tool, Handler(bridge, tool["name"]))
    if bridge.tool_names:
        internals.keep_listed(bridge.tool_names.__contains__)


def is_hosts(name: str) -> bool:
    """Whether a call of this name reaches the host. Hermes keeps its own tool where names clash."""
    return isinstance(internals.tool_handler(name), Handler)


def make_callable(agent: Any, names: set[str]) -> bool:
    """Lets the model call each tool by name, even from behind `tool_search`. False if it cannot."""
    if names and TOOLSET not in (agent.disabled_toolsets or ()):
        if TOOLSET not in agent.enabled_toolsets:
            _add_toolset(agent, {name for name in names if is_hosts(name)})
        if "tool_search" in agent.valid_tool_names:
            agent.valid_tool_names |= names
    return all(name in agent.valid_tool_names for name in names if is_hosts(name))


def _add_toolset(agent: Any, names: set[str]) -> None:
    """Releases after 0.19 take the plugins' toolsets from their last run, which may lack ours."""
    missing = names - agent.valid_tool_names
    agent.enabled_toolsets = [*agent.enabled_toolsets, TOOLSET]
    agent.tools = [*agent.tools, *internals.tool_definitions(missing)]
    agent.valid_tool_names |= missing
