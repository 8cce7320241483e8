"""Finds, starts and stops a profile's gateway, through its control socket."""

import json
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

PROTOCOL = "hermes-gateway-v1"
TICKET_PREFIX = "hermes-gateway-ticket."
#: The exit code of a gateway that found another one running.
TAKEN = 7


def has_fault(home: Path, name: str) -> bool:
    """A test lists faults in the file `faults`, and may change it while the gateway runs."""
    return (home / "faults").exists() and name in (home / "faults").read_text().split()


def ask(home: Path, verb: str, **params: object) -> Any:
    """The result of a verb, or `None` if no gateway answers."""
    pointer = home / "gateway.sock.path"
    try:
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(pointer.read_text() if pointer.exists() else str(home / "gateway.sock"))
            request = {"protocol": 1, "id": 1, "verb": verb, "params": params}
            peer.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(peer.makefile().readline()).get("result")
    except (OSError, ValueError):
        return None


def find(home: Path) -> Any:
    return ask(home, "identify")


def ensure(home: Path, program: list[str], timeout: float) -> Any:
    """The endpoint of the gateway. One that has to be started keeps our environment."""
    if endpoint := find(home):
        return endpoint
    command = program if home.parent.name == "profiles" else [*program, "-p", "default"]
    with (home / "gateway.log").open("a") as log:
        started = subprocess.Popen(
            [*command, "gateway", "run"],
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline and started.poll() in (None, TAKEN):
        if endpoint := find(home):
            return endpoint
        time.sleep(0.05)
    return None


def dial(home: Path, endpoint: dict[str, Any]) -> dict[str, Any]:
    """What a client needs to open the WebSocket, once."""
    identity = {key: endpoint[key] for key in ("profile_id", "instance_id")}
    ticket = ask(home, "session-ticket", **identity, purpose="interactive")["ticket"]
    url = endpoint["api_origin"].replace("http:", "ws:") + "/api/ws"
    return {"url": url, "protocols": [PROTOCOL, TICKET_PREFIX + ticket], "ticket": ticket}


def stop(home: Path) -> int:
    ask(home, "stop")
    while find(home):
        time.sleep(0.05)
    return 0
