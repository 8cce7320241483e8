"""Results that Hermes would compute at each start, and the places where it is handed them.

Each is used only for the very input that it was computed from. Anything else is computed as usual.
"""

from __future__ import annotations

import dataclasses
import marshal
import os
import re
import ssl
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypedDict

#: Work in small steps, between which the spare looks for its order.
Steps = Iterator[None]


class Survey(TypedDict):
    """What the survey has seen of one install."""

    #: The flags of each regular expression, and the arguments that `re` made of it for `_sre`.
    patterns: list[tuple[int, list[Any]]]
    #: The source of each method that `dataclasses` wrote, and its bytecode in hex.
    methods: dict[str, str]
    #: The name and the file of each module.
    sources: list[tuple[str, str]]
    standard_modules: list[str]
    #: For each file of `tools/`, its stamp and whether it registers a tool.
    tool_files: dict[str, tuple[str, bool]]
    #: For a command line of pip, its answer and all that this depends on.
    pip_answers: dict[str, tuple[str, str]]


def stamp(path: str | Path) -> str:
    """Changes when the file does. Empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def after_import(name: str, adjust: Callable[[Any], None]) -> None:
    """Calls `adjust` with the module of this name, once Hermes has imported it."""
    execute = SourceFileLoader.exec_module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if module.__name__ == name:
            adjust(module)

    _replace(SourceFileLoader, "exec_module", exec_module)


def load_patterns(patterns: list[tuple[int, list[Any]]]) -> Steps:
    """Hermes compiles more regular expressions than the cache of `re` holds."""
    compiler: Any = vars(re)["_compiler"]
    compile_pattern = compiler.compile
    ready: dict[tuple[object, int], object] = {}
    compiler.compile = lambda pattern, flags=0: (
        ready.get((pattern, flags)) or compile_pattern(pattern, flags)
    )
    for flags, (pattern, *program, group_names) in patterns:
        ready[pattern, flags] = compiler._sre.compile(pattern, *program, tuple(group_names))
    yield


def load_methods(methods: dict[str, str]) -> Steps:
    """`dataclasses` writes and compiles some five methods for each of Hermes's classes."""
    ready = {text: marshal.loads(bytes.fromhex(code)) for text, code in methods.items()}
    _replace(dataclasses, "exec", lambda text, *scopes: exec(ready.get(text, text), *scopes))
    yield


def load_code(sources: Iterable[tuple[str, str]]) -> Steps:
    """Reads the bytecode of modules without running it."""
    get_code = SourceFileLoader.get_code
    ready: dict[str, tuple[str, CodeType | None]] = {}

    def get_ready_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        seen, code = ready.pop(loader.path, ("", None))
        return code if code and seen == stamp(loader.path) else get_code(loader, name)

    _replace(SourceFileLoader, "get_code", get_ready_code)
    for name, path in sources:
        ready[path] = (stamp(path), get_code(SourceFileLoader(name, path), name))
        yield


def remember_tool_files(verdicts: dict[str, tuple[str, bool]]) -> Steps:
    """Hermes parses the source of every tool, to find out which to import."""

    def adjust(registry: Any) -> None:
        registers_tools = registry._module_registers_tools

        def recall(path: Path) -> bool:
            seen, verdict = verdicts.get(str(path), (None, False))
            return verdict if seen == stamp(path) else bool(registers_tools(path))

        registry._module_registers_tools = recall

    if verdicts:
        after_import("tools.registry", adjust)
    yield


def load_certificates(count: int) -> Steps:
    """Makes TLS contexts for `certifi`'s bundle. Callers change them, so each is given out once."""
    bundle = import_module("certifi").where()
    create, standard, seen = ssl.create_default_context, ssl.SSLContext, stamp(bundle)
    # The releases that come with `truststore` put its class in the place of the standard one.
    context_type = import_module("truststore").SSLContext if find_spec("truststore") else standard
    ready: list[ssl.SSLContext] = []

    def create_default_context(*args: Any, **options: Any) -> ssl.SSLContext:
        is_usual = ssl.SSLContext is context_type and (args, options) == ((), {"cafile": bundle})
        if ready and is_usual and seen == stamp(bundle):
            return ready.pop()
        return create(*args, **options)

    _replace(ssl, "create_default_context", create_default_context)
    for _ in range(count):
        _replace(ssl, "SSLContext", context_type)
        try:
            ready.append(create(cafile=bundle))
        finally:
            _replace(ssl, "SSLContext", standard)
        yield


def _replace(owner: object, name: str, function: Callable[..., object]) -> None:
    setattr(owner, name, function)
