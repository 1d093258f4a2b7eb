"""Run one script as `python script.py` would, and write down how it ended."""

from __future__ import annotations

import atexit
import faulthandler
import gc
import importlib
import importlib.util
import os
import signal
import sys
import types
from contextlib import contextmanager
from typing import Any, Callable, Iterator

from tvmrepro.guest import journal, placement, reads, view

_keep_alive: list[Any] = []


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


class _AfterImport:
    """Calls back once a module is imported. Importing it first would override a script's set-up."""

    def __init__(self, name: str, callback: Callable[[], None]) -> None:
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
                with _without_collections():
                    execute(module)
                if module.__name__ == name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._callback()

            spec.loader.exec_module = exec_module
        return spec


def after_tvm_import(callback: Callable[[], None]) -> None:
    _after_import("tvm", callback)


def _after_import(name: str, callback: Callable[[], None]) -> None:
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _AfterImport(name, callback))


def _watch_pytest() -> None:
    from tvmrepro.guest import raised

    raised.watch_pytest()


def main(request: dict[str, Any]) -> None:
    """`request["hook"]` names a guest module whose `install(request)` runs before the script."""
    journal.start(request["report"])
    view.enter(request["view"])
    _watch_faults(request["faults"], request["uses_tvm"])
    placement.current = placement.Placement(request["device"])
    atexit.register(_close_device, os.getpid())
    try:
        device = placement.current.open()
        if request.get("hook"):
            importlib.import_module("tvmrepro.guest." + request["hook"]).install(request)
        journal.add(phase="script", device=device)
        reads.watch(request["reads"])
        _execute(request["script"], request["arguments"])
    except placement.Unavailable as error:
        journal.add(unavailable=str(error))
        sys.exit(1)
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            raise
        from tvmrepro.guest import raised

        if isinstance(error, SystemExit):
            journal.add(raised=raised.behind_exit(error, request["script"]))
            raise
        journal.add(raised=raised.describe(error, request["script"]))
        raised.show(error)
        for child in getattr(sys.modules.get("multiprocessing"), "active_children", list)():
            child.terminate()  # As TVM's own excepthook does; Python would wait for them.
        sys.exit(1)


def _close_device(owner: int) -> None:
    if os.getpid() == owner:
        placement.current.close()


def _execute(path: str, arguments: list[str]) -> None:
    module = types.ModuleType("__main__")
    module.__file__ = path
    # TVMScript finds a class's source through its module.
    _keep_alive.append(sys.modules["__main__"])
    sys.modules["__main__"] = module
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(path))
    with open(path, "rb") as file:
        source = file.read()
    if b"pytest" in source or b"def test" in source:
        _after_import("pytest", _watch_pytest)
    exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)


def _watch_faults(path: str, uses_tvm: bool) -> None:
    """Have the Python stack written to `path` on a fatal signal, or when SIGUSR2 asks."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.register(signal.SIGUSR2, file, all_threads=False)

    def enable() -> None:
        faulthandler.enable(file, all_threads=False)
        _enlarge_signal_stack()

    # TVM's SIGSEGV handler replaces an earlier one, but is called by a later one.
    if uses_tvm:
        after_tvm_import(enable)
    else:
        enable()


def _enlarge_signal_stack() -> None:
    """TVM's handler will run on faulthandler's stack, which is too small to read symbols on."""
    import ctypes

    size = 4 * 2**20
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_size_t
    fields = (0, size) if sys.platform == "linux" else (size, 0)
    libc.sigaltstack((ctypes.c_size_t * 3)(libc.malloc(size), *fields), None)
