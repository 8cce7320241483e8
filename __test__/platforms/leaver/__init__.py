"""A plugin that leaves a program running, and writes its id to a file."""

import subprocess
import sys
from pathlib import Path


def register(_context: object) -> None:
    command = [sys.executable, "-c", "import time; time.sleep(600)"]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    child = subprocess.Popen(command, creationflags=subprocess.DETACHED_PROCESS, **quiet)
    Path(__file__).with_name("pid").write_text(str(child.pid))
