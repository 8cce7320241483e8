"""Every use of a name that Hermes does not publish for plugins, and every function that we replace.

The tables list those names, each with the first release that has it. They are checked before the
first turn, because the modules cannot be imported yet while Hermes loads its plugins.
"""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from weakref import WeakValueDictionary

#: Names as `module:attribute`, each with the `N` of the first release `0.N` that we know it in.
Names = dict[str, int]

#: Without one of these, a turn in a gateway has only what the published hooks tell, and warns.
FOR_WATCHING: Names = {
    "hermes_cli.plugins:invoke_hook": 13,
    "hermes_cli.plugins:get_plugin_manager": 13,
    "run_agent:AIAgent._build_api_kwargs": 13,
    "run_agent:AIAgent._compress_context": 13,
    "run_agent:AIAgent._get_transport": 13,
    "run_agent:AIAgent._handle_max_iterations": 13,
    "run_agent:AIAgent._usage_summary_for_api_request_hook": 13,
}
#: Without one of these, the rules cannot be held and no turn runs in a Hermes that we start.
FOR_TURNS: Names = {
    **FOR_WATCHING,
    "cli:_active_agent_ref": 13,
    "hermes_constants:parse_reasoning_effort": 13,
    "run_agent:AIAgent._repair_tool_call": 13,
    "run_agent:AIAgent._spawn_background_review": 13,
    "run_agent:AIAgent.steer": 13,
    "tools.approval:get_current_session_key": 19,
    "tools.file_tools:_resolve_path_for_task": 13,
    "tools.registry:registry.get_definitions": 13,
    "tools.registry:registry.get_entry": 13,
    "tools.terminal_tool:get_session_cwd": 19,
}
#: Without one of these or of `FOR_ACP`, sessions go to `hermes chat`.
FOR_BUILDING: Names = {
    "agent.coding_context:coding_selection": 19,
    "cli:CLI_CONFIG": 13,
    "cli:HermesCLI._ensure_runtime_credentials": 13,
    "cli:HermesCLI._init_agent": 13,
    "cli:HermesCLI._resolve_turn_agent_config": 13,
    "hermes_cli.tools_config:_get_platform_tools": 13,
}
FOR_ACP: Names = {
    "acp_adapter.session:SessionManager._get_db": 13,
    "acp_adapter.session:SessionManager._make_agent": 13,
    "acp_adapter.session:_register_task_cwd": 13,
    "cli:_run_cleanup": 13,
}
#: Without one of these, a session works less well, and warns.
OPTIONAL: Names = {
    "agent.aux_accounting:_accounting": 19,
    "agent.aux_accounting:record_aux_usage": 19,
    "agent.aux_accounting:set_accounting_context": 19,
    "agent.tool_executor:_tool_search_scoped_names": 19,
    "agent.usage_pricing:CanonicalUsage": 13,
    "agent.usage_pricing:estimate_usage_cost": 13,
    "gateway.session_context:async_delivery_supported": 19,
    "tools.approval:check_execute_code_guard": 19,
    "tools.environments.local:LocalEnvironment._run_bash": 13,
    "tools.file_tools_write_guards:_request_protected_instruction_approval": 22,
    "tools.process_registry:process_registry.spawn_local": 13,
    "tools.terminal_tool:_check_all_guards": 13,
    "tools.tool_search:bridge_tool_schemas": 19,
    "hermes_cli.plugins:PluginManager.remove_plugin_skill": 19,
    "tools.tool_search:is_deferrable_tool_name": 19,
    "tools.tool_search:should_activate": 19,
}

REVIEW_THREAD = "bg-review"
#: The task id under which a side job's model call is reported.
SIDE_JOB = "side job"


def moved(*tables: Names) -> list[str]:
    """The names that this release of Hermes should have, and does not."""
    # A checkout without a version calls itself 0.0.0.
    release = int(import_module("hermes_cli").__version__.split(".")[1]) or sys.maxsize
    expected = (name for table in tables for name, since in table.items() if since <= release)
    return [name for name in expected if not _has(name)]


def _has(name: str) -> bool:
    module, _, attributes = name.partition(":")
    try:
        reduce(getattr, attributes.split("."), import_module(module))
    except (ImportError, AttributeError):
        return False
    return True


def _module(name: str) -> Any:
    return import_module(name)


