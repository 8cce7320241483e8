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
from pathlib import Path
from threading import Thread
from types import ModuleType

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
    path = Path(os.environ["HERMES_BUNDLED_PLUGINS"], "fusion-runtime/fusion/__init__.py")
    spec = importlib.util.spec_from_file_location("fusion", path)
    assert spec and spec.loader
    module = sys.modules["fusion"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.register(context)


def pass_gate(command: str) -> None:
    call = {"tool_name": "terminal", "args": {"command": command}}
    assert context.hooks["pre_tool_call"](**call) is None
    context.hooks["post_tool_call"](**call, result="{}")


def answer(prompt: str) -> str:
    works: dict[str, Callable[[], object]] = {
        "tool": lambda: context.tools["fn_note"]({}),
        "gate": lambda: pass_gate(SHORT_LINE),
        "long": lambda: pass_gate(LONG_LINE),
    }
    bridge.ask("turn", has_tools=True)
    work = works.get(prompt.split()[-1])
    return str(statistics.median(timed(work) for _ in range(ROUNDS)) if work else start_ms)


if "--version" in sys.argv:
    # The host looks for Hermes's own plugins there, to put the companion beside them.
    libraries = Path(__file__).parents[1] / "lib/python/site-packages"
    print(f"Hermes Agent v9\nInstall directory: {libraries}")
    sys.exit()
if "acp" not in sys.argv:
    # The host asks what this Hermes can do. It has `chat`, and no gateway.
    print(*sys.argv, file=sys.stderr)
    sys.exit(0 if "chat" in sys.argv else 2)
# The companion looks into these modules.
for name, contents in {
    "acp_adapter.session": {},
    "hermes_cli.plugins": {"get_bundled_plugins_dir": Path, "invoke_hook": str},
    "tools.file_tools": {"_resolve_path_for_task": lambda *_: os.getcwd()},
    "tools.registry": {
        "registry": type("Registry", (), {"get_entry": str, "get_definitions": str})()
    },
}.items():
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(contents)
context = Context()
start_ms = timed(load_companion)
_, bridge = vars(sys)["fusion_hermes_companion"]
bridge.ask("agent")
Thread(target=lambda: bridge.tell("dismissal") or os._exit(0), daemon=True).start()
for line in sys.stdin:
    request = json.loads(line)
    for block in request["params"].get("prompt", ()):
        bridge.ask("end", text=answer(block["text"]))
    print(json.dumps({"id": request["id"], "result": {"sessionId": "bench"}}), flush=True)
