"""The hook that loads compiled kernels from a shared library, for a debugger's sake.

TVM's JIT tells a debugger neither the names of its functions nor how to unwind through them.
"""

from __future__ import annotations

import os
import tempfile
from typing import Any

from tvmrepro.guest import script


def install(_: dict[str, Any]) -> None:
    script.after_tvm_import(_replace_jit)


def _replace_jit() -> None:
    import tvm

    executable: Any = getattr(tvm.runtime, "Executable", None)
    if not hasattr(executable, "jit"):
        return
    jit = executable.jit
    loaded: dict[int, tuple[Any, Any]] = {}

    def load(self: Any, **options: Any) -> Any:
        if id(self) not in loaded:
            try:
                path = os.path.join(tempfile.mkdtemp(), "kernels.so")
                self.export_library(path)
                loaded[id(self)] = (self, tvm.runtime.load_module(path))
            except Exception:
                loaded[id(self)] = (self, jit(self, **options))  # There may be no linker.
        return loaded[id(self)][1]

    executable.jit = load