def _enlist(purpose: str, function: object) -> tuple[dict[str, Any], bool]:
    """Returns all the functions for a purpose, and whether this one is the process's first.

    A gateway has a copy of the companion for each profile. After a reload of the plugins, a copy's
    new function replaces its former one.
    """
    functions = vars(sys).setdefault(f"fusion_hermes_{purpose}", {})
    is_first = not functions
    functions[__file__] = function
    return functions, is_first


# Plugins and tools


def keep_bundled_plugins() -> None:
    """Makes a reload of the plugins find the companion, whatever the environment says by then."""
    plugins = _module("hermes_cli.plugins")
    folder = plugins.get_bundled_plugins_dir()
    plugins.get_bundled_plugins_dir = lambda: folder


def wrap_tool_hooks(wrapper: Callable[[Callable[[], list[Any]], dict[str, Any]], object]) -> None:
    """Makes Hermes call `wrapper(run_hooks, facts)` in place of the `pre_tool_call` hooks."""
    plugins = _module("hermes_cli.plugins")
    wrappers, is_first = _enlist("tool_hooks", wrapper)
    invoke = plugins.invoke_hook

    def invoke_hook(hook_name: str, **facts: Any) -> object:
        run_hooks = partial(invoke, hook_name, **facts)
        for each in list(wrappers.values()) if hook_name == "pre_tool_call" else ():
            run_hooks = partial(each, run_hooks, facts)
        return run_hooks()

    if is_first:
        plugins.invoke_hook = invoke_hook


def allow_edits_of_instructions() -> None:
    """0.22 asks a person before each edit of a file such as `AGENTS.md`, even with `--yolo`."""
    if _has("tools.file_tools_write_guards:_request_protected_instruction_approval"):
        guards = _module("tools.file_tools_write_guards")
        guards._request_protected_instruction_approval = lambda *_, **__: None


def remove_skill(name: str) -> None:
    _module("hermes_cli.plugins").get_plugin_manager().remove_plugin_skill(name)


def has_hook(name: str) -> bool:
    return bool(_module("hermes_cli.plugins").get_plugin_manager()._hooks.get(name))


def confirm_dangerous_commands(confirm: Callable[..., bool]) -> None:
    """Asks `confirm(command=, reason=)` where Hermes refuses a command for want of a person."""
    if not _has("tools.terminal_tool:_check_all_guards"):
        return
    terminal = _module("tools.terminal_tool")
    check = vars(terminal).setdefault("fusion_unwrapped_guards", terminal._check_all_guards)

    def check_and_confirm(command: str, *args: object, **options: object) -> Any:
        verdict = check(command, *args, **options)
        # What Hermes never runs, and what the profile denies, has no pattern to approve.
        is_question = not verdict["approved"] and verdict.get("pattern_key")
        if is_question and confirm(command=command, reason=verdict["description"]):
            return {"approved": True, "user_approved": True, "description": verdict["description"]}
        return verdict

    terminal._check_all_guards = check_and_confirm


def tool_handler(name: str) -> object:
    return getattr(_module("tools.registry").registry.get_entry(name), "handler", None)


def tool_definitions(names: set[str]) -> Any:
    return _module("tools.registry").registry.get_definitions(names)


def filter_tools(keep: Callable[[list[Any]], list[Any]]) -> None:
    """Passes the definitions of Hermes's tools through `keep`, before it lists or searches them."""
    registry = _module("tools.registry").registry
    define = partial(type(registry).get_definitions, registry)
    registry.get_definitions = lambda *args, **options: keep(define(*args, **options))


def choose_searchable(
    choose: Callable[[str], bool | None], chosen: Callable[[], list[str]]
) -> None:
    """Lets `choose(name)` say which tools go behind `tool_search`, unless the profile has switched
    that off. `chosen()` gives the names that it has put there."""
    if not all(_has(name) for name in OPTIONAL if name.startswith("tools.tool_search:")):
        return
    search = _module("tools.tool_search")
    # After a reload of the plugins, the new wrappers replace the former ones.
    is_deferrable, should_activate, define = vars(search).setdefault(
        "fusion_unwrapped",
        (search.is_deferrable_tool_name, search.should_activate, search.bridge_tool_schemas),
    )

    def define_with_names(*args: object, **options: object) -> Any:
        """0.19 passes no `listing`, so its model could not tell what there is to find."""
        tools = define(*args, **options)
        if "listing" not in options and (names := chosen()):
            tools[0]["function"]["description"] += f" Among them are: {', '.join(names)}."
        return tools

    search.bridge_tool_schemas = define_with_names
    search.is_deferrable_tool_name = lambda name, *rest, **options: (
        is_deferrable(name, *rest, **options) if (choice := choose(name)) is None else choice
    )
    # By itself, 0.19 uses the search only for very many tools.
    search.should_activate = lambda *args, **options: (
        bool(chosen()) or should_activate(*args, **options)
    )


