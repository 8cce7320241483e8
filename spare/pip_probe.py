"""Runs ahead the two slow commands from which Hermes describes the machine's Python."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .caches import Steps, after_import, stamp

COMMANDS = (("python3", "-m", "pip", "--version"), ("pip", "--version"))
#: Hermes gives up on a command after this many seconds.
TIME_LIMIT = 3


def ask_ahead() -> Steps:
    answers: dict[tuple[str, ...], tuple[object, str]] = {}

    def adjust(probe: Any) -> None:
        run_now: Any = getattr(probe, "_run", None)

        def run(command: list[str], *args: object, **options: object) -> Any:
            then, answer = answers.get(tuple(command), (None, ""))
            if then and then == _circumstances(command[0], answer):
                return 0, answer, ""
            return run_now(command, *args, **options)

        probe._run = run

    after_import("tools.env_probe", adjust)
    for command in COMMANDS:
        if _is_python_itself(command[0]):
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=TIME_LIMIT,
            )
            if done.returncode == 0:
                answer = done.stdout.strip()
                answers[command] = (_circumstances(command[0], answer), answer)
        yield


def _is_python_itself(name: str) -> bool:
    """False for a version manager's shim, which chooses a Python by the working folder."""
    if not (program := shutil.which(name)):
        return False
    with open(program, "rb") as file:
        head = file.readline(512)
    is_script = head.startswith(b"#!")
    runs = os.fsdecode(head[2:].strip()) if is_script else program
    return os.path.isabs(runs) and Path(runs).resolve().name.startswith("python")


def _circumstances(name: str, answer: str) -> object:
    """All that an answer such as "pip 24.0 from /lib/pip (python 3.12)" depends on."""
    program = shutil.which(name) or ""
    package = re.search(r" from (.*) \(", answer)
    variables = {
        name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "PIP_"))
    }
    has_local_pip = os.path.exists("pip") or os.path.exists("pip.py")
    return program, stamp(program), package and stamp(package[1]), variables, has_local_pip
