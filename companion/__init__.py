"""Fusion's companion inside Hermes: it asks before each tool call, and reports what happens.

Every decision is made by the host. Without a bridge in the environment, nothing is registered.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

VARIABLE = "FUSION_HERMES_BRIDGE"
WIRE_VERSION = 1


class Bridge:
    """The host's loopback endpoint."""

    def __init__(self, address: str) -> None:
        self.port, _, self.token = address.partition(":")
        self.welcome: dict[str, Any] = {}
        # Commands can read this process's first environment, so what stood there works only once.
        with contextlib.suppress(Exception):
            self.welcome = self.ask("hello", version=WIRE_VERSION)
            self.token = self.welcome["token"]

    def ask(self, kind: str, **fields: object) -> Any:
        body = json.dumps({"type": kind, **fields}, ensure_ascii=False, default=str)
        with contextlib.closing(HTTPConnection("127.0.0.1", int(self.port))) as connection:
            headers = {"Authorization": f"Bearer {self.token}"}
            connection.request("POST", "/companion", body.encode(errors="replace"), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(response.read().decode(errors="replace") or response.reason)
            return json.load(response)

    def check(self, **call: Any) -> dict[str, str] | None:
        # Hermes runs the call if a hook raises, or blocks without a message.
        try:
            refusal = self.ask("check", **_pick(call, "tool_name args task_id tool_call_id"))
        except BaseException as error:
            refusal = f"Blocked, because Fusion could not be asked: {error!r}"
        return None if refusal is None else {"action": "block", "message": refusal}

    def reporter(self, kind: str, names: str) -> Callable[..., None]:
        def report(**facts: Any) -> None:
            with contextlib.suppress(Exception):
                self.ask(kind, **_pick(facts, names))

        return report

    def handler(self, name: str) -> Callable[..., str]:
        return lambda args, **_: str(self.ask("call", name=name, args=args))


def _pick(facts: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: facts[name] for name in names.split() if facts.get(name) is not None}


def register(ctx: Any) -> None:
    # Hermes may load its plugins again, when the variable is gone. `sys` outlasts this module.
    if address := os.environ.pop(VARIABLE, None):
        vars(sys)[VARIABLE] = Bridge(address)
    bridge: Bridge | None = vars(sys).get(VARIABLE)
    if bridge is None:
        return

    # Most of Hermes is yet to be imported, and the collector would take an eighth of that time.
    gc.set_threshold(50_000)
    ctx.register_hook("pre_tool_call", bridge.check)
    for hook, kind, names in (
        ("post_tool_call", "result", "tool_name args task_id tool_call_id result status"),
        ("post_api_request", "usage", "task_id usage"),
        ("api_request_error", "failure", "status_code error"),
        ("post_llm_call", "reply", "assistant_response"),
    ):
        ctx.register_hook(hook, bridge.reporter(kind, names))
    for tool in bridge.welcome.get("tools", ()):
        name = tool["name"]
        ctx.register_tool(name, bridge.welcome["toolset"], tool, bridge.handler(name))
    # Asked to preload this skill, a Hermes without the companion stops before its first call.
    if bridge.welcome:
        ctx.register_skill("rules", Path(__file__).with_name("rules.md"))
