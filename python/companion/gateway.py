"""The companion in a gateway, whose hooks are called for every session of the user's.

Before each prompt the host binds its session to its bridge. A hook for any other session costs a
few look-ups in memory. A binding outlasts its host, so that a turn which runs on alone can call
no tool, and is dropped once the gateway has ended the session.
"""

from __future__ import annotations

import hashlib
import sys
import time
from collections.abc import Callable
from typing import Any

from . import internals
from .bridge import Bridge
from .hooks import Facts, Hooks, call_of, file_tools_folder
from .rewrites import Rewrites

#: Hermes gives a hook 30 s. One that overruns is barred for a minute, in the user's sessions too.
WAIT_SECONDS = 25
#: How long a binding outlasts the end of its session, for a background review that still runs.
LINGER_SECONDS = 15 * 60
#: Where the bindings are kept in `sys`, which outlasts a reload of the plugins.
STATE = "fusion_hermes_bindings_by_id"
#: How the ids of the gateway's own sessions begin.
SESSION_PREFIX = "local-"
#: How the names of the host's tools begin in any session.
HOST_TOOLS = "mcp__editor_fusion_"
#: The facts that may name the session which a hook was called for.
ID_KEYS = ("conversation_id", "session_id", "task_id")
#: Task ids that many agents share.
SHARED_IDS = (None, "", "default", internals.SIDE_JOB)


def greet(params: Facts) -> Bridge:
    """Proves to the host that this release of the companion is in the gateway."""
    bridge = Bridge(params["address"], timeout=WAIT_SECONDS)
    bridge.ask("agent")
    return bridge


class Binding(Hooks):
    """One session of the host."""

    def __init__(self) -> None:
        self.background: set[str] = set()
        self.main_task: str | None = None
        self.main_session: str | None = None
        self.may_review = self.has_budget = False

    def await_turn(self, params: Facts, session_ids: set[str], moved: list[str]) -> None:
        self.bridge = greet(params)
        #: The names of `internals.FOR_WATCHING` that this Hermes lacks.
        self.moved = moved
        self.watches_responses = not moved
        self.has_budget = bool(self.bridge.welcome.get("has_budget"))
        if moved and self.has_budget:
            raise LookupError(f"a budget needs {', '.join(moved)}, which this Hermes no longer has")
        self.session_ids = session_ids
        self.is_restricted = bool(params["is_restricted"])
        #: What the gateway puts before the names of the host's tools, if it has any.
        self.host_prefix: str = params["host_prefix"] or ""
        self.review_tools: list[str] = params["review_tools"]
        self.variables: dict[str, str] = params["variables"]
        #: The SHA-256 of the prompt, until its turn has begun.
        self.awaited: str | None = params["prompt"]
        self.may_run = self.has_answered = False
        #: When the gateway ended the session.
        self.ended_at: float | None = None
        #: The user has gone on with the session, which is theirs from then on.
        self.is_released = False

    def has_expired(self) -> bool:
        is_long_over = self.ended_at and time.monotonic() - self.ended_at > LINGER_SECONDS
        return self.is_released or bool(is_long_over)

    def is_main(self, facts: Facts) -> bool:
        if task_id := facts.get("task_id"):
            return bool(task_id == self.main_task)
        return facts.get("session_id") == self.main_session

    def is_background(self, facts: Facts) -> bool:
        if facts.get("session_id") == self.main_session and not self.is_main(facts):
            self.background.add(facts["task_id"])
        return facts.get("task_id") in self.background

    def begin_turn(self, **facts: Any) -> None:
        # The last turn's background review may begin first. It has a task id of its own.
        is_sessions_own = facts.get("task_id") in self.session_ids
        if self.awaited and (is_sessions_own or digest_of_prompt(facts) == self.awaited):
            self.awaited = self.ended_at = None
            self.main_task, self.main_session = facts.get("task_id"), facts.get("session_id")
            orders = self.bridge.ask(
                "turn",
                has_tools=True,
                may_rewrite_reply=not self.moved and internals.has_hook("transform_llm_output"),
                moved_optional=self.moved,
            )
            self.may_run, self.may_review = orders["may_run"], orders["may_review"]
        elif is_sessions_own or self.is_main(facts):
            self.is_released = self.ended_at is not None or self.is_abandoned_without_rules()
            # The host's budget is for the host's turns.
            self.has_budget = False

    def is_abandoned_without_rules(self) -> bool:
        try:
            self.bridge.ask("agent")
        except OSError:
            return not self.is_restricted
        return False

    def check_call(self, **facts: Any) -> dict[str, str] | None:
        # Hermes may run the call if a hook raises, or blocks without a message.
        try:
            refusal = self.refusal(facts)
        except BaseException as error:
            refusal = f"Blocked, because Fusion could not be asked: {error!r}"
        return None if refusal is None else {"action": "block", "message": refusal}

    def refusal(self, facts: Facts) -> str | None:
        name = facts["tool_name"].removeprefix(self.host_prefix)
        # A review may outlast the host's session, so the host has decided on it in advance.
        if self.is_background(facts):
            is_allowed = self.may_review and name in self.review_tools
            return None if is_allowed else "Blocked, because Fusion allows a review no such call."
        if not self.may_run:
            return "Blocked, because Fusion has refused this turn."
        refusal: str | None = self.bridge.ask(
            "check",
            **call_of({**facts, "tool_name": name}),
            asked=None if facts.get("asked") == facts["args"] else facts.get("asked"),
            is_hosts=name != facts["tool_name"],
            folder=file_tools_folder(facts),
        )
        return refusal


