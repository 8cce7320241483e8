"""Finds out what this Hermes does as it starts, by importing it in an empty home.

It runs once for each install, in a process of its own. What it prints is given to every spare.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import marshal
import os
import pkgutil
import re
import signal
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

from . import pip_probe
from .caches import Survey, stamp

ENTRY_POINTS = ("hermes_cli.main", "cli", "run_agent", "acp_adapter.server")
#: Much of these packages is imported only as an agent is built, or in its first turn.
IMPORTED_LATER = ("agent", "tools")


def main() -> None:
    # The home is then removed even if the host ends first.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    pip_answers = pip_probe.ask()
    with tempfile.TemporaryDirectory(prefix="fusion-hermes-") as home:
        os.environ.update(
            HOME=home, HERMES_HOME=home, TMPDIR=home, HERMES_DISABLE_LAZY_INSTALLS="1"
        )
        with contextlib.redirect_stdout(sys.stderr):
            survey = _observe_imports()
    survey["pip_answers"] = pip_answers
    print(json.dumps(survey, separators=(",", ":")), flush=True)
    # Hermes's threads and exit handlers would make the home again.
    os._exit(0)


def _observe_imports() -> Survey:
    survey = Survey(
        patterns=[], methods={}, sources=[], standard_modules=[], tool_files={}, pip_answers={}
    )
    _record_patterns(survey)
    _record_methods(survey)
    import_module(ENTRY_POINTS[0])
    _record_tool_files(survey)
    later = [
        module.name
        for package in IMPORTED_LATER
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
    ]
    for name in (*ENTRY_POINTS, *later):
        with contextlib.suppress(Exception):
            import_module(name)

    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in sys.stdlib_module_names:
            survey["standard_modules"].append(name)
        elif (path := vars(module).get("__file__")) and path.endswith(".py"):
            survey["sources"].append((name, path))
    return survey


def _record_patterns(survey: Survey) -> None:
    compiler: Any = vars(re)["_compiler"]
    compile_pattern, engine = compiler.compile, compiler._sre
    make_pattern = engine.compile
    made: dict[int, list[Any]] = {}

    def make_and_note(*arguments: Any) -> object:
        pattern = make_pattern(*arguments)
        made[id(pattern)] = list(arguments)
        return pattern

    def record(text: object, flags: int = 0) -> object:
        pattern = compile_pattern(text, flags)
        if isinstance(text, str):
            survey["patterns"].append((flags, made.pop(id(pattern))))
        return pattern

    compiler.compile, engine.compile = record, make_and_note


def _record_methods(survey: Survey) -> None:
    def record(text: str, *scopes: dict[str, Any]) -> None:
        code = compile(text, "<string>", "exec", dont_inherit=True)
        survey["methods"][text] = marshal.dumps(code).hex()
        exec(code, *scopes)

    vars(dataclasses)["exec"] = record


def _record_tool_files(survey: Survey) -> None:
    registry: Any = import_module("tools.registry")
    if registers_tools := getattr(registry, "_module_registers_tools", None):

        def record(path: Path) -> bool:
            survey["tool_files"][str(path)] = entry = (stamp(path), registers_tools(path))
            return bool(entry[1])

        registry._module_registers_tools = record
