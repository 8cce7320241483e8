"""Shows the host a tool call both as the model made it and as the user's plugins have left it.

A plugin can rewrite a call in middleware, by editing `args` in a hook, or by returning `modify`.
So the call is noted before any of them, and checked once, after Hermes has run all the hooks.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from . import internals
from .hooks import Facts


class Rewrites:
    def __init__(
        self, check: Callable[..., object], is_ours: Callable[[Facts], object] = bool
    ) -> None:
        self.check = check
        #: Tells the host's calls from those of the user's own sessions, which a gateway has too.
        self.is_ours = is_ours
        #: The model's own arguments for each call that is on its way from middleware to the hooks.
        self.asked: dict[tuple[object, ...], Facts] = {}
        #: The `id` of the arguments of each call that will be checked after the hooks.
        self.postponed: set[int] = set()

    def register(self, ctx: Any) -> None:
        ctx.register_hook("pre_tool_call", self.check_unless_postponed)
        internals.wrap_tool_hooks(self.check_after_hooks)
        # 0.13 has no middleware.
        if hasattr(ctx, "register_middleware"):
            ctx.register_middleware("tool_request", self.note_request)

    def note_request(self, **facts: Any) -> None:
        if self.is_ours(facts):
            self.asked[_key(facts)] = facts["original_args"]

    def check_unless_postponed(self, **facts: Any) -> object:
        """No call goes unchecked, even if Hermes reaches its hooks by a way that is not wrapped."""
        return None if id(facts.get("args")) in self.postponed else self.check(**facts)

    def check_after_hooks(self, run_hooks: Callable[[], list[Any]], facts: Facts) -> list[Any]:
        if not self.is_ours(facts):
            return run_hooks()
        args = facts["args"]
        asked = self.asked.pop(_key(facts), None) or deepcopy(args)
        self.postponed.add(id(args))
        try:
            directives = run_hooks()
        finally:
            self.postponed.discard(id(args))
        for directive in directives:
            match directive:
                case {"action": "modify", "args": dict(changes)}:
                    args = {**args, **changes}
        # The refusal goes first, because 0.19 obeys only the first directive.
        return [self.check(**{**facts, "args": args}, asked=asked), *directives]


def _key(facts: Facts) -> tuple[object, ...]:
    return tuple(facts.get(name) or "" for name in ("task_id", "tool_call_id", "tool_name"))
