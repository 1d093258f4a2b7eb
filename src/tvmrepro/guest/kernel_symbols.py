"""The hook that loads compiled kernels from a shared library, for a debugger's sake.

TVM's JIT tells a debugger neither the names of its functions nor how to unwind through them.
"""

from __future__ import annotations

import os
import tempfile
from typing import Any

from tvmrepro.guest.imports import after_import
from tvmrepro.guest.patching import Call, Layer, patch

_loaded: dict[int, tuple[Any, Any]] = {}


def install(_: dict[str, Any]) -> None:
    after_import("tvm", lambda: patch(Layer.SYMBOLS, "tvm.runtime.Executable.jit", _load))


def _load(jit: Any, call: Call) -> Any:
    import tvm

    executable = call.args[0]
    if id(executable) not in _loaded:
        try:
            path = os.path.join(tempfile.mkdtemp(), "kernels.so")
            executable.export_library(path)
            module = tvm.runtime.load_module(path)
        except Exception:  # There may be no linker.
            module = jit(*call.args, **call.kwargs)
        _loaded[id(executable)] = executable, module
    return _loaded[id(executable)][1]
