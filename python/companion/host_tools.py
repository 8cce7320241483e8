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


def is_hosts(name: str) -> bool:
    """Whether a call of this name reaches the host. Hermes keeps its own tool where names clash."""
    return isinstance(internals.tool_handler(name), Handler)
