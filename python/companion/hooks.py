"""Hermes's hooks: they prove to the host where a turn runs, ask about calls, and report on them."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from . import commands, host_tools, internals
from .bridge import Bridge
from .listing import Listing

Facts = dict[str, Any]

#: The tools with which Hermes saves what it has learnt.
SAVING = {"memory", "skill_manage"}
#: What Hermes adds to the system prompt for `rules.md`, which is of no use to the model.
PROOF_SKILL = re.compile(
    r'\s*\[[^\n]*"fusion:rules".*?End of fusion:rules\.(\s*\[Skill directory: [^\n]*\n[^\n]*)?',
    re.DOTALL,
)


class Hooks:
    """Follows the turns of one agent, with its sub-agents and its background review."""

    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        self.listing = Listing(bridge)
        self.has_adjusted_commands = False
        #: The task ids of Hermes's background reviews, which belong to no turn.
        self.background: set[str] = set()
        #: Whether the agent's last model call ended in a whole answer.
        self.has_answered = False
        #: Whether model calls are reported from inside Hermes, and not by `post_api_request`.
        self.watches_responses = False
        self.has_budget = bool(bridge.welcome.get("has_budget"))

    def by_name(self) -> dict[str, Callable[..., object]]:
        return {
            "pre_llm_call": self.begin_turn,
            "pre_tool_call": self.check_call,
            "post_tool_call": self.report_result,
            "post_api_request": self.note_answer,
            "api_request_error": self.report_failure,
            "post_llm_call": self.report_reply,
            "on_session_finalize": lambda **_: self.bridge.tell("agent"),
        }

    def is_main(self, facts: Facts) -> bool:
        """Whether a hook was called for the host's agent. 0.13 gives some hooks no task id."""
        if (agent := internals.main_agent()) is None:
            return False
        if task_id := facts.get("task_id"):
            return bool(task_id == internals.task_id(agent))
        return bool(facts.get("session_id") == agent.session_id)

    def is_background(self, facts: Facts) -> bool:
        """A review has the agent's session id and a task id of its own. A sub-agent has neither."""
        agent = internals.main_agent()
        if agent and facts.get("session_id") == agent.session_id and not self.is_main(facts):
            self.background.add(facts["task_id"])
        return facts.get("task_id") in self.background

    def begin_turn(self, **facts: Any) -> None:
        """Tells the host that the turn runs here, before its first model call, and sets it up."""
        try:
            if moved := internals.moved(internals.FOR_TURNS):
                raise LookupError(f"this Hermes no longer has {', '.join(moved)}")
            if not self.is_main(facts):
                return None
            agent, self.has_answered = internals.main_agent(), False
            agent.tools = vars(agent).pop("withheld_tools", agent.tools)
            orders = self.bridge.ask(
                "turn",
                runtime=agent.api_mode,
                has_tools=self.listing.offer_host_tools(agent),
                may_rewrite_reply=internals.has_hook("transform_llm_output"),
                moved_optional=internals.moved(internals.OPTIONAL),
            )
            if orders["may_run"]:
                name_tool_results(facts["conversation_history"])
                return self.set_up(agent, orders)
        except Exception as error:
            self.bridge.tell("broken", reason=str(error))
            print(f"Fusion's companion could not begin the turn: {error!r}", file=sys.__stderr__)
        # Hermes goes on after a hook that raises, and this hook has no other way to refuse.
        os._exit(1)

    def set_up(self, agent: Any, orders: Facts) -> None:
        own = vars(agent).setdefault("profile_prompt", agent.ephemeral_system_prompt)
        parts = filter(None, (PROOF_SKILL.sub("", own or "").strip(), orders["instructions"]))
        agent.ephemeral_system_prompt = "\n\n".join(parts) or None
        self.listing.apply(agent, orders["also_listed"])
        if orders["is_without_tools"]:
            agent.withheld_tools, agent.tools = agent.tools, []
        if orders["confirms_commands"]:
            internals.confirm_dangerous_commands(partial(self.bridge.ask, "confirm"))
        if orders["may_edit_instructions"]:
            internals.allow_edits_of_instructions()
        self.watch_model_calls()
        if not self.has_adjusted_commands:
            self.has_adjusted_commands = True
            commands.adjust(orders["shell_prelude"], orders["refusal"])
        internals.set_effort(agent, orders["effort"])
        internals.compress_also_when(agent, lambda: self.bridge.ask("compress"))
        internals.watch_reviews(agent, self.report_review if orders["may_review"] else None)
        agent.reasoning_callback = self.streamer("thinking")
        agent.stream_delta_callback = self.streamer("text")

    def watch_model_calls(self) -> None:
        if not self.watches_responses:
            self.watches_responses = True
            internals.watch_responses(self.report_model_call)
            if self.has_budget:
                internals.ask_before_calls(self.may_call_model)

    def streamer(self, kind: str) -> Callable[[str | None], None]:
        return lambda text: self.bridge.tell(kind, text=text) if text else None

    def check_call(self, **facts: Any) -> dict[str, str] | None:
        # Hermes may run the call if a hook raises, or blocks without a message.
        try:
            name, asked = facts["tool_name"], facts.get("asked")
            refusal = self.bridge.ask(
                "check",
                **call_of(facts),
                asked=None if asked == facts["args"] else asked,
                is_hosts=name in self.bridge.tool_names and host_tools.is_hosts(name),
                is_background=self.is_background(facts),
                folder=file_tools_folder(facts),
            )
            if name == "delegate_task":
                internals.wait_for_sub_agents()
        except BaseException as error:
            refusal = f"Blocked, because Fusion could not be asked: {error!r}"
        return None if refusal is None else {"action": "block", "message": refusal}

    def report_result(self, **facts: Any) -> None:
        if facts.get("tool_name") in SAVING:
            result = str(facts.get("result"))
            self.bridge.tell("learning", step="result", **call_of(facts), result=result)
        # The host has ended a call that it blocked.
        if facts.get("status") != "blocked" and not self.is_background(facts):
            result = facts.get("result", "")
            text = result.get("text_summary") if isinstance(result, dict) else result
            self.bridge.tell("result", **call_of(facts), result=str(text))
            self.pass_on_comments(facts)

    def pass_on_comments(self, facts: Facts) -> None:
        """Hermes gives the model the user's comments together with this round's tool results."""
        if (agent := internals.main_agent()) and self.is_main(facts):
            for comment in self.bridge.ask("comments"):
                agent.steer(comment)

    def report_review(self, review: threading.Thread) -> None:
        def report_end() -> None:
            review.join()
            self.bridge.tell("learning", step="review_ended")

        # The turn has not ended yet, so the host knows before it could close the session.
        self.bridge.tell("learning", step="review_began")
        threading.Thread(target=report_end, daemon=True).start()

    def may_call_model(self, **facts: Any) -> bool:
        """Whether the host's budget pays for another call. After a no, the host ends the turn."""
        price = internals.estimate_cost(facts, {"input_tokens": 1, "output_tokens": 1})
        try:
            return bool(
                self.bridge.ask("afford", unpriced=facts["model"] if price is None else None)
            )
        except Exception:
            return False

    def note_answer(self, **facts: Any) -> None:
        if self.is_main(facts):
            has_text = bool(facts.get("assistant_content_chars"))
            self.has_answered = has_text and facts.get("finish_reason") == "stop"
        if not self.watches_responses:
            self.report_model_call(**facts)

    def report_model_call(self, **facts: Any) -> None:
        if self.is_background(facts):
            self.bridge.tell("learning", step="review_call", usage=facts.get("usage"))
            return
        model = facts.get("model") if self.is_main(facts) else None
        usage = facts.get("usage")
        task_id, cost = facts.get("task_id"), internals.estimate_cost(facts, usage or {})
        self.bridge.tell("model_call", task_id=task_id, usage=usage, cost=cost, model=model)

    def report_failure(self, **facts: Any) -> None:
        if self.is_main(facts):
            self.has_answered = False
            status, reason = facts.get("status_code"), facts.get("reason")
            message = facts["error"].get("message")
            self.bridge.tell("failure", status=status, reason=reason, message=message)

    def report_reply(self, **facts: Any) -> None:
        # Unless the model has answered, the text is a notice of Hermes's own.
        if self.is_main(facts) and self.has_answered:
            self.bridge.tell("reply", text=facts["assistant_response"])


def name_tool_results(history: list[Facts]) -> None:
    """Hermes sends a tool's result with the tool's name, but loads it from its store without. A
    session that a new process takes up would then miss the provider's cache."""
    for message in history:
        if message.get("role") == "tool" and "name" not in message and message.get("tool_name"):
            as_first_sent = {"role": "tool", "name": message["tool_name"], **message}
            message.clear()
            message.update(as_first_sent)


def call_of(facts: Facts) -> Facts:
    return {name: facts.get(name) for name in ("tool_name", "args", "task_id", "tool_call_id")}


def file_tools_folder(facts: Facts) -> str | None:
    """The folder from which the call's relative paths start, if it can have any paths."""
    task_id, names = facts.get("task_id") or "default", set(facts.get("args") or ())
    if names & {"command", "data"}:
        return internals.shell_folder(task_id)
    if names & {"output_path", "patch", "path", "workdir"} or facts["tool_name"] == "search_files":
        return internals.file_tools_folder(task_id)
    return None
