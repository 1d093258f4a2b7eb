"""Noting when TVM last got further with a model, which tells a slow one from a hang."""

from __future__ import annotations

import atexit
import resource
import sys
import threading
import time
import traceback
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from tvmrepro.guest import journal, placement
from tvmrepro.guest.patching import Call, Layer, patch

_SECONDS = 0.25
_STAGES = ("import", "compile", "run")


class Progress:
    """A step is a node or a call that is converted, a pass, a kernel, or memory that one writes."""

    def __init__(self) -> None:
        self._main = threading.get_ident()
        self._steps = 0
        self._began = 0.0
        self._arguments: tuple[Any, ...] = ()
        self._watching = self._visible = False

    def enter(self, stage: str, **facts: Any) -> None:
        """`facts` go into the journal in the same write."""
        self._arguments = ()
        if stage in _STAGES and not self._watching:
            self._watch()
        if stage == "import":
            self._began = _now()
        # What a GPU or an RPC server does cannot be seen from here.
        self._visible = stage in _STAGES and (stage != "run" or placement.current.is_local_cpu)
        self._note(**facts)

    def _note(self, **facts: Any) -> None:
        journal.add(progress=(self._began, _now()) if self._visible else None, **facts)

    def _watch(self) -> None:
        import tvm

        self._watching = True

        class Instrument:
            run_after_pass = staticmethod(self._step)

        context = tvm.transform.PassContext.current()
        instrument = tvm.ir.instrument.pass_instrument(Instrument)()
        # The default context outlives Python, and must not hold a Python object then.
        atexit.register(context.override_instruments, [])
        context.override_instruments([*context.instruments, instrument])
        if placement.current.is_local_cpu:
            patch(Layer.PROGRESS, "tvm.relax.VirtualMachine.__init__", self._instrumented)
        threading.Thread(target=self._sample, daemon=True).start()

    def _step(self, *_: Any) -> None:
        self._steps += 1

    def _instrumented(self, original: Any, call: Call) -> None:
        original(*call.args, **call.kwargs)
        call.args[0].set_instrument(self._at_call)

    def _at_call(self, _: Any, name: str, before: bool, result: Any, *arguments: Any) -> int:
        self._arguments = arguments if before else ()
        self._step()
        return 0

    def _sample(self) -> None:
        last = None
        while True:
            faults = _page_faults()
            time.sleep(_SECONDS)
            # A kernel that fills a buffer of its own shows only by touching new pages.
            filling = bool(self._arguments) and _page_faults() > faults
            if self._visible:
                state = self._steps, self._converting(), list(map(_checksum, self._arguments))
                if state != last or filling:
                    last = state
                    self._note()

    def _converting(self) -> object:
        """The frontends call it `node`, and the functions that lower an operator `call`."""
        found = None
        for frame, _ in traceback.walk_stack(sys._current_frames()[self._main]):
            if frame.f_globals.get("__name__", "").startswith("tvm.relax."):
                names = frame.f_locals
                with suppress(Exception):
                    if "node" in names:
                        found = str(getattr(names["node"], "output", names["node"].name))
                    elif "call" in names:
                        found = str(hash(names["call"]))
        return found


def _now() -> float:
    return time.monotonic() - placement.current.started


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _checksum(argument: Any) -> int:
    with suppress(Exception):
        return zlib.crc32(np.from_dlpack(argument).data)
    return 0