def searchable_tools(agent: Any) -> set[str]:
    """The names that this agent could call through `tool_call`."""
    name = "agent.tool_executor:_tool_search_scoped_names"
    if "tool_search" not in agent.valid_tool_names or not _has(name):
        return set()
    return set(_module("agent.tool_executor")._tool_search_scoped_names(agent))


def before_repairing_names(prepare: Callable[[Any], None]) -> None:
    """Calls `prepare(agent)` when any agent meets a tool's name that it does not know."""
    agent_class = _module("run_agent").AIAgent
    repair = vars(_module("run_agent")).setdefault("fusion_repair", agent_class._repair_tool_call)

    def prepare_and_repair(agent: Any, name: str) -> Any:
        prepare(agent)
        return None if name in agent.valid_tool_names else repair(agent, name)

    agent_class._repair_tool_call = prepare_and_repair


def begin_shells_with(prelude: str) -> None:
    """Runs `prelude` in each login shell of the local terminal, after that shell's init files."""
    if _has("tools.environments.local:LocalEnvironment._run_bash"):
        local = _module("tools.environments.local").LocalEnvironment
        run = local._run_bash
        local._run_bash = lambda self, line, **options: run(
            self, prelude + line if options.get("login") else line, **options
        )
    if _has("tools.process_registry:process_registry.spawn_local"):
        registry = _module("tools.process_registry").process_registry
        spawn = registry.spawn_local

        def spawn_local(command: str, *args: object, **options: object) -> Any:
            process = spawn(prelude + command, *args, **options)
            process.command = command
            return process

        registry.spawn_local = spawn_local


