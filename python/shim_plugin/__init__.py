"""Starts the shim when Hermes is about to connect to its port.

Hermes's own hooks miss its probes and its side requests, such as compression. Python's audit event
for `socket.connect` misses none, and never fires for a command that asks no model.
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
SETTINGS = FOLDER / "settings.json"
LOG = FOLDER / "shim.log"
HOST = "127.0.0.1"
# The shim serves every session of the profile, so it must not count as a child of this one. It is
# started by a process that exits at once, and without the variables that mark a session's tree.
DETACH = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"
SESSION_VARIABLES = "FUSION_HERMES_"


def register(_context: Any) -> None:
    address = (HOST, read_settings()["options"]["port"])
    thread = threading.local()

    def before(event: str, arguments: tuple[Any, ...]) -> None:
        # Looking for the shim is a connection too.
        if event != "socket.connect" or arguments[1] != address or getattr(thread, "busy", False):
            return
        thread.busy = True
        try:
            ensure_running(address)
        except Exception as error:
            # Hermes itself will only say that it could not connect.
            print(f"hermes-shim did not start: {error}", file=sys.stderr)
        finally:
            thread.busy = False

    bypass_proxy()
    sys.addaudithook(before)


def read_settings() -> Any:
    return json.loads(SETTINGS.read_text(encoding="utf-8-sig"))


def bypass_proxy() -> None:
    """Hermes would send its requests for loopback to a proxy too."""
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if hosts != "*":
            both = f"{hosts},{HOST}" if hosts else HOST
            os.environ.update(no_proxy=both, NO_PROXY=both)


def ensure_running(address: tuple[str, int]) -> None:
    if is_listening(address):
        return
    command = [*read_settings()["launcher"], "shim", "--on-demand", str(SETTINGS)]
    env = {
        name: text for name, text in os.environ.items() if not name.startswith(SESSION_VARIABLES)
    }
    with (
        LOG.open("w") as log,
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", DETACH, *command],
            cwd=Path.home(),
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as starter,
    ):
        assert starter.stdout
        # The shim prints a line once it listens. It exits if another has just taken the port.
        starter.stdout.readline()
    if not is_listening(address):
        cause = LOG.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"{cause}. Run `fusion-hermes setup --shim` again.")


def is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(address) == 0
