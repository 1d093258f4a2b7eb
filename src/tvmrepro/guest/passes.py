"""The hook that watches every compiler pass, and can leave one out.

Each event is a line of JSON, written at once, so the trace is true whenever the process dies.
"""

from __future__ import annotations

import atexit
import json
import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

from tvmrepro.guest import ir_checks
from tvmrepro.guest.dlight_rules import RuleWatcher
from tvmrepro.guest.imports import after_import
from tvmrepro.guest.patching import Call, Layer, patch


@dataclass
class _Open:
    name: str
    number: int
    caller: FrameType
    instruction: int
    functions: ir_checks.Functions
    complaints: dict[str, str]


class _Watcher:
    def __init__(self, request: dict[str, Any]) -> None:
        self._file = os.open(request["trace"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._owner = os.getpid()
        self._started = time.monotonic()
        self._script = request["script"]
        self._leave_out = request.get("leave_out")
        self._show = request.get("show")
        self._checker = ir_checks.Checker() if request.get("check") else None
        self._open: list[_Open] = []
        self._count = 0
        self._busy = False

    def write(self, event: str, **facts: Any) -> None:
        if os.getpid() == self._owner:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            facts["memory"] = peak if sys.platform == "darwin" else peak * 1024
            facts["seconds"] = time.monotonic() - self._started
            os.write(self._file, json.dumps({"event": event, **facts}).encode() + b"\n")

    def should_run(self, name: str) -> bool:
        if name == self._leave_out:
            self.write("skipped", name=name)
        return bool(name != self._leave_out)

    def before(self, module: Any, name: str) -> None:
        if self._busy:
            return
        callers = _callers()
        self._drop_unwound(callers)
        functions, complaints = self._examine(module)
        self._count += 1
        parent = self._open[-1].number if self._open else 0
        caller = callers[-1]
        self._open.append(_Open(name, self._count, caller, caller.f_lasti, functions, complaints))
        stack = [(frame.f_code.co_filename, frame.f_lineno) for frame in callers]
        facts = {"parent": parent, "stack": stack, "complaints": complaints}
        self.write("before", name=name, number=self._count, **facts)

    def after(self, module: Any, name: str) -> None:
        if self._busy:
            return
        self._drop_unwound(_callers())
        while self._open and self._open[-1].name != name:
            self._open.pop()
        if not self._open:
            return
        entry = self._open.pop()
        functions, complaints = self._examine(module)
        with self._aside():
            changed = ir_checks.changed(entry.functions, functions)
        in_tir = all(type(functions.get(each)).__name__ == "PrimFunc" for each in complaints)
        facts = {"changed": bool(changed), "complaints": complaints, "in_tir": in_tir}
        self.write("after", number=entry.number, **facts)
        broken = [function for function in complaints if function not in entry.complaints]
        if broken or (changed and name == self._show):
            kept = [each for each in changed if each in entry.functions and each in functions]
            for shown in [*filter(None, broken), *kept, *changed][:1]:
                pair = entry.functions.get(shown), functions.get(shown)
                with suppress(Exception), self._aside():
                    text = ir_checks.diff(shown, *pair, complaints.get(shown, ""))
                    self.write("diff", number=entry.number, text=text)

    def _examine(self, module: Any) -> tuple[ir_checks.Functions, dict[str, str]]:
        if self._checker is None:
            return {}, {}
        with self._aside():
            functions = ir_checks.functions_of(module)
            return functions, self._checker.complaints(module, functions)

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """The watcher's own calls into TVM, for which no pass is to blame."""
        self._busy = True
        self.write("aside")
        try:
            yield
        finally:
            self.write("back")
            self._busy = False

    def _drop_unwound(self, callers: list[FrameType]) -> None:
        """TVM says nothing when a pass raises, but the frame that called it has then moved on."""
        self._open = [
            entry
            for entry in self._open
            if entry.caller in callers and entry.caller.f_lasti == entry.instruction
        ]

    def trace_errors(self, frame: FrameType, event: str, _: object) -> Any:
        """Note each error that reaches the script: one that it swallows is still no cure."""
        if frame.f_code.co_filename != self._script:
            return None
        frame.f_trace_lines = False
        if event == "exception":
            self.write("raised", number=frame.f_lineno)
        return self.trace_errors


def _callers() -> list[FrameType]:
    """The Python frames outside this package, outermost first."""
    found = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        ours = os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__)
        # Without Cython, TVM makes each callback from a frame of its own, which is no caller.
        if not ours and frame.f_code.co_name != "cfun":
            found.append(frame)
        frame = frame.f_back
    return found[::-1]


def install(request: dict[str, Any]) -> None:
    watcher = _Watcher(request)
    after_import("tvm", lambda: _attach(watcher))
    RuleWatcher(request, watcher.write).install()
    if request.get("trace_errors"):
        sys.settrace(watcher.trace_errors)


def _attach(watcher: _Watcher) -> None:
    import tvm

    if not hasattr(tvm.transform.PassContext, "override_instruments"):
        return

    class Instrument:
        def should_run(self, _: Any, info: Any) -> bool:
            return watcher.should_run(str(info.name))

        def run_before_pass(self, module: Any, info: Any) -> None:
            watcher.before(module, str(info.name))

        def run_after_pass(self, module: Any, info: Any) -> None:
            watcher.after(module, str(info.name))

    instrument = tvm.ir.instrument.pass_instrument(Instrument)()

    def adding(original: Any, call: Call) -> Any:
        given = call.arguments.get("instruments") or ()
        others = [each for each in given if not instrument.same_as(each)]
        call.arguments["instruments"] = [*others, instrument]
        return original(*call.args, **call.kwargs)

    current = tvm.transform.PassContext.current()
    # The default context outlives Python, and must not hold a Python object then.
    atexit.register(current.override_instruments, [])
    # A context does not inherit instruments, so each one that Python makes gets its own.
    patch(Layer.PASSES, "tvm.transform.PassContext.__init__", adding)
    patch(Layer.PASSES, "tvm.transform.PassContext.override_instruments", adding)
    current.override_instruments(list(current.instruments))
    watcher.write("watching")
