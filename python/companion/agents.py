"""Builds the agent of `hermes acp`, and the doctor's trial agent, with the code of `hermes chat`.

ACP's own builder passes over much of a profile: disabled toolsets, fallbacks, the persona, the
reasoning effort. The builder of `chat` honours each key, those of later releases too.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
import threading
from typing import Any

from . import internals, processes
from .bridge import Bridge
from .host_tools import TOOLSET

#: The host tells the causes of a failed start apart by these openings.
NO_PROVIDER = "No LLM provider configured."
NO_AGENT = "Failed to initialize agent:"
NO_BUILDER = "Fusion's companion cannot build this release's agent:"


class _Printed(io.StringIO):
    """What Hermes prints, and the exception that it was handling as it printed the last of it."""

    error: BaseException | None = None

    def write(self, text: str) -> int:
        self.error = sys.exception()
        return super().write(text)


def build_for_acp(bridge: Bridge) -> None:
    def build(session_id: str, store: Any) -> Any:
        agent = _build(bridge, session_id, store, is_for_acp=True)
        _report_turn_ends(agent, bridge)
        bridge.ask("agent")
        threading.Thread(target=_exit_when_dismissed, args=[bridge], daemon=True).start()
        return agent

    internals.replace_acp_builder(build)


def check(bridge: Bridge) -> None:
    """Tells the doctor what a session would meet, without a turn or a model call."""
    problem = None
    try:
        _build(bridge, "fusion-check", None, is_for_acp=False)
    except RuntimeError as error:
        problem = str(error)
    moved = internals.moved(internals.FOR_TURNS, internals.FOR_BUILDING)
    optional = internals.moved(internals.OPTIONAL, internals.FOR_ACP if internals.has_acp() else {})
    bridge.tell("checked", problem=problem, moved=moved, moved_optional=optional)


def _build(bridge: Bridge, session_id: str, store: Any, *, is_for_acp: bool) -> Any:
    if moved := internals.moved(internals.FOR_BUILDING, internals.FOR_ACP if is_for_acp else {}):
        raise RuntimeError(f"{NO_BUILDER} it no longer has {', '.join(moved)}")
    # Hermes prints why it has failed, and under ACP stdout carries the protocol.
    with contextlib.redirect_stdout(_Printed()) as printed:
        try:
            chat = internals.Chat(session_id, store, TOOLSET, bridge.welcome["role"]["flags"])
            has_provider = chat.find_provider()
            agent = chat.build_agent() if has_provider else None
        except (AttributeError, TypeError) as error:
            raise RuntimeError(f"{NO_BUILDER} {error!r}") from error
    if agent is None:
        words = " ".join(printed.getvalue().split()).replace(NO_AGENT, "").strip()
        cause = f"{NO_AGENT} {printed.error or words}" if has_provider else f"{NO_PROVIDER} {words}"
        raise RuntimeError(cause)
    return agent


def _exit_when_dismissed(bridge: Bridge) -> None:
    """Waits until the host ends the session, or dies. Python's slow shutdown is left out."""
    processes.wait_for_dismissal(bridge)
    try:
        internals.end_session()
    finally:
        os._exit(0)


def _report_turn_ends(agent: Any, bridge: Bridge) -> None:
    """ACP answers a failed turn like any other, so the host is given Hermes's own result."""
    run = agent.run_conversation

    def run_and_report(*args: object, **options: object) -> Any:
        try:
            result = run(*args, **options)
        except Exception as error:
            bridge.tell("end", error=str(error))
            raise
        is_at_limit = str(result.get("turn_exit_reason")).startswith("max_iterations_reached")
        error_words = result.get("error") or ("" if result.get("failed") else None)
        text = result.get("final_response")
        bridge.tell("end", text=text, error=error_words, is_at_limit=is_at_limit)
        return result

    agent.run_conversation = run_and_report
