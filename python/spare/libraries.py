"""Imports the libraries that Hermes uses, and notes which variables they read as they load."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from .caches import Steps, after_import

#: The slowest first. One that is not installed is passed over. A plugin is never among them, since
#: the profile decides which of those load.
USUAL = (
    "openai",
    "openai.resources.chat",
    "acp",
    "acp.schema",
    "prompt_toolkit",
    "rich.console",
    "rich.markdown",
    "rich.panel",
    "rich.table",
    "httpx",
    "httpcore",
    "requests",
    "websockets.asyncio.client",
    "yaml",
    "ruamel.yaml",
    "dotenv",
    "psutil",
    "distro",
)
#: Only some profiles and sessions need these.
OCCASIONAL = ("mcp", "mcp.client.streamable_http", "anthropic", "openai.resources.responses")


def load(names: Iterable[str], variables_read: set[str]) -> Steps:
    mapping: Any = type(os.environ)
    get = mapping.__getitem__

    def get_and_note(environment: object, name: str) -> Any:
        variables_read.add(os.fsdecode(name))
        return get(environment, name)

    for name in names:
        mapping.__getitem__ = get_and_note
        with contextlib.suppress(Exception):
            import_module(name)
        mapping.__getitem__ = get
        yield


def patch_openai() -> Steps:
    """Hermes's `cli` does this as `openai` is imported, which here will have happened already."""

    def adjust(_cli: object) -> None:
        with contextlib.suppress(KeyError, AttributeError):
            wrapper = sys.modules["openai._base_client"].AsyncHttpxClientWrapper
            wrapper.__del__ = lambda _: None

    after_import("cli", adjust)
    yield
