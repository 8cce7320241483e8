"""Fusion's companion inside Hermes: it asks before each tool call, and reports what happens.

The host makes every decision. In a Hermes that the host did not start, the companion does nothing,
except that in a gateway it waits for a host to bind a session.
"""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path
from typing import Any

from . import agents, host_tools, internals, processes
from .bridge import Bridge
from .hooks import Hooks
from .rewrites import Rewrites

#: The port of the host's bridge, and a ticket for it.
ADDRESS = "FUSION_HERMES_BRIDGE"
#: Hermes's folder of bundled plugins, which the host has replaced, and the user's own value of it.
PLUGINS, USERS_PLUGINS = "HERMES_BUNDLED_PLUGINS", "FUSION_HERMES_USERS_PLUGINS"
#: The name under which the connection is kept in `sys`, which outlasts a reload of the plugins.
STATE = "fusion_hermes_companion"


def register(ctx: Any) -> None:
    if address := os.environ.pop(ADDRESS, None):
        vars(sys)[STATE] = (__file__, Bridge(address))
        _hide_plugin_folder_from_commands()
        processes.keep_in_session()
    if STATE not in vars(sys):
        if hasattr(ctx, "register_rpc"):
            # No other Hermes needs this module, or the libraries that it loads.
            from . import gateway

            gateway.register(ctx)
        return

    # The profile may hold a second copy of the companion. Only the first one to load takes part.
    first_copy, bridge = vars(sys)[STATE]
    if first_copy == __file__:
        try:
            _connect(ctx, bridge)
        except Exception as error:
            bridge.tell("broken", reason=repr(error))
            raise


def _connect(ctx: Any, bridge: Bridge) -> None:
    # Most of Hermes is yet to be imported, and the collector would take an eighth of that time.
    gc.set_threshold(50_000)
    # The hooks come first: if the host cannot be reached, they block every tool call.
    follower = Hooks(bridge)
    hooks = follower.by_name()
    Rewrites(hooks.pop("pre_tool_call")).register(ctx)
    for name, hook in hooks.items():
        ctx.register_hook(name, hook)
    if not bridge.welcome:
        return
    internals.before_each_turn(follower.watch_model_calls)
    host_tools.register(ctx, bridge)
    follower.listing.register()
    match bridge.welcome["role"]["name"]:
        case "acp":
            agents.build_for_acp(bridge)
        case "check":
            ctx.register_cli_command(
                "fusion-check", "", lambda _: None, lambda _: agents.check(bridge)
            )
        case _:
            # The host preloads this skill, so that a `chat` without the companion stops at once.
            ctx.register_skill("rules", Path(__file__).with_name("rules.md"))
            # Releases after 0.19 would list that skill for the model.
            internals.before_each_turn(lambda: internals.remove_skill("fusion:rules"))
            processes.end_orphans_with_host(bridge)
    bridge.tell("loaded")


def _hide_plugin_folder_from_commands() -> None:
    """A `hermes` that the model runs may be another install, and must get its own plugins."""
    if (users := os.environ.pop(USERS_PLUGINS, None)) is not None:
        internals.keep_bundled_plugins()
        os.environ.pop(PLUGINS, None)
        if users:
            os.environ[PLUGINS] = users
