"""Keeps the programs that Hermes starts where the host can find them.

Hermes gives each command a process session of its own. What a command leaves running is then known
only by a mark in its environment, and macOS hides the environment of its own programs. So a command
gets a process group of its own instead, within Hermes's session. Hermes ends a command by its
group, and its session has no terminal, so the command sees no difference.
"""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import threading
from typing import Any

from .bridge import Bridge

#: Shorter than the time for which the host's watchdog leaves Hermes alone.
GRACE_SECONDS = 0.3


def keep_in_session() -> None:
    if os.name != "posix":
        return
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_in_group(process: Any, *args: Any, **options: Any) -> None:
        if options.get("preexec_fn") is os.setsid:
            options.update(preexec_fn=None, start_new_session=True)
        if options.get("start_new_session"):
            options.update(start_new_session=False, process_group=0)
        start(process, *args, **options)

    subprocess.Popen.__init__ = start_in_group  # type: ignore[assignment, method-assign]


def end_orphans_with_host(bridge: Bridge) -> None:
    threading.Thread(target=wait_for_dismissal, args=[bridge], daemon=True).start()


def wait_for_dismissal(bridge: Bridge) -> None:
    """Returns when the host has ended the session, or has died.

    The watchdog of a dead host cannot see process sessions on macOS, so the orphans are ended here.
    """
    try:
        bridge.ask("dismissal")
    except Exception:
        with contextlib.suppress(Exception):
            _end_orphans()


def _end_orphans() -> None:
    import psutil  # type: ignore[import-untyped]

    def is_orphan(process: Any) -> bool:
        with contextlib.suppress(OSError):
            is_command = os.getpgid(process.pid) != os.getpgrp()
            return is_command and os.getsid(process.pid) == os.getsid(0) and process not in family
        return False

    hermes = psutil.Process()
    family = {*hermes.parents(), *hermes.children(recursive=True)}
    orphans = [process for process in psutil.process_iter() if is_orphan(process)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for orphan in orphans:
            with contextlib.suppress(psutil.Error):
                end(orphan)
        _, orphans = psutil.wait_procs(orphans, GRACE_SECONDS)
