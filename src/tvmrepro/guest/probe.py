"""What a TVM is. Only `import tvm` must work; every other fact is left out if it cannot be had."""

from __future__ import annotations

import importlib
import importlib.util
import os
import platform
import re
import sys
from contextlib import suppress
from typing import Any, Callable


def main(request: dict[str, Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {"python": platform.python_version(), "packages": _packages()}
    if not request["tvm"]:
        return facts
    import tvm

    questions: dict[str, Callable[[], Any]] = {
        "file": lambda: os.path.realpath(tvm.__file__),
        "version": lambda: str(tvm.__version__),
        "commit": lambda: importlib.import_module("tvm._version").commit_id.lstrip("g"),
        "llvm": lambda: str(int(tvm.target.codegen.llvm_version_major())),
        "runtime_only": lambda: bool(_base(tvm)._RUNTIME_ONLY),
        "libraries": _libraries,
        "build_options": lambda: _build_options(tvm),
    }
    for key, question in questions.items():
        with suppress(Exception):
            facts[key] = question()
    features: dict[str, Callable[[], Any]] = {
        "relax": lambda: importlib.util.find_spec("tvm.relax"),
        "relay": lambda: importlib.util.find_spec("tvm.relay"),
        "llvm": lambda: tvm.runtime.enabled("llvm"),
        "rpc": lambda: tvm.runtime.enabled("rpc"),
    }
    facts["features"] = {}
    for key, question in features.items():
        with suppress(Exception):
            facts["features"][key] = bool(question())
    return facts


def _base(tvm: Any) -> Any:
    return getattr(tvm, "base", None) or tvm._ffi.base


def _build_options(tvm: Any) -> dict[str, str]:
    """Only from the library itself: since 2026-05, `support.libinfo()` is a hard-coded table."""
    options = tvm.get_global_func("support.GetLibInfo")()
    return {str(key): str(value) for key, value in options.items()}


def _libraries() -> list[str]:
    with open("/proc/self/maps", errors="replace") as maps:
        paths = {line.split(None, 5)[-1].strip() for line in maps}
    return sorted(path for path in paths if os.path.basename(path).startswith("libtvm"))


def _packages() -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in sys.path:
        with suppress(OSError):
            for entry in os.listdir(folder):
                match = re.fullmatch(r"([^-]+)-([^-]+)(?:-py.*)?\.(?:dist|egg)-info", entry)
                if match:
                    found.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return found
