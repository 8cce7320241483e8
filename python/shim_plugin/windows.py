"""Starts the shim on Windows, outside the job object that ends with this Hermes.

A job that let processes leave it would also lose every command, since Git Bash leaves a job
whenever it may. But a process can be given another parent, and then joins that parent's jobs. So
the shim is started as a child of the host. `subprocess` has no way to say so.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from contextlib import ExitStack
from ctypes import wintypes
from pathlib import Path

assert sys.platform == "win32"

#: The id of the host's process, if a host has started this Hermes.
HOST = "FUSION_HERMES_HOST_PID"
#: Starts the shim, and exits once the shim has printed that it listens, or has ended. A child of
#: another parent inherits none of our handles, so this program opens the log and the pipe.
STARTER = """
import subprocess, sys
log, *command = sys.argv[1:]
subprocess.Popen(
    command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=open(log, "w")
).stdout.readline()
"""

PROCESS_CREATE_PROCESS = 0x80
PROC_THREAD_ATTRIBUTE_PARENT_PROCESS = 0x2_0000
CREATE_UNICODE_ENVIRONMENT = 0x400
EXTENDED_STARTUPINFO_PRESENT = 0x8_0000
INFINITE = 0xFFFF_FFFF

kernel = ctypes.WinDLL("kernel32", use_last_error=True)
kernel.OpenProcess.restype = wintypes.HANDLE


class StartupInfo(ctypes.Structure):
    """`STARTUPINFOEXW` on 64 bits, with only the fields that are set here."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("unused", ctypes.c_byte * 100),
        ("attributes", wintypes.LPVOID),
    )


class ProcessInfo(ctypes.Structure):
    _fields_ = (
        ("process", wintypes.HANDLE),
        ("thread", wintypes.HANDLE),
        ("ids", wintypes.DWORD * 2),
    )


def start(command: list[str], folder: str, env: dict[str, str], log: Path) -> None:
    """Returns once the shim listens, or has ended."""
    line = subprocess.list2cmdline([sys.executable, "-I", "-S", "-c", STARTER, str(log), *command])
    variables = "".join(f"{name}={text}\0" for name, text in env.items())
    flags = subprocess.CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT
    with ExitStack() as cleanup:

        def owned(value: int) -> wintypes.HANDLE:
            handle = wintypes.HANDLE(_checked(value))
            cleanup.callback(kernel.CloseHandle, handle)
            return handle

        parent_id = int(os.environ.get(HOST, os.getpid()))
        parent = owned(kernel.OpenProcess(PROCESS_CREATE_PROCESS, False, parent_id))
        attributes = _naming_parent(parent)
        cleanup.callback(kernel.DeleteProcThreadAttributeList, attributes)
        startup = StartupInfo(ctypes.sizeof(StartupInfo), attributes=ctypes.addressof(attributes))
        started = ProcessInfo()
        _checked(
            kernel.CreateProcessW(
                None,
                ctypes.create_unicode_buffer(line),
                None,
                None,
                False,
                flags,
                ctypes.create_unicode_buffer(variables),
                folder,
                ctypes.byref(startup),
                ctypes.byref(started),
            )
        )
        owned(started.thread)
        kernel.WaitForSingleObject(owned(started.process), wintypes.DWORD(INFINITE))


def _naming_parent(parent: wintypes.HANDLE) -> ctypes.Array[ctypes.c_char]:
    """A list of attributes for a new process. It points to `parent`, which must outlast it."""
    size = ctypes.c_size_t()
    # This call fails, and gives the size that the list needs.
    kernel.InitializeProcThreadAttributeList(None, 1, 0, ctypes.byref(size))
    attributes = ctypes.create_string_buffer(size.value)
    _checked(kernel.InitializeProcThreadAttributeList(attributes, 1, 0, ctypes.byref(size)))
    _checked(
        kernel.UpdateProcThreadAttribute(
            attributes,
            0,
            ctypes.c_size_t(PROC_THREAD_ATTRIBUTE_PARENT_PROCESS),
            ctypes.byref(parent),
            ctypes.c_size_t(ctypes.sizeof(parent)),
            None,
            None,
        )
    )
    return attributes


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
