"""A script's builds for the CPU, made for the device instead."""

from __future__ import annotations

import os
import re
import sys
import threading
from contextlib import ExitStack
from functools import partial
from typing import Any

from tvmrepro.guest.device_use import DeviceUse
from tvmrepro.guest.moved_runs import MovedRuns
from tvmrepro.guest.patching import Call, Layer, find, patch
from tvmrepro.guest.placement import Placement

_KERNEL_BUILDERS = ("tvm.tirx.build", "tvm.tir.build", "tvm.build")
_MODEL_BUILDERS = (
    "tvm.compile",
    "tvm.relax.build",
    "tvm.relax.vm.build",
    "tvm.relay.build",
    "tvm.relay.vm.compile",
)
_CPU_TARGETS = ("llvm", "c")
# These build and run for their own ends, such as folding a constant.
_INTERNAL = re.compile(r"tvm\..*(frontend\.(?!nn)|meta_schedule|auto_scheduler|autotvm|quantize)")
_UNBOUND = re.compile(r"Did you forget to bind|directly accessed by (the )?host memory")
_CPU_CODE = re.compile(r"tvm\.contrib\.(sort|cblas|mkl|dnnl)\.\w+|call_llvm_\w*intrin")


class MovedBuilds(threading.local):
    """One build calls another: the outermost takes the target, and the innermost the schedule."""

    _depth = 0
    _moving = False

    def __init__(
        self, placement: Placement, use: DeviceUse, runs: MovedRuns, move: bool, owner: int
    ) -> None:
        self._placement = placement
        self._use = use
        self._runs = runs
        self._move = move and placement.has_own_target
        self._owner = owner

    def install(self) -> None:
        for path in (*_KERNEL_BUILDERS, *_MODEL_BUILDERS):
            stand_in = partial(self._build, kernels=path in _KERNEL_BUILDERS)
            patch(Layer.MOVE, path, stand_in)
        if self._move:
            patch(Layer.MOVE, "tvm.relax.get_default_pipeline", self._pipeline)

    def _pipeline(self, original: Any, call: Call) -> Any:
        if not self._depth and _kind(call.arguments["target"]) in _CPU_TARGETS:
            call.arguments["target"] = self._placement.target()
        return original(*call.args, **call.kwargs)

    def _build(self, original: Any, call: Call, kernels: bool) -> Any:
        if self._depth:
            return self._compile(original, call, kernels)
        if os.getpid() != self._owner or _INTERNAL.match(_caller()):
            self._moving = False
            return self._compile(original, call, False)
        self._moving = self._move and _kind(call.arguments.get("target")) in _CPU_TARGETS
        if self._moving:
            call.arguments["target"] = self._placement.target()
            call.arguments.pop("target_host", None)
            self._use.note(moved_builds="yes")
        elif not self._placement.gave_target:
            self._use.note(own_target="yes")
        fits = self._moving or self._fits(call.arguments.get("target"))
        self._use.building(for_device=fits and self._placement.has_own_target)
        try:
            built = self._compile(original, call, kernels)
        except Exception as error:
            if self._moving and _UNBOUND.search(str(error)):
                self._use.give_up("a kernel has no GPU schedule, and TVM's default gave it none")
            raise
        self._runs.adopt(built, fits=fits)
        return built

    def _compile(self, original: Any, call: Call, kernels: bool) -> Any:
        self._depth += 1
        try:
            with ExitStack() as scope:
                target = call.arguments.get("target")
                if kernels and self._placement.kind != "cpu" and self._fits(target):
                    # TVM compiles CUDA source for the current target, and with none for card 0.
                    if self._placement.index:
                        scope.enter_context(self._placement.target())
                    if self._moving:
                        first = next(iter(call.arguments))
                        call.arguments[first] = self._scheduled(call.arguments[first])
                return original(*call.args, **call.kwargs)
        finally:
            self._depth -= 1

    def _fits(self, target: Any) -> bool:
        if not self._placement.has_own_target:
            return _kind(target) in _CPU_TARGETS
        ours = self._placement.target()
        if self._placement.kind == "cpu":
            return str(target) == str(ours)
        return _kind(target) == _kind(ours)

    def _scheduled(self, program: Any) -> Any:
        """With TVM's default GPU schedule on each kernel that has no schedule."""
        import tvm

        if type(program).__name__ == "PrimFunc":
            program = tvm.IRModule.from_expr(program)
        schedule = find("tvm.s_tir.transform.DefaultGPUSchedule") or find(
            "tvm.tir.transform.DefaultGPUSchedule"
        )
        if schedule is None or not isinstance(program, tvm.IRModule):
            return program
        functions = dict(program.functions.items())
        for name, function in functions.items():
            if not self._needs_schedule(function):
                continue
            self._use.note(scheduled="yes")
            try:
                with self._placement.target():
                    functions[name] = schedule()(tvm.IRModule({name: function}))[name]
            except Exception as error:
                cause = str(error).strip().partition("\n")[0][:200]
                self._use.give_up(f"TVM's default GPU schedule refuses a kernel ({cause})")
        return tvm.IRModule(functions, attrs=program.attrs, global_infos=program.global_infos)

    def _needs_schedule(self, function: Any) -> bool:
        attributes = {str(key): value for key, value in dict(function.attrs or {}).items()}
        if any(key.endswith(".is_host_func") for key in attributes):
            return False
        if "target" in attributes and _kind(attributes["target"]) in _CPU_TARGETS:
            self._use.give_up("a kernel names the CPU in its own `target` attribute")
        text = function.script()
        found = _CPU_CODE.search(text)
        if found:
            self._use.give_up(f"a kernel uses {found[0]}, which is for the CPU")
        if any(key.endswith(".is_scheduled") for key in attributes):
            return False
        return bool(re.search(r"\.s?block\(", text)) and not re.search(r"(block|thread)Idx", text)


def _caller() -> str:
    """The module whose call came through the stand-ins."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", ""))


def _kind(target: Any) -> str:
    """The kind of a target in any of its spellings. Empty for several targets at once."""
    import tvm

    if target is None:
        target = tvm.target.Target.current(allow_none=True) or "llvm"
    if type(target).__name__ in ("list", "Array") and len(target) == 1:
        target = target[0]  # As Relay's executors pass it.
    if isinstance(target, dict):
        return str(target.get("kind", ""))
    if isinstance(target, str) and not target.startswith("{") and "/" not in target.split(" ")[0]:
        return target.split(" ")[0]
    if isinstance(target, str):
        target = tvm.target.Target(target)
    kind = getattr(target, "kind", None)
    return str(getattr(kind, "name", None) or getattr(target, "target_name", ""))
