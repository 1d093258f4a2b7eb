"""Watching each rule that dlight's `ApplyDefaultSchedule` tries, and leaving rules out."""

from __future__ import annotations

import re
import sys
from functools import partial
from typing import Any, Callable

from tvmrepro.guest import ir_checks
from tvmrepro.guest.imports import after_import
from tvmrepro.guest.patching import Call, Layer, patch

_PACKAGES = ("tvm.s_tir.dlight", "tvm.dlight")
_FAMILY = re.compile(r"tvm\.(?:s_tir\.)?dlight\.(?!base\b)(\w+)")


class RuleWatcher:
    def __init__(self, request: dict[str, Any], write: Callable[..., None]) -> None:
        self._write = write
        self._leave_out = request.get("leave_out_rules", ())
        self._only_for = request.get("only_for")

    def install(self) -> None:
        for package in _PACKAGES:
            module = f"{package}.base.transform"
            stand_in = partial(self._apply_rules, package)
            after_import(module, partial(patch, Layer.PASSES, f"{module}._apply_rules", stand_in))

    def _apply_rules(self, package: str, original: Any, call: Call) -> Any:
        """One rule at a time. As in TVM, the first that gives a schedule wins."""
        function = _function_name()
        on_gpu = "gpu" in call.arguments["target"].keys
        for rule in list(call.arguments["rules"]):
            name, family = type(rule).__name__, _FAMILY.match(type(rule).__module__)
            if name in self._leave_out and (self._only_for is None or function in self._only_for):
                self._write("skipped", name=name)
                continue
            facts = {"package": package, "family": family[1] if family else "", "on_gpu": on_gpu}
            self._write("rule", name=name, function=function, **facts)
            call.arguments["rules"] = [rule]
            schedules = original(*call.args, **call.kwargs)
            self._write("ruled", changed=schedules is not None)
            if schedules is not None:
                return schedules
        if on_gpu and not ir_checks.binds_threads(call.arguments["func"]):
            self._write("unscheduled", function=function)
        return None


def _function_name() -> str:
    """A rule is given the function alone, and a private one does not hold its own name."""
    frame: Any = sys._getframe()
    while frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    variable = frame.f_locals.get("g_var")
    return "" if variable is None else ir_checks.name_of(variable)
