"""Runs ahead the two slow commands from which Hermes describes the machine's Python."""

from __future__ import annotations

import contextlib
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
#: The beginnings of the names that decide which pip runs.
VARIABLES = ("PYTHON", "HOME")


def ask() -> dict[str, tuple[str, str]]:
    """The answers that will hold in any folder."""
    answers = {}
    for command in COMMANDS:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            if _is_python_itself(command[0]):
                answer = subprocess.check_output(command, text=True, timeout=TIME_LIMIT).strip()
                answers[" ".join(command)] = (answer, _circumstances(command[0], answer))
    return answers


def remember(answers: dict[str, tuple[str, str]]) -> Steps:
    def adjust(probe: Any) -> None:
        run_now: Any = getattr(probe, "_run", None)

        def run(command: list[str], *args: object, **options: object) -> Any:
            answer, then = answers.get(" ".join(command), ("", ""))
            if answer and then == _circumstances(command[0], answer):
                return 0, answer, ""
            return run_now(command, *args, **options)

        probe._run = run

    after_import("tools.env_probe", adjust)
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


def _circumstances(name: str, answer: str) -> str:
    """All that an answer such as "pip 24.0 from /lib/pip (python 3.12)" depends on."""
    program = shutil.which(name) or ""
    package = re.search(r" from (.*) \(", answer)
    variables = sorted(each for each in os.environ.items() if each[0].startswith(VARIABLES))
    has_local_pip = os.path.exists("pip") or os.path.exists("pip.py")
    return repr((program, stamp(program), package and stamp(package[1]), variables, has_local_pip))
