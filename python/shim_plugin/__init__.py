"""Leads Hermes's connections to this profile's shim, and starts the shim when it is not running.

Any program may hold the port in config.yaml, such as the shim of a cloned profile. So a listener
must prove that it is our shim before Hermes sends it anything. If it cannot, the shim runs on the
next port.

Hermes's own hooks miss its probes and its side requests, such as compression. So the plugin wraps
`socket.connect`, which leaves every other address alone.
"""

from __future__ import annotations

import _socket
import hashlib
import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
SETTINGS = FOLDER / "settings.json"
LOG = FOLDER / "shim.log"
# Every port that config.yaml has named. A stored session still names the port of its time.
PORTS = FOLDER / "ports.json"
PROFILE = FOLDER.parent.parent
VARIABLES = PROFILE / "hermes-shim" / "auth.json"
HOST = "127.0.0.1"
PORTS_TO_TRY = 8
CONNECT_SECONDS = 1
PROOF_SECONDS = 3
# The shim serves every session of the profile, so it must not count as a child of this one. It is
# started by a process that exits at once, and without the variables that mark a session's tree.
DETACH = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"
SESSION_VARIABLES = "FUSION_HERMES_"

Connect = Callable[[socket.socket, Any], Any]


def register(_context: Any) -> None:
    # The settings are not read here, so that a typo in them cannot leave a port unchecked.
    addresses = [(HOST, port) for port in read_json(PORTS)["ports"]]
    shim = Shim()

    def leading_to_shim(connect: Connect) -> Connect:
        return lambda self, address: connect(self, shim.find() if address in addresses else address)

    bypass_proxy()
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, leading_to_shim(getattr(socket.socket, name)))


class Shim:
    def __init__(self) -> None:
        self.latest_port = 0

    def find(self) -> tuple[str, int]:
        """The address of our shim. Raises an error rather than give any other address."""
        try:
            port = self.latest_port = self.find_port()
        except Exception as error:
            # Hermes itself will only say that it could not connect.
            problem = f"hermes-shim did not start: {error}. Run `fusion-hermes setup --shim` again."
            print(problem, file=sys.stderr)
            raise ConnectionRefusedError(problem) from error
        return HOST, port

    def find_port(self) -> int:
        first = read_json(SETTINGS)["options"]["port"]
        ports = range(first, first + PORTS_TO_TRY)
        for port in sorted(ports, key=lambda port: port != self.latest_port):
            is_ours = is_our_shim(port)
            if is_ours is None:
                start(port)
                is_ours = is_our_shim(port)
            if is_ours is None:
                log = LOG.read_text(encoding="utf-8", errors="replace")
                raise RuntimeError(log.strip().rpartition("\n")[2])
            if is_ours:
                return port
        raise RuntimeError(f"other programs hold the ports {ports[0]} to {ports[-1]}")


def is_our_shim(port: int) -> bool | None:
    """Whether the listener was started from the very files that we have. None if nobody listens."""
    challenge = secrets.token_hex(16)
    # The settings hold the shim's key, so no other program can work this out. The port is part of
    # the proof, so no program can pass on the answer of our shim on another port.
    paths = (SETTINGS, VARIABLES, PROFILE / ".env")
    files = b"".join(path.read_bytes() for path in paths if path.is_file())
    proof = hashlib.sha256(files + f"{port}/{challenge}".encode()).hexdigest()
    # The base class of `socket.socket` has the `connect` that is not wrapped.
    with closing(_socket.socket()) as probe:
        probe.settimeout(CONNECT_SECONDS)
        if probe.connect_ex((HOST, port)) != 0:
            return None
        probe.settimeout(PROOF_SECONDS)
        try:
            probe.sendall(f"GET /proof/{challenge} HTTP/1.0\r\n\r\n".encode())
            return proof.encode() in probe.recv(4096)
        except OSError:
            return False


def start(port: int) -> None:
    command = [*read_json(SETTINGS)["launcher"], "shim", "--on-demand", str(SETTINGS)]
    env = read_json(VARIABLES)["variables"] if VARIABLES.exists() else os.environ
    env = {name: text for name, text in env.items() if not name.startswith(SESSION_VARIABLES)}
    env["HERMES_SHIM_ON_DEMAND_PORT"] = str(port)
    folder = env.get("HOME") or str(Path.home())
    if sys.platform == "win32":
        from . import windows

        return windows.start(command, folder, env, LOG)
    with (
        LOG.open("w") as log,
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", DETACH, *command],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as starter,
    ):
        assert starter.stdout
        # The shim prints a line once it listens. It exits if another has just taken the port.
        starter.stdout.readline()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} cannot be used ({error})") from error


def bypass_proxy() -> None:
    """Hermes would send its requests for loopback to a proxy too."""
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if hosts != "*":
            both = f"{hosts},{HOST}" if hosts else HOST
            os.environ.update(no_proxy=both, NO_PROXY=both)
