"""Prepares until the host's order arrives, and then runs Hermes as that order says."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import runpy
import select
import sys
import tempfile
from typing import Any, TypedDict

from . import caches, deep_copy, libraries, pip_probe

STDIN, STDOUT = 0, 1
#: Tells the host that the order is taken.
RECEIPT = b"\x06"
#: A start makes up to this many, and each reads every certificate again.
TLS_CONTEXTS = 14
QUIET_SECONDS = 1
#: The beginnings of the names that Python and the system's libraries read only as a process starts.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "HOME", "LD_", "DYLD_", "OPENSSL_", "SSLKEYLOG")


class Order(TypedDict):
    """The process that the host would otherwise start."""

    arguments: list[str]
    #: How its environment differs from the spare's. `None` takes a variable out.
    variables: dict[str, str | None]
    #: The names that the profile's `.env` sets, which Hermes reads before it imports a library.
    profile_variables: list[str]
    folder: str
    umask: int
    reads_stdin: bool


def main() -> None:
    gc.disable()
    variables_read: set[str] = set()
    _prepare(_receive(), variables_read)
    deep_copy.install()
    # What has been loaded stays for good, so the collector need never look at it.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()

    order: Order = _receive()
    launcher = sys.argv[0]
    _enter(order)
    os.write(STDOUT, RECEIPT)
    changed = {*order["variables"], *order["profile_variables"]}
    if changed & variables_read or any(
        name.startswith(READ_AT_START) for name in order["variables"]
    ):
        # This process is not what a new one would be, so it becomes a new one.
        os.execv(launcher, [launcher, *order["arguments"]])
    sys.argv += order["arguments"]
    sys.orig_argv[sys.orig_argv.index("-c") :] = sys.argv
    runpy.run_path(launcher, run_name="__main__")


def _prepare(survey: caches.Survey, variables_read: set[str]) -> None:
    sources = ((name, path) for name, path in survey["sources"] if name not in sys.modules)
    # The order may come at any time, so what every start needs goes first.
    for steps in (
        caches.remember_tool_files(survey["tool_files"]),
        pip_probe.remember(survey["pip_answers"]),
        caches.load_patterns(survey["patterns"]),
        caches.load_methods(survey["methods"]),
        libraries.patch_openai(),
        libraries.load(libraries.USUAL, variables_read),
        libraries.load(survey["standard_modules"], variables_read),
        caches.load_code(sources),
        caches.load_certificates(TLS_CONTEXTS),
        _pause(),
        libraries.load(libraries.OCCASIONAL, variables_read),
    ):
        # What cannot be done ahead is left to Hermes.
        with contextlib.suppress(Exception):
            for _ in steps:
                if _has_order(0):
                    return


def _pause() -> caches.Steps:
    """An order waits for the step that is running, so long ones are left for a quiet moment."""
    _has_order(QUIET_SECONDS)
    yield


def _has_order(seconds: float) -> bool:
    return bool(select.select([STDIN], [], [], seconds)[0])


def _enter(order: Order) -> None:
    for name, value in order["variables"].items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
    os.chdir(order["folder"])
    os.umask(order["umask"])
    tempfile.tempdir = None
    if not order["reads_stdin"]:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), STDIN)


def _receive() -> Any:
    """The next message: its length in eight digits, then JSON. What follows is for Hermes."""
    return json.loads(_read(int(_read(8))))


def _read(length: int) -> bytes:
    data = b""
    while len(data) < length:
        data += os.read(STDIN, length - len(data)) or sys.exit()
    return data
