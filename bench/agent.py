"""A stand-in for `hermes acp` that times the bridge, where real Hermes would drown it in noise.

The prompt names what to time, and the reply is the median in milliseconds.
"""

import importlib.util
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

VARIABLE = "FUSION_HERMES_BRIDGE"
# With the long line, many more would pass the limit of a turn's output.
ROUNDS = 100
SHORT_LINE = "cd src && NODE_ENV=test npm test -- --run 2>&1 | tail -n 20; git status"
LONG_LINE = f"{SHORT_LINE}\n" * (100_000 // len(SHORT_LINE))


class Context:
    """What Hermes gives a plugin."""

    def __init__(self) -> None:
        self.hooks: dict[str, Callable[..., object]] = {}
        self.tools: dict[str, Callable[..., object]] = {}

    def register_hook(self, name: str, hook: Callable[..., object]) -> None:
        self.hooks[name] = hook

    def register_tool(self, name: str, _: str, __: object, run: Callable[..., object]) -> None:
        self.tools[name] = run

    def register_skill(self, *_: object) -> None:
        pass


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def load_companion() -> None:
    path = Path(os.environ["HERMES_HOME"], "plugins/fusion/__init__.py")
    spec = importlib.util.spec_from_file_location("fusion", path)
    assert spec and spec.loader
    module = sys.modules["fusion"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.register(context)


def call_mcp(method: str) -> None:
    url = urlsplit(server["url"])
    headers = {header["name"]: header["value"] for header in server["headers"]}
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": "fn_note"}}
    connection = HTTPConnection(url.netloc)
    connection.request("POST", url.path, json.dumps(message), headers)
    assert "result" in json.load(connection.getresponse())


def pass_gate(command: str) -> None:
    call = {"tool_name": "terminal", "args": {"command": command}}
    assert context.hooks["pre_tool_call"](**call) is None
    context.hooks["post_tool_call"](**call, result="{}")


def answer(prompt: str) -> str:
    works: dict[str, Callable[[], object]] = {
        "mcp": lambda: call_mcp("tools/call"),
        "tool": lambda: context.tools["fn_note"]({}),
        "gate": lambda: pass_gate(SHORT_LINE),
        "long": lambda: pass_gate(LONG_LINE),
    }
    if bridge := vars(sys).get(VARIABLE):
        bridge.ask("turn", has_tools=True)
    work = works.get(prompt.split()[-1])
    return str(statistics.median(timed(work) for _ in range(ROUNDS)) if work else start_ms)


def send(**message: object) -> None:
    print(json.dumps(message), flush=True)


context = Context()
server: dict[str, Any] = {}
start_ms = 0.0
if VARIABLE in os.environ:
    # The companion gives this class a method, which is never called here.
    sessions: Any = SimpleNamespace(SessionManager=type("SessionManager", (), {}))
    sys.modules["acp_adapter.session"] = sessions
    start_ms = timed(load_companion)
    vars(sys)[VARIABLE].ask("agent")
for line in sys.stdin:
    request = json.loads(line)
    for server in request["params"].get("mcpServers", ()):  # noqa: B007
        call_mcp("tools/list")
    for block in request["params"].get("prompt", ()):
        update = {
            "sessionUpdate": "agent_message_chunk",
            "content": {"text": answer(block["text"])},
        }
        send(method="session/update", params={"sessionId": "bench", "update": update})
    send(id=request["id"], result={"sessionId": "bench", "stopReason": "end_turn", "usage": {}})