class Bindings:
    """Tells which session of the host, if any, a hook was called for."""

    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        #: The binding for each id of a session, a sub-agent or a task. Each profile has its own.
        self.by_id: dict[str, Binding] = vars(sys).setdefault(STATE, {}).setdefault(__file__, {})
        #: The names of variables that Hermes asks us for.
        self.declared: set[str] = set()
        self.lists_host_tools = False
        for binding in list(self.by_id.values()):
            self.declare(binding.variables)

    def bind(self, params: Facts, *, session_id: str, **_: object) -> Facts:
        self.evict()
        earlier = self.by_id.get(session_id)
        # A binding from before a reload of the plugins is of another class.
        binding = earlier if isinstance(earlier, Binding) else Binding()
        moved = internals.moved(internals.FOR_WATCHING)
        binding.await_turn(params, {session_id, *params["other_ids"]}, moved)
        if not moved:
            internals.watch_responses(self.report_model_call)
        if binding.has_budget:
            internals.ask_before_calls(self.may_call_model)
        known = [id for id, other in list(self.by_id.items()) if other is earlier]
        self.by_id.update(dict.fromkeys([*known, *binding.session_ids], binding))
        if binding.host_prefix and not self.lists_host_tools:
            self.lists_host_tools = True
            internals.choose_searchable(
                lambda name: False if name.startswith(HOST_TOOLS) else None, list
            )
        return {"left_out": self.declare(binding.variables)}

    def declare(self, variables: dict[str, str]) -> list[str]:
        """Returns the names that Hermes does not let us set: its own, or another plugin's."""
        for name in variables.keys() - self.declared:
            try:
                self.ctx.register_session_env([name], self.variables_of)
            except (AttributeError, ValueError):
                continue
            self.declared.add(name)
        return sorted(variables.keys() - self.declared)

    def variables_of(self, session_id: str) -> dict[str, str] | None:
        binding = self.by_id.get(session_id)
        return binding.variables if binding else None

    def forward(self, hook: str) -> Callable[..., object]:
        def forwarded(**facts: Any) -> object:
            binding = self.find(facts)
            return binding.by_name()[hook](**facts) if binding else None

        return forwarded

    def report_model_call(self, **facts: Any) -> None:
        if binding := self.find(facts):
            binding.report_model_call(**facts)

    def may_call_model(self, **facts: Any) -> bool:
        binding = self.find(facts)
        # A binding from an earlier release of the companion has no budget.
        return not binding or not vars(binding).get("has_budget") or binding.may_call_model(**facts)

    def adopt_sub_agent(self, **facts: Any) -> None:
        if binding := self.by_id.get(facts.get("parent_session_id") or ""):
            self.by_id[facts["child_session_id"]] = binding

    def note_end(self, **facts: Any) -> None:
        """The gateway ends a session only while no turn of it runs."""
        session_id = facts.get("session_id") or ""
        binding = self.by_id.get(session_id)
        if binding and session_id in binding.session_ids:
            binding.ended_at = time.monotonic()
        self.evict()

    def evict(self) -> None:
        for id, binding in list(self.by_id.items()):
            if binding.has_expired():
                self.by_id.pop(id, None)

    def find(self, facts: Facts) -> Binding | None:
        """Code that `execute_code` runs brings only a task id, so each id seen is remembered."""
        if not self.by_id:
            return None
        ids = [facts[key] for key in ID_KEYS if facts.get(key) not in SHARED_IDS]
        binding = next(filter(None, map(self.by_id.get, ids)), None)
        if binding is None and not any(id.startswith(SESSION_PREFIX) for id in ids):
            binding = self.awaiting(facts)
        if binding is None:
            return None
        if binding.has_expired():
            self.evict()
            return None
        self.by_id.update(dict.fromkeys(ids, binding))
        if binding.is_main(facts) and facts.get("session_id"):
            # Compression may give the agent another id in the middle of a turn.
            binding.main_session = facts["session_id"]
            binding.session_ids.add(facts["session_id"])
        return binding

    def awaiting(self, facts: Facts) -> Binding | None:
        """Should a gateway give its agents ids of another kind, the prompt still tells our turn."""
        if "user_message" not in facts:
            return None
        waiting = {binding.awaited: binding for binding in list(self.by_id.values())}
        return waiting.get(digest_of_prompt(facts)) if any(waiting) else None


def digest_of_prompt(facts: Facts) -> str:
    message = facts.get("user_message")
    if isinstance(message, list):
        message = next((part.get("text") for part in message if "text" in part), None)
    return hashlib.sha256(str(message or "").strip().encode(errors="replace")).hexdigest()


def register(ctx: Any) -> None:
    bindings = Bindings(ctx)
    Rewrites(bindings.forward("pre_tool_call"), bindings.find).register(ctx)
    for hook in ("pre_llm_call", "post_tool_call", "post_api_request", "api_request_error"):
        ctx.register_hook(hook, bindings.forward(hook))
    ctx.register_hook("subagent_start", bindings.adopt_sub_agent)
    ctx.register_hook("on_session_finalize", bindings.note_end)
    # These come last, so that an answer proves that the hooks are in place.
    ctx.register_rpc("bind", bindings.bind)
    ctx.register_rpc("greet", lambda params, **_: bool(greet(params)))
