"""Gives the model's commands the host's variables, and says why Hermes refuses one."""

from __future__ import annotations

from typing import Any

from . import internals


def adjust(prelude: str, refusal: str) -> None:
    """Call it once in a process. `refusal` holds `{reason}`."""

    def explain(verdict: dict[str, Any]) -> dict[str, Any]:
        # What Hermes never runs, and what the profile denies, has no pattern to approve.
        if verdict["approved"] or not verdict.get("pattern_key"):
            return verdict
        message = refusal.replace("{reason}", str(verdict.get("description")))
        facts = {name: verdict.get(name) for name in ("pattern_key", "description")}
        return {"approved": False, "message": message, **facts}

    if prelude:
        internals.begin_shells_with(prelude)
    if refusal:
        internals.revise_verdicts(explain)