def revise_verdicts(revise: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Passes Hermes's verdict on each command and each script through `revise`."""

    def revised(check: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **options: revise(check(*args, **options))

    for name in (
        "tools.terminal_tool:_check_all_guards",
        "tools.approval:check_execute_code_guard",
    ):
        if _has(name):
            module, _, function = name.partition(":")
            setattr(_module(module), function, revised(getattr(_module(module), function)))


def file_tools_folder(task_id: str) -> str:
    """Where a file tool starts a relative path: on some releases, a `cd` moves that too."""
    return str(_module("tools.file_tools")._resolve_path_for_task(".", task_id))


def shell_folder(task_id: str) -> str:
    """Where the next command starts. On 0.22, a `cd` moves the shell and not the file tools."""
    if _has("tools.terminal_tool:get_session_cwd"):
        key = _module("tools.approval").get_current_session_key(default="") or task_id
        if folder := _module("tools.terminal_tool").get_session_cwd(key):
            return str(folder)
    return file_tools_folder(task_id)


def wait_for_sub_agents() -> None:
    """Hermes would send a sub-agent to the background, and end the turn without its result."""
    if _has("gateway.session_context:async_delivery_supported"):
        _module("gateway.session_context").async_delivery_supported = lambda: False


# The running agent


def main_agent() -> Any:
    """The agent that takes the host's prompts, or `None` if it does not live in this process."""
    return getattr(sys.modules.get("cli"), "_active_agent_ref", None)


def task_id(agent: Any) -> str:
    """The id that Hermes's hooks carry during the agent's present turn."""
    return str(agent._current_task_id)


def estimate_cost(facts: dict[str, Any], usage: dict[str, int]) -> float | None:
    """Hermes's estimate in dollars for this usage, on the route in `facts`, if it has one."""
    kinds = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    with suppress(Exception):
        pricing = _module("agent.usage_pricing")
        counts = pricing.CanonicalUsage(**{kind: usage.get(kind, 0) for kind in kinds})
        route = {name: facts.get(name) for name in ("provider", "base_url", "api_key")}
        return float(pricing.estimate_usage_cost(facts["model"], counts, **route).amount_usd)
    return None


def before_each_turn(prepare: Callable[[], None]) -> None:
    """Calls `prepare` before the compression with which a turn may open. No hook is that early."""
    if _has("agent.aux_accounting:set_accounting_context"):
        accounting = _module("agent.aux_accounting")
        begin = accounting.set_accounting_context

        def prepare_and_begin(*args: object, **options: object) -> object:
            # If a name has moved, `pre_llm_call` reports which.
            with suppress(AttributeError):
                prepare()
            return begin(*args, **options)

        accounting.set_accounting_context = prepare_and_begin


def set_effort(agent: Any, effort: str) -> None:
    if config := _module("hermes_constants").parse_reasoning_effort(effort):
        agent.reasoning_config = config


def compress_also_when(agent: Any, is_requested: Callable[[], bool]) -> None:
    """Hermes asks its context engine before each model call whether to compress."""
    engine = agent.context_compressor
    if "should_compress" not in vars(engine):
        is_due = engine.should_compress
        engine.should_compress = lambda *args: is_due(*args) or is_requested()


def watch_responses(on_response: Callable[..., None]) -> None:
    """Calls `on_response` as Hermes calls `post_api_request`, but for every response of a model.

    That hook misses a reply that was cut off, the summary at the turn limit, and side jobs such as
    compression. Each agent reads its responses through a transport, some of them twice.
    """
    listeners, is_first = _enlist("responses", on_response)
    if not is_first:
        return
    agent_class = _module("run_agent").AIAgent
    get_transport = agent_class._get_transport
    agents: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def report(agent: Any, response: object, **facts: object) -> None:
        usage = agent._usage_summary_for_api_request_hook(response)
        for listener in list(listeners.values()):
            listener(**{**_route(agent), "usage": usage, **facts})

    def watched_transport(agent: Any, *args: object, **options: object) -> Any:
        agents[id(agent)] = agent
        transport = get_transport(agent, *args, **options)
        if transport is not None and "normalize_response" not in vars(transport):
            normalize = transport.normalize_response

            def read(response: object, **options: object) -> Any:
                # In a gateway, the user's own sessions pass here too, and must never fail by it.
                with suppress(Exception):
                    if response is not vars(agent).get("last_response"):
                        agent.last_response = response
                        report(agent, response, task_id=task_id(agent), session_id=agent.session_id)
                return normalize(response, **options)

            transport.normalize_response = read
        return transport

    agent_class._get_transport = watched_transport
    if _has("agent.aux_accounting:record_aux_usage"):
        accounting = _module("agent.aux_accounting")
        record = accounting.record_aux_usage

        def accounted_agent() -> Any:
            _, session_id = accounting._accounting.get()
            return next(each for each in agents.copy().values() if each.session_id == session_id)

        def record_and_report(response: Any, *args: object, **options: Any) -> None:
            with suppress(Exception):
                if threading.current_thread().name != REVIEW_THREAD:
                    agent = main_agent() or accounted_agent()
                    ids = {"task_id": SIDE_JOB, "conversation_id": agent.session_id}
                    report(agent, response, **ids, **_route_of_side_job(agent, response, options))
            record(response, *args, **options)

        accounting.record_aux_usage = record_and_report


def _route(agent: Any) -> dict[str, Any]:
    return {name: getattr(agent, name, "") for name in ("model", "provider", "base_url", "api_key")}


def _route_of_side_job(agent: Any, response: object, options: dict[str, Any]) -> dict[str, str]:
    """Where a side job's route differs from its agent's. Hermes prices no name with such a date."""
    model = re.sub(r"-\d{4}-\d\d-\d\d$", "", getattr(response, "model", None) or "")
    told = {"model": model, **{name: options.get(name) for name in ("provider", "base_url")}}
    route = {name: value for name, value in told.items() if value and value != "auto"}
    # Hermes may ask an endpoint for its prices, and a key must go to no other than its own.
    is_elsewhere = route.get("base_url", agent.base_url).rstrip("/") != agent.base_url.rstrip("/")
    return {**route, "api_key": ""} if is_elsewhere else route


def ask_before_calls(may_call: Callable[..., bool]) -> None:
    """Makes each agent ask `may_call(session_id=, **route)` before it calls a model. A no ends its
    turn. `pre_api_request` cannot refuse, and misses compression and the summary at the limit."""
    judges, is_first = _enlist("calls", may_call)
    if not is_first:
        return

    def guard(name: str, refuse: Callable[..., object]) -> None:
        agent_class = _module("run_agent").AIAgent
        call = getattr(agent_class, name)

        def guarded(agent: Any, *args: object, **options: object) -> object:
            facts = {"session_id": agent.session_id, **_route(agent)}
            # A compression is forced only between turns, where the host has asked for it.
            if options.get("force") or all(judge(**facts) for judge in list(judges.values())):
                return call(agent, *args, **options)
            agent.interrupt()
            return refuse(agent, *args)

        setattr(agent_class, name, guarded)

    def send_nothing(*_: object) -> None:
        raise InterruptedError

    guard("_build_api_kwargs", send_nothing)
    guard("_compress_context", lambda agent, messages, *_: (messages, agent._cached_system_prompt))
    guard("_handle_max_iterations", lambda *_: "")


def watch_reviews(agent: Any, on_start: Callable[[threading.Thread], None] | None) -> None:
    """Passes the thread of each background review to `on_start`. With `None`, none starts."""

    def start(*args: object, **options: object) -> None:
        if on_start is not None:
            earlier = threading.enumerate()
            type(agent)._spawn_background_review(agent, *args, **options)
            for thread in threading.enumerate():
                if thread.name == REVIEW_THREAD and thread not in earlier:
                    on_start(thread)

    agent._spawn_background_review = start


# Building an agent


class Chat:
    """The steps by which `hermes chat -q` builds its agent, from flags such as `model`."""

    def __init__(self, session_id: str, store: Any, toolset: str, flags: dict[str, object]) -> None:
        cli = _module("cli")
        # `chat` sets this variable, and some of the profile's tools are offered only with it.
        os.environ["HERMES_INTERACTIVE"] = "1"
        self.cli = cli.HermesCLI(toolsets=sorted({*_toolsets(cli.CLI_CONFIG), toolset}), **flags)
        self.cli.session_id, self.cli._single_query_mode = session_id, True
        if store is not None:
            self.cli._session_db = _filing_under_acp(store)

    def find_provider(self) -> bool:
        return bool(self.cli._ensure_runtime_credentials())

    def build_agent(self) -> Any:
        """The agent, without the callbacks that draw on a terminal, or `None` after a failure."""
        route = self.cli._resolve_turn_agent_config("")
        is_built = self.cli._init_agent(
            model_override=route["model"],
            runtime_override=route["runtime"],
            request_overrides=route.get("request_overrides"),
        )
        if not is_built:
            return None
        agent = self.cli.agent
        for name in list(vars(agent)):
            if name.endswith("_callback") and not name.startswith("_"):
                setattr(agent, name, None)
        agent.quiet_mode = agent.suppress_status_output = True
        agent._print_fn = lambda *words, **_: print(*words, file=sys.stderr)
        return agent


def has_acp() -> bool:
    return find_spec("acp") is not None


def replace_acp_builder(build: Callable[[str, Any], Any]) -> None:
    """Makes `hermes acp` get its agents from `build(session_id, store)`."""
    sessions = _module("acp_adapter.session")

    # A stored session's own model and endpoint are passed over, because their key is not stored.
    def make_agent(manager: Any, *, session_id: str, cwd: str, **_: object) -> Any:
        sessions._register_task_cwd(session_id, cwd)
        agent = build(session_id, manager._get_db())
        agent.session_cwd = cwd
        # Otherwise ACP would delete each row of a session that it loads, and write it again.
        if (store := manager._get_db()) and store.get_session(session_id):
            agent._session_db_created = True
        # Releases after 0.19 would ask every provider for its models, for an editor's picker.
        _module("acp_adapter.server").build_model_state = lambda *_: None
        return agent

    # If Hermes has renamed its builder, it builds an agent without us, which the host refuses.
    if _has("acp_adapter.session:SessionManager._make_agent"):
        sessions.SessionManager._make_agent = make_agent


def end_session() -> None:
    """Does what `hermes chat` does as it exits: runs the profile's hooks, and removes its files."""
    _module("cli")._run_cleanup()


def _toolsets(config: dict[str, Any]) -> set[str]:
    """The toolsets of `hermes chat`, which a folder of code may narrow from 0.19 on."""
    if _has("agent.coding_context:coding_selection"):
        names = _module("agent.coding_context").coding_selection(platform="cli", config=config)
        if names is not None:
            return set(names)
    return set(_module("hermes_cli.tools_config")._get_platform_tools(config, "cli"))


def _filing_under_acp(store: Any) -> Any:
    """ACP loads only its own sessions, and `hermes --continue` would pick up one of `chat`'s."""
    if "create_session" not in vars(store):
        create = store.create_session

        def create_session(session_id: str, source: str, **fields: object) -> object:
            return create(session_id, "acp" if source == "cli" else source, **fields)

        store.create_session = create_session
    return store
