"""Calling back when the script imports a module. Importing it first would override its set-up."""

from __future__ import annotations

import gc
import importlib.util
import sys
import types
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator

_LISTER = "ffi.FunctionListGlobalNamesFunctor"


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


def hasten_tvm() -> None:
    """Spare the import of TVM work that changes nothing. The script sees none of this."""
    undoing = ExitStack()

    def begin() -> None:
        after_import("tvm_ffi.registry", lambda: _list_functions_once(undoing))

    after_import("tvm", undoing.close, before=begin)
    after_import("tvm", _index_modules)


def _list_functions_once(undoing: ExitStack) -> None:
    """Some fifty of TVM's modules each list all global functions, by one call for each name."""
    registry = vars(sys.modules["tvm_ffi.registry"])
    original: Any = registry.get("list_global_func_names")
    lists: dict[int, list[str]] = {}

    def listed() -> list[str]:
        # The import only ever adds functions, so their number tells whether they have changed.
        count = registry["get_global_func"](_LISTER)()(-1)
        if count not in lists:
            lists[count] = original()
        return lists[count]

    if original is not None and _LISTER in original.__code__.co_consts:
        registry["list_global_func_names"] = listed
        undoing.callback(registry.update, list_global_func_names=original)


def put_off_symbols() -> None:
    """TVM's import asks for a type that it lacks, and the hidden error reads all its symbols.

    They are then read at the first real error. A script's crash could tell the difference.
    """

    def install() -> None:
        core = vars(sys.modules.get("tvm_ffi.core", sys))
        original: Any = core.get("_object_type_key_to_index")
        known = sys.modules["tvm_ffi"].get_global_func("ffi.GetRegisteredTypeKeys", True)

        def index_of(key: str) -> Any:
            is_absent = key.startswith("runtime.disco.") and key not in list(known())
            return None if is_absent else original(key)

        if original is not None and known is not None:
            core["_object_type_key_to_index"] = index_of

    after_import("tvm_ffi", install)


def _index_modules() -> None:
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
