"""Note each file of the user's that the script opens, so that its verdict goes with them."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/run")
_MOST = 2000
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def watch(log: str, compiled: str) -> None:
    """Python 3.7 cannot tell, and no Python sees what native code opens.

    The log `compiled` gets each module that was imported without bytecode.
    """
    if not hasattr(sys, "addaudithook"):
        return
    libraries = (sys.prefix, sys.base_prefix, os.path.dirname(__file__), *sys.path)
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    # A folder on PYTHONPATH is the user's own, unless TVM is in it.
    own = [path for path in given if not os.path.isdir(os.path.join(path, "tvm"))]
    skipped = tuple(path + "/" for path in (*_SYSTEM, *libraries) if path and path not in own)
    file = os.open(log, _APPEND, 0o600)
    modules = os.open(compiled, _APPEND, 0o600)
    seen: set[str] = set()

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "compile":
            with suppress(OSError, TypeError, ValueError):
                if "importlib" in sys._getframe(1).f_code.co_filename:
                    os.write(modules, os.fsencode(arguments[1]) + b"\0")
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY:
            return
        try:
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if path.startswith(skipped) or path in seen or len(seen) >= _MOST:
                return
            seen.add(path)
            folder, name = os.path.split(path)
            if os.path.basename(folder) == "__pycache__":
                path = os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
            if not os.path.isdir(path):
                os.write(file, os.fsencode(path) + b"\0")
        except (OSError, TypeError, ValueError):
            pass  # The script's own call is to raise these.

    sys.addaudithook(hear)
