"""Calling back when the script imports a module. Importing it first would override its set-up."""

from __future__ import annotations

import gc
import importlib.util
import sys
import types
from contextlib import contextmanager
from typing import Any, Callable, Iterator


@contextmanager
def _without_collections() -> Iterator[None]:
    """Importing TVM makes very many lasting objects, and collecting among them finds nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


def index_modules() -> None:
    """TVMScript asks for the stack, and `inspect` would first resolve the links of every module."""
    inspect = sys.modules.get("inspect")
    known = getattr(inspect, "_filesbymodname", None)
    if inspect is None or known is None:
        return
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if isinstance(file, str) and file.startswith("/"):
            known[name], inspect.modulesbyfile[file] = file, module.__name__


class _AfterImport:
    def __init__(
        self, name: str, callback: Callable[[], None], before: Callable[[], object]
    ) -> None:
        self._before = before
        self._name = name
        self._callback = callback
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.origin is not None:
            execute = spec.loader.exec_module

            def exec_module(module: types.ModuleType) -> None:
                self._before()
                with _without_collections():
                    execute(module)
                if module.__name__ == name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._callback()

            spec.loader.exec_module = exec_module
        return spec


def after_import(
    name: str, callback: Callable[[], None], before: Callable[[], object] = lambda: None
) -> None:
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _AfterImport(name, callback, before))
