"""Fusion's companion inside Hermes: it asks before each tool call, and reports what happens.

Every decision is made by the host. Without a bridge in the environment, it only waits for a
host to bind a session, where the process may be a gateway.
"""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path
from typing import Any

from . import acp, host_tools
from .bridge import Bridge
from .hooks import Hooks

VARIABLE = "FUSION_HERMES_BRIDGE"


def register(ctx: Any) -> None:
    # Hermes may load its plugins again, when the variable is gone. `sys` outlasts this module.
    if address := os.environ.pop(VARIABLE, None):
        vars(sys)[VARIABLE] = Bridge(address)
    bridge: Bridge | None = vars(sys).get(VARIABLE)
    if bridge is None:
        if hasattr(ctx, "register_rpc"):
            # No other Hermes needs this module, or the libraries that it loads.
            from . import gateway

            gateway.register(ctx)
        return

    # Most of Hermes is yet to be imported, and the collector would take an eighth of that time.
    gc.set_threshold(50_000)
    # The hooks come first: if the host cannot be reached, they block every tool call.
    for name, hook in Hooks(bridge).by_name().items():
        ctx.register_hook(name, hook)
    if not bridge.welcome:
        return
    host_tools.register(ctx, bridge)
    if bridge.welcome["acp_agent"]:
        acp.build_agents_as_chat_does(bridge)
    else:
        # Asked to preload this skill, a `chat` without the companion stops before its first call.
        ctx.register_skill("rules", Path(__file__).with_name("rules.md"))
    bridge.tell("loaded")
