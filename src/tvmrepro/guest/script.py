"""Run one script as `python script.py` would, and write down how it ended."""

from __future__ import annotations

import atexit
import faulthandler
import importlib
import importlib.util
import os
import signal
import sys
import types
from typing import Any

from tvmrepro.guest import caught, guard, journal, placement, reads
from tvmrepro.guest.imports import after_import, hasten_tvm, put_off_symbols

_keep_alive: list[Any] = []


def main(request: dict[str, Any]) -> None:
    """`request["hook"]` names a guest module whose `install(request)` runs before the script."""
    journal.start(request["report"])
    guard.enter(request["guard"])
    if request.get("plain"):
        _become_plain_python(request)
    _watch_faults(request["faults"])
    if "tvm" not in sys.modules:
        hasten_tvm()
        if request.get("checks_models"):
            put_off_symbols()
    placement.current = placement.Placement(request["device"])
    atexit.register(_close_device, os.getpid())
    if request["cuda"]:
        after_import("tvm", lambda: _watch_cuda_builds(request))
    try:
        device = _open_device()
        if request["needs_trap"]:
            from tvmrepro.guest.traps import division_traps

            if not division_traps():
                device["traps"] = "no"
        if request.get("hook"):
            importlib.import_module("tvmrepro.guest." + request["hook"]).install(request)
        journal.add(phase="script", device=device)
        reads.watch(request["reads"], request["compiled"])
        try:
            _execute(request)
        except SystemExit as stop:
            if stop.code:
                raise
        placement.current.check_server()
    except placement.Unavailable as error:
        journal.add(unavailable=error.args[0], advice=error.args[1])
        sys.exit(1)
    except BaseException as error:
        from tvmrepro.guest import raised

        if isinstance(error, SystemExit):
            journal.add(raised=raised.behind_exit(error, request["script"]))
            raise
        journal.add(raised=raised.describe(error, request["script"]))
        raised.show(error)
        for child in getattr(sys.modules.get("multiprocessing"), "active_children", list)():
            child.terminate()  # As TVM's own excepthook does; Python would wait for them.
        sys.exit(1)


def _become_plain_python(request: dict[str, Any]) -> None:
    """The kernel keeps the guard, and nothing else of ours is left in the process."""
    journal.add(phase="script")
    os.execv(sys.executable, [sys.executable, request["script"], *request["arguments"]])


def _watch_cuda_builds(request: dict[str, Any]) -> None:
    from tvmrepro.guest.cuda_builds import CudaBuilds

    CudaBuilds(request["cuda"], request["script"]).install()


def _open_device() -> dict[str, str]:
    if placement.current.is_local_cpu:
        return {"target": "llvm"}
    from tvmrepro.guest import device_setup

    return device_setup.set_up(placement.current)


def _close_device(owner: int) -> None:
    if os.getpid() == owner:
        placement.current.close()


def _execute(request: dict[str, Any]) -> None:
    path, arguments = request["script"], request["arguments"]
    module = types.ModuleType("__main__")
    module.__file__ = path
    # TVMScript finds a class's source through its module.
    _keep_alive.append(sys.modules["__main__"])
    sys.modules["__main__"] = module
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(path))
    with open(path, "rb") as file:
        source = file.read()
    caught.watch(path, source)
    if request["compares"] or _runs_a_reference(source):
        from tvmrepro.guest import references

        references.watch()
    if request["under_pytest"] or b"test" in source:
        from tvmrepro.guest import tests

        recorder = tests.Recorder(request)
        after_import("pytest", lambda: tests.watch_pytest(recorder))
        after_import("unittest", lambda: tests.watch_unittest(recorder))
        if caught.may_swallow(source):
            after_import("pytest", lambda: tests.watch_handlers(path))
    if request["under_pytest"]:
        # pytest would take a name such as `bug.v2.py` for a module in a package.
        dotted = ["--import-mode=importlib"] if os.path.basename(path).count(".") > 1 else []
        sys.exit(importlib.import_module("pytest").main([path, *dotted, *arguments]))
    exec(caught.compile_with_notes(source, path, path), module.__dict__)


def _runs_a_reference(source: bytes) -> bool:
    """Whether it may run one beside TVM's VM, and leave the comparing to its reader."""
    named = any(name in source for name in (b"onnxruntime", b"ReferenceEvaluator", b"torch"))
    return named and b"VirtualMachine" in source and b"assert_" not in source


def _watch_faults(path: str) -> None:
    """Have the Python stack written to `path` on a fatal signal, or when SIGUSR2 asks."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.register(signal.SIGUSR2, file, all_threads=False)

    def enable() -> None:
        faulthandler.enable(file, all_threads=False)
        _enlarge_signal_stack()

    # TVM's SIGSEGV handler replaces an earlier one, but is called by a later one.
    if "tvm" not in sys.modules:
        enable()
    after_import("tvm", enable, before=faulthandler.disable)


def _enlarge_signal_stack() -> None:
    """TVM's handler will run on faulthandler's stack, which is too small to read symbols on."""
    import ctypes

    size = 4 * 2**20
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_size_t
    fields = (0, size) if sys.platform == "linux" else (size, 0)
    libc.sigaltstack((ctypes.c_size_t * 3)(libc.malloc(size), *fields), None)
