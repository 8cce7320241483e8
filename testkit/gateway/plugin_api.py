"""What a gateway offers to plugins, added to a Hermes that has none."""

import re
import shlex
from collections.abc import Callable
from typing import Any

from gateway.session_context import get_session_env
from hermes_cli import plugins
from tools.environments.base import BaseEnvironment
from tools.process_registry import ProcessRegistry

Resolver = Callable[[str], dict[str, str] | None]


class PluginApi:
    def __init__(self, traits: list[str], db: Any, client_env: Callable[[str], Any]) -> None:
        self.db, self.client_env = db, client_env
        self.methods: dict[str, Callable[..., Any]] = {}
        self.resolvers: dict[str, Resolver] = {}
        if "plugin-rpc" in traits:
            # hermes_agent/hermes_cli/plugin_rpc.py
            plugins.PluginContext.register_rpc = lambda context, name, handler: (
                self.methods.update({f"plugin.{context.manifest.name}.{name}": handler})
            )
        if "session-env" in traits:
            plugins.PluginContext.register_session_env = lambda _, names, resolver: (
                self.register_session_env(list(names), resolver)
            )
        if "conversation-id" in traits:
            self.tell_hooks_the_conversation()
        if "foreign-ids" in traits:
            self.tell_hooks_foreign_ids()
        self.give_commands_their_variables()
        plugins.discover_plugins()

    def reload(self) -> None:
        """gateway/run_plugin_rewire.py: every plugin is unloaded, and then loaded again."""
        self.methods.clear()
        self.resolvers.clear()
        plugins.discover_plugins(force=True)

    def register_session_env(self, names: list[str], resolver: Resolver) -> None:
        """As in Hermes's function of this name: one resolver for a name, and none of its own."""
        for name in names:
            if not re.fullmatch(r"(?!HERMES_)[A-Z_][A-Z0-9_]{0,127}", name, re.IGNORECASE):
                raise ValueError("session env names must be valid names outside HERMES_*")
            if name in self.resolvers:
                raise ValueError(f"session env {name!r} is already registered")
        self.resolvers |= dict.fromkeys(names, resolver)

    def give_commands_their_variables(self) -> None:
        wrap, spawn = BaseEnvironment._wrap_command, ProcessRegistry.spawn_local

        def wrap_command(shell: Any, command: str, cwd: str) -> str:
            # The shell's snapshot, which is written after the command, has no declared name.
            forget = f"status=$?; unset {' '.join(self.resolvers)}; (exit $status)"
            return wrap(shell, f"{self.with_variables(command)}\n{forget}", cwd)

        def spawn_in_background(registry: Any, command: str, **options: Any) -> Any:
            return spawn(registry, self.with_variables(command), **options)

        BaseEnvironment._wrap_command = wrap_command
        ProcessRegistry.spawn_local = spawn_in_background

    def with_variables(self, command: str) -> str:
        variables = self.client_env(get_session_env("HERMES_SESSION_KEY"))
        for name, resolver in self.resolvers.items():
            if name in (values := resolver(get_session_env("HERMES_SESSION_ID")) or {}):
                variables[name] = values[name]
        lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        return "\n".join([*lines, command])

    def tell_hooks_the_conversation(self) -> None:
        invoke = plugins.PluginManager.invoke_hook

        def invoke_hook(manager: Any, hook: str, **facts: Any) -> Any:
            if hook in ("pre_tool_call", "post_tool_call"):
                root = facts.get("session_id") or ""
                while parent := self.parent_of(root):
                    root = parent
                facts["conversation_id"] = root
            return invoke(manager, hook, **facts)

        plugins.PluginManager.invoke_hook = invoke_hook

    def tell_hooks_foreign_ids(self) -> None:
        """No source shows this. It is the worst that a release could do to a plugin's ids."""
        invoke = plugins.PluginManager.invoke_hook

        def invoke_hook(manager: Any, hook: str, **facts: Any) -> Any:
            foreign = {key: facts[key][::-1] for key in ("session_id", "task_id") if facts.get(key)}
            return invoke(manager, hook, **facts | foreign)

        plugins.PluginManager.invoke_hook = invoke_hook

    def parent_of(self, session_id: str) -> str | None:
        return (self.db.get_session(session_id) or {}).get("parent_session_id")
