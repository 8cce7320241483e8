"""The companion in a gateway, whose hooks are called for every session of the user's.

Before each prompt the host binds its session to its bridge. Hooks for any other session return at
once. A binding outlasts its host, so that a turn which runs on without it can call no tool.
"""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .bridge import Bridge
from .hooks import Facts, Hooks, call_of, file_tools_folder

#: Hermes gives a hook 30 s. One that overruns is barred for a minute, in the user's sessions too.
WAIT_SECONDS = 25
#: Where the bindings are kept in `sys`, which outlasts a reload of the plugins.
STATE = "fusion_hermes_bindings"
#: How the ids of the gateway's own sessions begin.
SESSION_PREFIX = "local-"
#: Task ids that many agents share.
SHARED_IDS = (None, "", "default")

#: A compressed conversation and a sub-agent each have a row that names their parent.
ANCESTORS = """
    WITH RECURSIVE line(id) AS (
        SELECT ? UNION SELECT parent_session_id FROM sessions JOIN line USING (id)
    ) SELECT id FROM line WHERE id IS NOT NULL"""


class Binding(Hooks):
    """One session of the host, for one prompt and whatever follows it."""

    def __init__(self, params: Facts) -> None:
        super().__init__(Bridge(params["address"], timeout=WAIT_SECONDS))
        self.is_restricted = bool(params["is_restricted"])
        #: What the gateway puts before the names of the host's tools, if it has any.
        self.host_prefix: str = params["host_prefix"] or ""
        #: The SHA-256 of the prompt, until its turn has begun.
        self.awaited: str | None = params["prompt"]
        self.may_run = True
        self.is_released = False
        self.main_task: str | None = None
        self.main_session: str | None = None

    def is_main(self, facts: Facts) -> bool:
        if task_id := facts.get("task_id"):
            return bool(task_id == self.main_task)
        return facts.get("session_id") == self.main_session

    def is_background(self, facts: Facts) -> bool:
        if facts.get("session_id") == self.main_session and not self.is_main(facts):
            self.background.add(facts["task_id"])
        return facts.get("task_id") in self.background

    def begin_turn(self, **facts: Any) -> None:
        is_awaited, self.awaited = self.awaited is not None, None
        if not is_awaited and facts.get("session_id") != self.main_session:
            return
        if is_awaited:
            self.main_task, self.main_session = facts.get("task_id"), facts.get("session_id")
            self.may_run = False
        try:
            if is_awaited:
                self.may_run = self.bridge.ask("turn", has_tools=True)["may_run"]
            else:
                self.bridge.ask("agent")
        except OSError:
            # The user goes on with a conversation that the host has left, and that had no rules.
            self.is_released = not is_awaited and not self.is_restricted

    def check_call(self, **facts: Any) -> dict[str, str] | None:
        # Hermes may run the call if a hook raises, or blocks without a message.
        try:
            refusal = "Blocked, because Fusion has refused this turn."
            if self.may_run:
                name = facts["tool_name"].removeprefix(self.host_prefix)
                refusal = self.bridge.ask(
                    "check",
                    **call_of({**facts, "tool_name": name}),
                    is_hosts=name != facts["tool_name"],
                    is_background=self.is_background(facts),
                    folder=file_tools_folder(facts),
                )
        except BaseException as error:
            refusal = f"Blocked, because Fusion could not be asked: {error!r}"
        return None if refusal is None else {"action": "block", "message": refusal}


class Bindings:
    """Tells which session of the host, if any, a hook was called for."""

    def __init__(self, store: Path) -> None:
        self.store = store
        bindings, owners = vars(sys).setdefault(STATE, {}).setdefault(str(store), ({}, {}))
        self.by_session: dict[str, Binding] = bindings
        #: The session that each id of an agent or a task has been found to belong to.
        self.owners: dict[str, str] = owners

    def bind(self, params: Facts, *, session_id: str, **_: object) -> Facts:
        binding = Binding(params)
        binding.bridge.ask("loaded")
        binding.bridge.ask("agent")
        self.by_session[session_id] = binding
        self.owners[session_id] = session_id
        return {"is_bound": True}

    def forward(self, hook: str) -> Callable[..., object]:
        def forwarded(**facts: Any) -> object:
            binding = self.find(facts) if self.by_session else None
            return binding.by_name()[hook](**facts) if binding and not binding.is_released else None

        return forwarded

    def adopt_sub_agent(self, **facts: Any) -> None:
        if owner := self.owners.get(facts.get("parent_session_id") or ""):
            self.owners[facts["child_session_id"]] = owner

    def find(self, facts: Facts) -> Binding | None:
        """Code that `execute_code` runs brings only a task id, so each id seen is remembered."""
        keys = ("conversation_id", "session_id", "task_id")
        ids = [facts[key] for key in keys if facts.get(key) not in SHARED_IDS]
        owner = self.owner_of(ids)
        if owner is None:
            line = self.ancestors(facts.get("session_id") or "")
            owner = self.owner_of(line)
            if owner is None and not any(id.startswith(SESSION_PREFIX) for id in ids + line):
                owner = self.awaiting(facts.get("user_message"))
        if owner is None:
            return None
        self.owners.update(dict.fromkeys(ids, owner))
        return self.by_session[owner]

    def owner_of(self, ids: list[str]) -> str | None:
        return next((self.owners[id] for id in ids if id in self.owners), None)

    def ancestors(self, session_id: str) -> list[str]:
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(
                sqlite3.connect(f"{self.store.as_uri()}?mode=ro", uri=True)
            ) as store,
        ):
            return [id for (id,) in store.execute(ANCESTORS, [session_id])]
        return []

    def awaiting(self, message: object) -> str | None:
        """Should a gateway give its agents ids of another kind, the prompt still tells our turn."""
        if isinstance(message, list):
            message = next((part.get("text") for part in message if "text" in part), None)
        if not isinstance(message, str):
            return None
        digest = hashlib.sha256(message.strip().encode(errors="replace")).hexdigest()
        bindings = list(self.by_session.items())
        return next((id for id, binding in bindings if binding.awaited == digest), None)


def register(ctx: Any) -> None:
    # This file is `plugins/fusion/gateway.py` in the profile.
    bindings = Bindings(Path(__file__).absolute().parents[2] / "state.db")
    hooks = "pre_llm_call pre_tool_call post_tool_call post_api_request api_request_error"
    for hook in hooks.split():
        ctx.register_hook(hook, bindings.forward(hook))
    ctx.register_hook("subagent_start", bindings.adopt_sub_agent)
    # It comes last, so that an answer proves that the hooks are in place.
    ctx.register_rpc("bind", bindings.bind)
