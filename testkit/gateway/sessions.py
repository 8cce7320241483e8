"""The gateway's sessions: what is frozen at their creation, their queue of turns, and their agent.

A session outlasts the gateway. Its MCP servers, and whatever a plugin holds in memory, do not.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hermes_cli import plugins
from hermes_cli.config import load_config
from hermes_cli.env_loader import load_hermes_dotenv
from hermes_cli.runtime_provider import resolve_runtime_provider
from hermes_cli.tools_config import _DEFAULT_OFF_TOOLSETS, _get_platform_tools
from hermes_constants import parse_reasoning_effort
from hermes_state import SessionDB
from tools import mcp_tool
from toolsets import validate_toolset

if TYPE_CHECKING:
    from turns import Turn

Json = dict[str, Any]

COUNTERS = ("input", "output", "cache_read", "cache_write", "reasoning", "prompt", "total")
STORED = (
    "request",
    "route",
    "prompt",
    "toolsets",
    "agent_id",
    "receipts",
    "generation",
    "revision",
)


class Refusal(Exception):
    def __init__(self, reason: str, **data: str) -> None:
        self.data = {"reason": reason, **data}


class Gateway:
    loop: asyncio.AbstractEventLoop

    def __init__(self, home: Path, traits: list[str]) -> None:
        self.home, self.traits = home, traits
        self.folder = home / "gateway-sessions"
        self.folder.mkdir(exist_ok=True)
        self.sessions: dict[str, Session] = {}
        self.plugin_methods: dict[str, Callable[..., Any]] = {}
        self.db = SessionDB()
        load_hermes_dotenv(hermes_home=home)
        # With this, Hermes puts a dangerous command to the session's callback.
        os.environ["HERMES_GATEWAY_SESSION"] = "1"
        if "plugin-rpc" in traits:
            plugins.PluginContext.register_rpc = lambda context, name, handler: (
                self.plugin_methods.update({f"plugin.{context.manifest.name}.{name}": handler})
            )
        if "conversation-id" in traits:
            self.tell_hooks_the_conversation()
        plugins.discover_plugins()
        mcp_tool.discover_mcp_tools()

    def tell_hooks_the_conversation(self) -> None:
        invoke = plugins.PluginManager.invoke_hook

        def invoke_hook(manager: Any, hook: str, **facts: Any) -> Any:
            if hook in ("pre_tool_call", "post_tool_call"):
                root = facts.get("session_id") or ""
                while parent := (self.db.get_session(root) or {}).get("parent_session_id"):
                    root = parent
                facts["conversation_id"] = root
            return invoke(manager, hook, **facts)

        plugins.PluginManager.invoke_hook = invoke_hook

    def create(self, session_id: str, request: Json) -> None:
        session = Session(self, session_id)
        session.freeze(request)
        self.sessions[session_id] = session

    def session(self, session_id: str) -> Session:
        if session_id not in self.sessions:
            session = Session(self, session_id)
            if not re.fullmatch(r"local-[0-9a-f]{64}", session_id) or not session.file.exists():
                raise Refusal("not_found")
            vars(session).update(json.loads(session.file.read_text()))
            for receipt in session.receipts.values():
                if receipt["status"] != "terminal":
                    receipt["status"] = "unknown"
            self.sessions[session_id] = session
        return self.sessions[session_id]

    def kill_commands(self) -> None:
        from tools.process_registry import process_registry

        process_registry.kill_all()


class Session:
    def __init__(self, gateway: Gateway, session_id: str) -> None:
        self.gateway, self.id = gateway, session_id
        self.file = gateway.folder / f"{session_id}.json"
        self.agent_id = secrets.token_hex(8) if "foreign-ids" in gateway.traits else session_id
        self.receipts: dict[str, Json] = {}
        self.generation = self.revision = self.sequence = 0
        self.viewers: set[Callable[[Json], None]] = set()
        self.servers: list[Json] = []
        self.connected: list[str] = []
        self.queue: list[Turn] = []
        self.turn: Turn | None = None
        self.agent: Any = None
        self.shows_reasoning = False

    def save(self) -> None:
        self.file.write_text(json.dumps({name: getattr(self, name) for name in STORED}))

    def freeze(self, request: Json) -> None:
        config = load_config()
        if "reasoning" in request and parse_reasoning_effort(request["reasoning"]) is None:
            raise Refusal("invalid_params", field="reasoning", detail="not a known effort level")
        if (asked := request.get("toolsets")) is None:
            toolsets = _get_platform_tools(config, "cli")
        else:
            for name in asked:
                if name != "no_mcp" and not validate_toolset(name):
                    raise Refusal("invalid_params", field="toolsets", detail=f"unknown: {name}")
            # The list is not exact: plugins' toolsets join it, and MCP servers unless it says no.
            added = {key for key, *_ in plugins.get_plugin_toolsets()} - _DEFAULT_OFF_TOOLSETS
            toolsets = {*asked, *added} - {"no_mcp"}
            toolsets.update(() if "no_mcp" in asked else config.get("mcp_servers") or ())
        self.toolsets = sorted(toolsets)
        self.prompt = request.pop("client_env", {}).get("HERMES_EPHEMERAL_SYSTEM_PROMPT")
        self.route = {
            "model": request.get("model") or config["model"].get("default"),
            "provider": request.get("provider") or config["model"].get("provider"),
        }
        self.connect(request.pop("editor", {}).get("mcp_servers", []))
        self.request = request
        self.save()

    def connect(self, servers: list[Json]) -> None:
        """Replaces the editor's MCP servers. One that does not answer is left out in silence."""
        if len(servers) > 16:
            raise Refusal("invalid_params", field="editor.mcp_servers", detail="at most 16 servers")
        for name in self.connected:
            mcp_tool._run_on_mcp_loop(mcp_tool._servers.pop(name).shutdown())
        configs = {}
        for server in servers:
            config = {key: server[key] for key in ("command", "args", "url") if key in server}
            for key in {"env", "headers"} & set(server):
                config[key] = {pair["name"]: pair["value"] for pair in server[key]}
            name = f"editor_{re.sub(r'[^A-Za-z0-9_]', '_', server['name'])}_{self.id[-8:]}"
            configs[name] = {**config, "connect_timeout": 5}
        mcp_tool.register_mcp_servers(configs)
        self.servers = servers
        self.connected = [name for name in configs if name in mcp_tool._servers]

    def mutate(self, operation: str, payload: Json) -> None:
        if operation == "model" and {"model"} <= set(payload) <= {"model", "provider"}:
            self.route |= payload
        elif operation == "editor_mcp" and self.request["source"] == "acp":
            self.connect(payload["mcp_servers"])
        else:
            raise Refusal("invalid_params", field="operation")
        # The next turn builds another agent, whose usage starts from zero.
        self.agent = None
        self.revision += 1
        self.save()

    def enabled_toolsets(self) -> list[str]:
        return [*self.toolsets, *(f"mcp-{name}" for name in self.connected)]

    def build_agent(self) -> Any:
        from run_agent import AIAgent

        runtime = resolve_runtime_provider(requested=self.route["provider"])
        return AIAgent(
            **{key: runtime.get(key) for key in ("provider", "api_mode", "base_url", "api_key")},
            model=self.route["model"],
            max_iterations=self.request.get("max_turns", 90),
            reasoning_config=parse_reasoning_effort(self.request.get("reasoning", "")),
            enabled_toolsets=self.enabled_toolsets(),
            ephemeral_system_prompt=self.prompt,
            platform="acp" if self.request["source"] == "acp" else "cli",
            session_id=self.agent_id,
            session_db=self.gateway.db,
            quiet_mode=True,
            tool_delay=0,
        )

    def history(self) -> list[Json]:
        return self.gateway.db.get_messages_as_conversation(self.agent_id)

    def stats(self) -> Json:
        names = [*(f"{name}_tokens" for name in COUNTERS), "api_calls"]
        return {name: getattr(self.agent, f"session_{name}", 0) for name in names}

    def snapshot(self) -> Json:
        info = {
            "model": self.route["model"],
            "cwd": self.request["cwd"],
            "enabled_toolsets": self.enabled_toolsets(),
            "launch_request": self.request,
            "edit_approval_policy": "ask" if self.request["source"] == "acp" else None,
        }
        receipts = map(self.receipt, self.receipts)
        return {
            "session_id": self.id,
            "info": info,
            "running": self.turn is not None,
            "pending": [receipt for receipt in receipts if receipt["status"] != "terminal"],
            "prompts": [],
            "revision": self.revision,
            "execution_generation": self.generation,
            "subscription_id": secrets.token_hex(8),
            "replay_epoch": str(os.getpid()),
            "last_sequence": self.sequence,
        }

    def receipt(self, admission_id: str, include_result: bool = False) -> Json:
        if admission_id not in self.receipts:
            raise Refusal("not_found")
        receipt = {"admission_id": admission_id, **self.receipts[admission_id]}
        return {key: value for key, value in receipt.items() if include_result or key != "result"}

    def publish(self, kind: str, payload: Json, admission_id: str) -> None:
        self.sequence += 1
        event = {"type": kind, "session_id": self.id, "seq": self.sequence, "payload": payload}
        if kind != "session.replay_gap":
            event |= {"admission_id": admission_id, "execution_generation": self.generation}
        for send in self.viewers:
            send({"method": "event", "params": event})
        if kind == "session.replay_gap":
            self.viewers.clear()

    def admit(self, turn: Turn) -> None:
        self.receipts[turn.id] = {"status": "queued", "outcome": None, "execution_generation": None}
        self.queue.append(turn)
        self.gateway.loop.call_soon(self.start_next)

    def start_next(self) -> None:
        is_held_up = any(receipt["status"] == "unknown" for receipt in self.receipts.values())
        if self.queue and not self.turn and not is_held_up:
            self.turn = self.queue.pop(0)
            self.generation += 1
            self.receipts[self.turn.id] |= {
                "status": "started",
                "execution_generation": self.generation,
            }
            self.save()
            threading.Thread(target=self.turn.run).start()

    def cancel(self, admission_id: str) -> None:
        if self.turn and self.turn.id == admission_id:
            self.turn.cancel()
        elif self.receipt(admission_id)["status"] == "queued":
            self.queue = [turn for turn in self.queue if turn.id != admission_id]
            self.settle(admission_id, "interrupted", {})

    def settle(self, admission_id: str, outcome: str, result: Json, **completion: Any) -> None:
        self.receipts[admission_id] |= {"status": "terminal", "outcome": outcome, "result": result}
        if self.turn and self.turn.id == admission_id:
            self.turn = None
        self.revision += 1
        self.save()
        status = {"completed": "complete", "failed": "error"}.get(outcome, outcome)
        outcome = "cancelled" if outcome == "interrupted" else outcome
        payload = {"text": None, **completion, "outcome": outcome, "status": status}
        self.publish("message.complete", payload, admission_id)
        self.start_next()
