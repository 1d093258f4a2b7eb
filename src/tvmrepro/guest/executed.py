"""The hook that notes each of TVM's Python files and functions that the script reaches."""

from __future__ import annotations

import dis
import inspect
import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any


def install(request: dict[str, Any]) -> None:
    """A line for each, written at once, so the list is true whenever the process dies."""
    file = os.open(request["executed"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    package = request["package"] + os.sep
    seen: dict[int, CodeType] = {}

    def on_call(frame: FrameType, *_: object) -> None:
        code = frame.f_code
        if id(code) in seen:
            return
        seen[id(code)] = code
        path = os.path.realpath(code.co_filename) if "tvm" in code.co_filename else ""
        if path.startswith(package):
            # A module's or a class's body runs for every script, and so shows only the import.
            lines = [line or 0 for _, line in dis.findlinestarts(code)]
            last = max(lines, default=0) if code.co_flags & inspect.CO_OPTIMIZED else 0
            os.write(file, os.fsencode(f"{code.co_firstlineno} {last} {path[len(package) :]}\n"))

    threading.settrace(on_call)
    sys.settrace(on_call)
