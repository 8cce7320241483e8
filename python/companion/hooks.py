"""Hermes's hooks: they prove to the host where a turn runs, ask about calls, and report on them."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import host_tools, review
from .bridge import Bridge

Facts = dict[str, Any]


class Hooks:
    """Follows the turns of one agent, with its sub-agents and its background review."""

    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        #: The task ids of Hermes's background reviews, which belong to no turn.
        self.background: set[str] = set()
        #: Whether the agent's last model call ended in a whole answer.
        self.has_answered = False

    def by_name(self) -> dict[str, Callable[..., object]]:
        return {
            "pre_llm_call": self.begin_turn,
            "pre_tool_call": self.check_call,
            "post_tool_call": self.report_result,
            "post_api_request": self.report_model_call,
            "api_request_error": self.report_failure,
            "post_llm_call": self.report_reply,
            "on_session_finalize": lambda **_: self.bridge.tell("agent"),
        }

    def agent(self) -> Any:
        """The agent that takes the host's prompts, if it lives in this process."""
        return getattr(sys.modules.get("cli"), "_active_agent_ref", None)

    def is_main(self, facts: Facts) -> bool:
        """Whether a hook was called for that agent. Older releases give some hooks no task id."""
        if (agent := self.agent()) is None:
            return False
        if task_id := facts.get("task_id"):
            return bool(task_id == agent._current_task_id)
        return bool(facts.get("session_id") == agent.session_id)

    def is_background(self, facts: Facts) -> bool:
        """A review has the agent's session id and a task id of its own. A sub-agent has neither."""
        agent = self.agent()
        if agent and facts.get("session_id") == agent.session_id and not self.is_main(facts):
            self.background.add(facts["task_id"])
        return facts.get("task_id") in self.background

    def begin_turn(self, **facts: Any) -> None:
        """Tells the host that the turn runs here, before its first model call, and sets it up."""
        if not self.is_main(facts):
            return
        agent, self.has_answered = self.agent(), False
        try:
            has_tools = host_tools.make_callable(agent, self.bridge.tool_names)
            orders = self.bridge.ask("turn", runtime=agent.api_mode, has_tools=has_tools)
            if orders["may_run"]:
                return self.set_up(agent, orders)
        except Exception as error:
            print(f"Fusion's companion could not begin the turn: {error!r}", file=sys.__stderr__)
        # Hermes goes on after a hook that raises, and this hook has no way to refuse.
        os._exit(1)

    def set_up(self, agent: Any, orders: Facts) -> None:
        own = vars(agent).setdefault("profile_prompt", agent.ephemeral_system_prompt)
        parts = filter(None, (own, orders["instructions"]))
        agent.ephemeral_system_prompt = "\n\n".join(parts) or None
        if effort := import_module("hermes_constants").parse_reasoning_effort(orders["effort"]):
            agent.reasoning_config = effort
        self.compress_on_request(agent.context_compressor)
        review.allow(agent, self.bridge, orders["may_review"])
        # ACP streams by itself. On `chat`, the reasoning would be drawn in a box on stdout.
        if not self.bridge.welcome["acp_agent"]:
            agent.reasoning_callback = self.streamer("thinking")
            agent.stream_delta_callback = agent.stream_delta_callback or self.streamer("text")

    def compress_on_request(self, engine: Any) -> None:
        """Hermes asks its context engine before each model call. The host gets a say too."""
        if "should_compress" not in vars(engine):
            is_due = engine.should_compress
            engine.should_compress = lambda *args: is_due(*args) or self.bridge.ask("compress")

    def streamer(self, kind: str) -> Callable[[str | None], None]:
        return lambda text: self.bridge.tell(kind, text=text) if text else None

    def check_call(self, **facts: Any) -> dict[str, str] | None:
        # Hermes may run the call if a hook raises, or blocks without a message.
        try:
            name = facts["tool_name"]
            refusal = self.bridge.ask(
                "check",
                **call_of(facts),
                is_hosts=name in self.bridge.tool_names and host_tools.is_hosts(name),
                is_background=self.is_background(facts),
                folder=file_tools_folder(facts),
            )
            if name == "delegate_task":
                _wait_for_sub_agents()
        except BaseException as error:
            refusal = f"Blocked, because Fusion could not be asked: {error!r}"
        return None if refusal is None else {"action": "block", "message": refusal}

    def report_result(self, **facts: Any) -> None:
        # The host has ended a call that it blocked.
        if facts.get("status") != "blocked" and not self.is_background(facts):
            self.bridge.tell("result", **call_of(facts), result=str(facts.get("result", "")))

    def report_model_call(self, **facts: Any) -> None:
        if self.is_background(facts):
            return
        model = None
        if self.is_main(facts):
            has_text = bool(facts.get("assistant_content_chars"))
            self.has_answered = has_text and facts.get("finish_reason") == "stop"
            model = facts.get("model")
        usage = facts.get("usage")
        self.bridge.tell("model_call", task_id=facts.get("task_id"), usage=usage, model=model)

    def report_failure(self, **facts: Any) -> None:
        if self.is_main(facts):
            self.has_answered = False
            status, reason = facts.get("status_code"), facts.get("reason")
            message = facts["error"].get("message")
            self.bridge.tell("failure", status=status, reason=reason, message=message)

    def report_reply(self, **facts: Any) -> None:
        # Otherwise the text is Hermes's own notice.
        if self.is_main(facts) and self.has_answered:
            self.bridge.tell("reply", text=facts["assistant_response"])


def call_of(facts: Facts) -> Facts:
    return {name: facts.get(name) for name in ("tool_name", "args", "task_id", "tool_call_id")}


def file_tools_folder(facts: Facts) -> str | None:
    """Where a file tool starts a relative path: in the shell's folder, which `cd` moves."""
    if facts["tool_name"] == "search_files" or {"path", "patch", "workdir"} & set(
        facts.get("args") or ()
    ):
        with contextlib.suppress(Exception):
            resolve = import_module("tools.file_tools")._resolve_path_for_task
            return str(resolve(".", facts.get("task_id") or "default"))
    return None


def _wait_for_sub_agents() -> None:
    """Hermes would send a sub-agent to the background, and end the turn without its result."""
    with contextlib.suppress(ImportError):
        context: Any = import_module("gateway.session_context")
        context.async_delivery_supported = lambda: False
