"""Tells the host while Hermes's background review runs, so that it is given time to finish."""

from __future__ import annotations

import threading
from typing import Any

from .bridge import Bridge

THREAD_NAME = "bg-review"


def allow(agent: Any, bridge: Bridge, is_allowed: bool) -> None:
    """Decides whether the turn that begins may end in a review."""
    start = getattr(type(agent), "_spawn_background_review", None)

    def start_and_watch(*args: object, **options: object) -> None:
        if not start or not is_allowed:
            return
        earlier = threading.enumerate()
        start(agent, *args, **options)
        for thread in threading.enumerate():
            if thread.name == THREAD_NAME and thread not in earlier:
                # The turn has not ended yet, so the host knows before it could close the session.
                bridge.tell("review", is_running=True)
                threading.Thread(target=_report_end, args=(thread, bridge), daemon=True).start()

    agent._spawn_background_review = start_and_watch


def _report_end(review: threading.Thread, bridge: Bridge) -> None:
    review.join()
    bridge.tell("review", is_running=False)
