"""Makes `hermes acp` build its agent with the code of `hermes chat`.

ACP's own builder passes over much of a profile: disabled toolsets, fallbacks, the persona, the
reasoning effort. Using the other builder honours each key, those of later releases too.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
from importlib import import_module
from typing import Any

from .bridge import Bridge
from .host_tools import TOOLSET

#: The host looks for these words in the error of a session that did not open.
NO_PROVIDER = "No LLM provider configured."
UNKNOWN_RELEASE = "Fusion's companion cannot build this release's agent:"


def build_agents_as_chat_does(bridge: Bridge) -> None:
    sessions: Any = import_module("acp_adapter.session")

    # A stored session's own model and endpoint are passed over: it may have lost its key.
    def make_agent(manager: Any, *, session_id: str, cwd: str, **_: object) -> Any:
        sessions._register_task_cwd(session_id, cwd)
        printed = io.StringIO()
        try:
            # Stdout carries the protocol.
            with contextlib.redirect_stdout(printed):
                agent = _chat_agent(session_id, manager._get_db(), **bridge.welcome["acp_agent"])
        except (AttributeError, ImportError, TypeError) as error:
            raise RuntimeError(f"{UNKNOWN_RELEASE} {error!r}") from error
        if agent is None:
            raise RuntimeError(f"{NO_PROVIDER} {printed.getvalue().strip()}")
        agent.session_cwd = cwd
        _offer_no_models()
        _detach_from_terminal(agent)
        _send_a_rewritten_reply_once(agent)
        _report_failures_without_a_hook(agent, bridge)
        bridge.ask("agent")
        return agent

    sessions.SessionManager._make_agent = make_agent


def _chat_agent(session_id: str, store: Any, **settings: object) -> Any:
    """The agent of `hermes chat -q` with these flags, or `None` if it finds no provider."""
    cli = import_module("cli")
    # Some of the profile's tools are offered only with this, which `chat` sets.
    os.environ["HERMES_INTERACTIVE"] = "1"
    chat = cli.HermesCLI(toolsets=_toolsets(cli.CLI_CONFIG), **settings)
    chat.session_id, chat._session_db = session_id, _storing_as_acp(store)
    chat._single_query_mode = True
    if not chat._ensure_runtime_credentials():
        return None
    route = chat._resolve_turn_agent_config("")
    chat._init_agent(
        model_override=route["model"],
        runtime_override=route["runtime"],
        request_overrides=route.get("request_overrides"),
    )
    return chat.agent


def _toolsets(config: dict[str, Any]) -> list[str]:
    """Those of `chat` and the host's, less the one that would wait for a keyboard."""
    names = None
    # Older releases have no such choice for a folder of code.
    with contextlib.suppress(ImportError):
        choose = import_module("agent.coding_context").coding_selection
        names = choose(platform="cli", config=config)
    if names is None:
        names = import_module("hermes_cli.tools_config")._get_platform_tools(config, "cli")
    return sorted({*names, TOOLSET} - {"clarify"})


def _storing_as_acp(store: Any) -> Any:
    """ACP loads only its own sessions, and `hermes --continue` would pick up one of `chat`'s."""
    if store is not None and "create_session" not in vars(store):
        create = store.create_session

        def create_session(session_id: str, source: str, **fields: object) -> object:
            return create(session_id, "acp" if source == "cli" else source, **fields)

        store.create_session = create_session
    return store


def _offer_no_models() -> None:
    """Newer releases go through every provider for an editor's model picker, unread by us."""
    with contextlib.suppress(KeyError):
        vars(sys.modules["acp_adapter.server"])["build_model_state"] = lambda *_: None


def _detach_from_terminal(agent: Any) -> None:
    """Takes away the callbacks that draw on a terminal. ACP sets its own for each turn."""
    for name in list(vars(agent)):
        if name.endswith("_callback") and not name.startswith("_"):
            setattr(agent, name, None)
    agent.quiet_mode = agent.suppress_status_output = True
    agent._print_fn = lambda *words, **_: print(*words, file=sys.stderr)


def _send_a_rewritten_reply_once(agent: Any) -> None:
    """ACP would stream a reply, and then send all of it again if a plugin has rewritten it."""
    run = agent.run_conversation
    agent.run_conversation = lambda *args, **options: {
        **run(*args, **options),
        "response_transformed": False,
    }


def _report_failures_without_a_hook(agent: Any, bridge: Bridge) -> None:
    """Older releases have no hook for a failed model call, and ACP drops the provider's words."""
    hooks = getattr(import_module("hermes_cli.plugins"), "VALID_HOOKS", None)
    if hooks is None or "api_request_error" in hooks:
        return
    run = agent.run_conversation

    def run_and_report(*args: object, **options: object) -> Any:
        result = run(*args, **options)
        if result.get("failed") and result.get("error"):
            bridge.tell("failure", message=str(result["error"]))
        return result

    agent.run_conversation = run_and_report
