"""The client of the host's loopback endpoint."""

from __future__ import annotations

import contextlib
import json
from http.client import HTTPConnection
from typing import Any

WIRE_VERSION = 3


class Bridge:
    """Sends one JSON message for each request. `http.client` never uses a proxy."""

    def __init__(self, address: str, timeout: float | None = None) -> None:
        self.timeout = timeout
        self.port, _, self.token = address.partition(":")
        #: The host's answer to the greeting. Empty if it gave none.
        self.welcome: dict[str, Any] = {}
        # Commands can read this process's first environment, so what stood there works only once.
        with contextlib.suppress(Exception):
            self.welcome = self.ask("hello", version=WIRE_VERSION)
            self.token = self.welcome["token"]

    @property
    def tool_names(self) -> set[str]:
        """The names of the host's tools."""
        return {tool["name"] for tool in self.welcome.get("tools", ())}

    def ask(self, kind: str, **fields: object) -> Any:
        """Returns the host's answer, or raises. Fields that are `None` are left out."""
        message = {name: value for name, value in fields.items() if value is not None}
        body = json.dumps({"type": kind, **message}, ensure_ascii=False, default=str)
        connection = HTTPConnection("127.0.0.1", int(self.port), timeout=self.timeout)
        with contextlib.closing(connection):
            headers = {"Authorization": f"Bearer {self.token}"}
            connection.request("POST", "/companion", _utf8(body), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(response.read().decode(errors="replace") or response.reason)
            return json.load(response)

    def tell(self, kind: str, **fields: object) -> None:
        """Sends a message that Hermes can go on without."""
        with contextlib.suppress(Exception):
            self.ask(kind, **fields)


def _utf8(text: str) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
