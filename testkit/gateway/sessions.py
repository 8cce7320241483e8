"""The gateway's sessions: their queue of turns, their events, and their agent.

A session outlasts the gateway. Its MCP servers, and whatever a plugin holds in memory, do not.
`G/` stands for `hermes_agent/gateway/` in Hermes's repository.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import re
import secrets
import threading
from collections import deque
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from control import has_fault
from editor_servers import EditorServers, discover_profiles_servers
from hermes_cli import plugins
from hermes_cli.env_loader import load_hermes_dotenv
from hermes_cli.fallback_config import get_fallback_chain
from hermes_cli.runtime_provider import resolve_runtime_provider
from hermes_constants import parse_reasoning_effort, resolve_reasoning_config
from hermes_state import SessionDB
from plugin_api import PluginApi
from policy import SYSTEM_PROMPT, Policy, Refusal

if TYPE_CHECKING:
    from methods import Connection
    from turns import Turn

Json = dict[str, Any]

COUNTERS = ("input", "output", "cache_read", "cache_write", "reasoning", "prompt", "total")
STORED = ("connected", "agent_id", "receipts", "generation", "revision")
#: How many events are kept for a client that catches up.
REPLAY_LIMIT = 512


class Gateway:
    loop: asyncio.AbstractEventLoop

    def __init__(self, home: Path, traits: list[str]) -> None:
        self.home, self.traits = home, traits
        self.instance_id = secrets.token_hex(8)
        self.folder = home / "gateway-sessions"
        self.folder.mkdir(exist_ok=True)
        self.sessions: dict[str, Session] = {}
        self.db = SessionDB()
        load_hermes_dotenv(hermes_home=home)
        # With this, Hermes puts a dangerous command to the session's callback.
        os.environ["HERMES_GATEWAY_SESSION"] = "1"
        self.plugins = PluginApi(traits, self.db, self.client_env)
        discover_profiles_servers()

    def add(self, request_id: str, policy: Policy, servers: list[Json]) -> Session:
        """G/session_local.py. The same `request_id` gives the same session."""
        session_id = "local-" + hashlib.sha256(request_id.encode()).hexdigest()
        if session_id not in self.sessions:
            session = Session(self, session_id, policy)
            session.connected = session.servers.replace(servers)
            source = policy.request["source"]
            self.db.create_session(
                session.agent_id, source if source in ("tool", "oneshot") else "local"
            )
            self.sessions[session_id] = session
            session.save()
        return self.sessions[session_id]

    def session(self, session_id: str) -> Session:
        if session_id not in self.sessions:
            file = self.folder / f"{session_id}.json"
            if not re.fullmatch(r"local-[0-9a-f]{64}", session_id) or not file.exists():
                raise Refusal("not_found")
            stored = json.loads(file.read_text())
            session = Session(self, session_id, Policy(**stored.pop("policy")))
            vars(session).update(stored)
            for receipt in session.receipts.values():
                if receipt["status"] != "terminal":
                    receipt["status"] = "unknown"
            self.sessions[session_id] = session
        return self.sessions[session_id]

    def client_env(self, session_id: str) -> dict[str, str]:
        session = self.sessions.get(session_id)
        variables = session.policy.client_env if session else {}
        return {name: value for name, value in variables.items() if name != SYSTEM_PROMPT}

    def kill_commands(self) -> None:
        from tools.process_registry import process_registry

        process_registry.kill_all()


class Session:
    def __init__(self, gateway: Gateway, session_id: str, policy: Policy) -> None:
        self.gateway, self.id, self.policy = gateway, session_id, policy
        self.agent_id = session_id
        self.receipts: dict[str, Json] = {}
        self.generation = self.revision = self.sequence = 0
        self.events: deque[Json] = deque(maxlen=REPLAY_LIMIT)
        #: The id of each viewer's subscription.
        self.viewers: dict[Connection, str] = {}
        self.end_reason: str | None = None
        self.servers = EditorServers(session_id[-8:])
        self.connected: list[str] = []
        self.queue: list[Turn] = []
        self.turn: Turn | None = None
        self.agent: Any = None
        self.shows_reasoning = False

    def save(self) -> None:
        file = self.gateway.folder / f"{self.id}.json"
        if self.id not in self.gateway.sessions:
            return file.unlink()
        stored = {name: getattr(self, name) for name in STORED}
        file.write_text(json.dumps({**stored, "policy": asdict(self.policy)}, default=str))

    def has_fault(self, name: str) -> bool:
        """Faults in a session's settings strike only an editor's, as Hermes's own have."""
        return self.policy.is_editor and has_fault(self.gateway.home, name)

    def enabled_toolsets(self) -> list[str]:
        added = ["terminal"] if self.has_fault("more-tools") else []
        return sorted({*self.policy.toolsets, *(f"mcp-{name}" for name in self.connected), *added})

    def reasoning_config(self) -> Json | None:
        if self.policy.reasoning:
            return parse_reasoning_effort(self.policy.reasoning)
        return resolve_reasoning_config(self.policy.config, self.policy.model)

    def build_agent(self) -> Any:
        from run_agent import AIAgent

        policy, settings = self.policy, self.policy.config.get("agent") or {}
        runtime = resolve_runtime_provider(requested=policy.provider or None)
        return AIAgent(
            **{key: runtime.get(key) for key in ("provider", "api_mode", "base_url", "api_key")},
            model=policy.model,
            max_iterations=policy.request.get("max_turns", 90),
            reasoning_config=self.reasoning_config(),
            fallback_model=get_fallback_chain(policy.config) or None,
            enabled_toolsets=self.enabled_toolsets(),
            disabled_toolsets=settings.get("disabled_toolsets") or None,
            ephemeral_system_prompt=policy.client_env.get(SYSTEM_PROMPT)
            or settings.get("system_prompt"),
            platform="acp" if policy.is_editor else "cli",
            session_id=self.agent_id,
            session_db=self.gateway.db,
            quiet_mode=True,
        )

    def history(self) -> list[Json]:
        return self.gateway.db.get_messages_as_conversation(self.agent_id)

    def stats(self) -> Json:
        names = [*(f"{name}_tokens" for name in COUNTERS), "api_calls"]
        return {name: getattr(self.agent, f"session_{name}", 0) for name in names}

    def info(self) -> Json:
        """G/session_local.py: `local_session_info`. G/session_local_inventory.py adds the tools."""
        policy, home, level = self.policy, self.gateway.home, self.reasoning_config() or {}
        model = self.agent.model if self.agent else policy.model
        return {
            "source": policy.request["source"],
            "model": "another-model" if self.has_fault("other-model") else model,
            "provider": policy.provider,
            "api_mode": (policy.config.get("model") or {}).get("api_mode"),
            "lazy": self.agent is None,
            "cwd": str(home) if self.has_fault("other-folder") else policy.cwd,
            "reasoning_effort": "none"
            if level.get("enabled") is False
            else level.get("effort", ""),
            "yolo": policy.request.get("yolo", False),
            "title": (self.gateway.db.get_session(self.agent_id) or {}).get("title"),
            "enabled_toolsets": self.enabled_toolsets(),
            "launch_request": policy.request,
            **({"edit_approval_policy": "ask"} if policy.is_editor else {}),
        }

    def attach(self, viewer: Connection) -> Json:
        """G/session_controls.py: `resume`. A viewer that comes back cancels a pending close."""
        self.end_reason = None
        receipts = map(self.receipt, self.receipts)
        return {
            "session_id": self.id,
            "stored_session_id": self.agent_id,
            "info": self.info(),
            "running": self.turn is not None,
            "pending": [receipt for receipt in receipts if receipt["status"] != "terminal"],
            "prompts": self.turn.open_prompts() if self.turn else [],
            "revision": self.revision,
            "execution_generation": self.generation,
            "subscription_id": self.viewers.setdefault(viewer, secrets.token_hex(8)),
            "replay_epoch": self.gateway.instance_id,
            "last_sequence": self.sequence,
        }

    def detach(self, viewer: Connection, end_reason: str | None = None) -> None:
        if self.viewers.pop(viewer, None):
            self.end_reason = end_reason
            self.rest()

    def rest(self) -> None:
        """G/session_viewer_close.py. Only a reason ends a session, once idle and unwatched."""
        if self.viewers or self.turn:
            return
        self.servers.disconnect()
        if reason := self.end_reason:
            self.end_reason = self.agent = None
            self.gateway.db.end_session(self.agent_id, reason)
            plugins.invoke_hook("on_session_finalize", session_id=self.agent_id, platform="local")

    def receipt(self, admission_id: str, include_result: bool = False) -> Json:
        if admission_id not in self.receipts:
            raise Refusal("not_found")
        receipt = {"admission_id": admission_id, **self.receipts[admission_id]}
        return {key: value for key, value in receipt.items() if include_result or key != "result"}

    def publish(self, kind: str, payload: Json, admission_id: str) -> None:
        self.sequence += 1
        event = {
            "type": kind,
            "session_id": self.id,
            "seq": self.sequence,
            "replay_epoch": self.gateway.instance_id,
            "admission_id": admission_id,
            "execution_generation": self.generation,
            "payload": payload,
        }
        self.events.append(event)
        for viewer in self.viewers:
            viewer.send({"method": "event", "params": event})

    def events_since(self, epoch: str | None, sequence: int) -> Json:
        """`since` of a session's event stream. What is no longer whole is not given in part."""
        events = [event for event in self.events if event["seq"] > sequence]
        is_whole = epoch == self.gateway.instance_id and len(events) == self.sequence - sequence
        is_whole &= not has_fault(self.gateway.home, "no-replay")
        return {"events": events if is_whole else [], "snapshot_required": not is_whole}

    def lose_viewers(self, fault: str) -> None:
        for viewer in list(self.viewers):
            del self.viewers[viewer]
            if fault == "lost-socket":
                viewer.drop()
            else:
                gap = {"type": "session.replay_gap", "session_id": self.id, "payload": {}}
                viewer.send({"method": "event", "params": gap})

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
            self.gateway.db.reopen_session(self.agent_id)
            self.save()
            threading.Thread(target=self.turn.run).start()

    def cancel(self, admission_id: str) -> None:
        if self.turn and self.turn.id == admission_id:
            self.turn.cancel()
        elif self.receipt(admission_id)["status"] == "queued":
            self.queue = [turn for turn in self.queue if turn.id != admission_id]
            self.settle(admission_id, "interrupted", {})

    def settle(self, admission_id: str, outcome: str, result: Json, **completion: Any) -> None:
        """G/session_settlement_recovery.py. The event has `cancelled` for `interrupted`."""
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
        self.rest()
