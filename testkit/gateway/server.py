"""The gateway process: its control socket, its WebSocket, and its plugins.

The verbs are those of hermes_agent/gateway/control_socket.py.
"""

import asyncio
import fcntl
import json
import os
import secrets
import signal
import tempfile
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

import control
from methods import Connection
from sessions import Gateway
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

TICKET_SECONDS = 30
#: The longest path that a Unix socket may have on every system.
SOCKET_PATH_LIMIT = 100


class Server:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.tickets: dict[str, float] = {}
        self.stopped = asyncio.Event()
        self.identity = {"profile_id": str(gateway.home), "instance_id": gateway.instance_id}
        self.origin = ""

    def answer(self, verb: str, params: dict[str, Any]) -> dict[str, Any] | None:
        if verb == "identify":
            return {
                **self.identity,
                "api_origin": self.origin,
                "control_home": None,
                "capabilities": [],
                "code_sha": "old" if control.has_fault(self.gateway.home, "old-code") else "new",
            }
        if verb == "session-ticket" and params == {**self.identity, "purpose": "interactive"}:
            ticket = secrets.token_urlsafe()
            self.tickets[ticket] = time.monotonic() + TICKET_SECONDS
            return {**self.identity, "ticket": ticket}
        if verb == "reload-plugins" and params == {"home": str(self.gateway.home)}:
            self.gateway.plugins.reload()
            return {"reloaded": True}
        if verb == "stop":
            self.stopped.set()
        return None

    async def serve_control(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        request = json.loads(await reader.readline())
        verb, params = request["verb"], request["params"]
        result = self.answer(verb, params) if request["protocol"] == 1 else None
        writer.write(json.dumps({"ok": bool(result), "result": result}).encode() + b"\n")
        writer.close()

    def admit(self, socket: ServerConnection, request: Any) -> Any:
        offered = request.headers.get("Sec-WebSocket-Protocol", "").replace(" ", "").split(",")
        expiry = self.tickets.pop(offered[-1].removeprefix(control.TICKET_PREFIX), 0)
        if request.path != "/api/ws" or "Origin" in request.headers or expiry < time.monotonic():
            return socket.respond(HTTPStatus.FORBIDDEN, "")
        return None

    async def serve_client(self, socket: ServerConnection) -> None:
        outbox: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        outbox.put_nowait({"method": "event", "params": {"type": "gateway.ready", "payload": {}}})
        connection = Connection(self.gateway, outbox.put_nowait, socket.transport.abort)

        async def write() -> None:
            while True:
                await socket.send(json.dumps({"jsonrpc": "2.0", **await outbox.get()}, default=str))

        writer = asyncio.create_task(write())
        try:
            async for frame in socket:
                outbox.put_nowait(await connection.dispatch(json.loads(frame)))
        except ConnectionClosed:
            pass
        finally:
            writer.cancel()
            connection.close()

    async def run(self) -> None:
        home = self.gateway.home
        self.gateway.loop = asyncio.get_running_loop()
        self.gateway.loop.add_signal_handler(signal.SIGTERM, self.stopped.set)
        listening = await serve(
            self.serve_client,
            "127.0.0.1",
            subprotocols=[control.PROTOCOL],
            process_request=self.admit,
            max_size=16 << 20,
        )
        self.origin = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        path = home / "gateway.sock"
        if len(bytes(path)) > SOCKET_PATH_LIMIT:
            path = Path(tempfile.mkdtemp(dir="/tmp")) / "gateway.sock"
            (home / "gateway.sock.path").write_text(str(path))
        await asyncio.start_unix_server(self.serve_control, path)
        # A test that has failed may remove its home and leave us running.
        while home.exists() and not self.stopped.is_set():
            await asyncio.sleep(0.05)
        self.gateway.kill_commands()
        path.unlink(missing_ok=True)
        if path.parent != home:
            path.parent.rmdir()
        # Turns are threads, and cannot be waited for.
        os._exit(0)


def run(home: Path, traits: list[str]) -> int:
    with (home / "gateway.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return control.TAKEN
        (home / "gateway.pid").write_text(str(os.getpid()))
        asyncio.run(Server(Gateway(home, traits)).run())
    return 0
