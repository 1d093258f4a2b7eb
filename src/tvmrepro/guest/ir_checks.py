"""What TVM's own checkers say about a module, and what a pass did to its functions."""

from __future__ import annotations

import difflib
import importlib
import re
import sys
from contextlib import suppress
from typing import Any, Dict

Functions = Dict[str, Any]

_DIFF_LINES = 30
_DIFF_WIDTH = 160
_BRANCH = re.compile(r".\s*(def|if|else|for|with)\b")


def functions_of(module: Any) -> Functions:
    """A snapshot: passes may change a module in place, but not a function that is held."""
    return {name_of(name): function for name, function in module.functions.items()}


def name_of(variable: Any) -> str:
    return str(getattr(variable, "name_hint", None) or variable.name)


def binds_threads(function: Any) -> bool:
    return re.search(r"(block|thread)Idx", function.script()) is not None


def changed(before: Functions, after: Functions) -> list[str]:
    names = sorted({*before, *after})
    return [name for name in names if not _equal(before.get(name), after.get(name))]


def _equal(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return False
    if first.same_as(second):
        return True
    for owner in ("tvm_ffi", "tvm.ir"):
        with suppress(Exception):
            return bool(sys.modules[owner].structural_equal(first, second))
    return False


class Checker:
    """Finds ill-formed functions. Most passes leave most functions alone, so it remembers."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Any, str]] = {}

    def complaints(self, module: Any, functions: Functions) -> dict[str, str]:
        """By function name. The name is empty for a fault that spans Relax functions."""
        found = {}
        for name, function in functions.items():
            if name not in self._known or not self._known[name][0].same_as(function):
                self._known[name] = (function, _complaint(_dialect(function), function))
            if self._known[name][1]:
                found[name] = self._known[name][1]
        relax = {name for name, function in functions.items() if _dialect(function) == "tvm.relax"}
        if relax:
            complaint = _complaint("tvm.relax", module)
            # Only the module's check is binding: early Relax cannot check a function alone.
            if not complaint:
                return {name: text for name, text in found.items() if name not in relax}
            if not relax & set(found):
                found[""] = complaint
        return found


def _dialect(function: Any) -> str:
    return ".".join(type(function).__module__.split(".")[:2])


def _checker(dialect: str) -> Any:
    # Since 0.27 only S-TIR's verifier takes a function with blocks, and it takes any other too.
    for owner in ("tvm.s_tir", dialect) if dialect == "tvm.tirx" else (dialect,):
        with suppress(ImportError):
            analysis = importlib.import_module(f"{owner}.analysis")
            for name in ("well_formed", "verify_well_formed"):
                if hasattr(analysis, name):
                    return getattr(analysis, name)
    return None


def _complaint(dialect: str, subject: Any) -> str:
    check = _checker(dialect)
    if check is None or type(subject).__name__ not in ("Function", "PrimFunc", "IRModule"):
        return ""
    try:
        # Older checkers return False and log the reason; newer ones raise it.
        verdict = check(subject)
    except Exception as error:
        text = str(error).strip().rpartition("Error: ")[2]
        # A checker that does not know a construct has found nothing wrong with it.
        if re.search(r"does not support|not have a default|un-registered function", text):
            return ""
        return text.partition("\n")[0][:300] or type(error).__name__
    return "" if verdict is None or verdict else "TVM's checker rejects it."


def diff(name: str, before: Any, after: Any, complaint: str = "") -> str:
    """A unified diff. When it is long, the lines that `complaint` is about are kept first."""
    old, new = _text(before), _text(after)
    lines = list(difflib.unified_diff(old, new, f"{name}, before", f"{name}, after", lineterm=""))
    if len(lines) > _DIFF_LINES:
        bound = set(re.findall(r"(?m)^\s*(\w+)(?::| =)", "\n".join(old + new)))
        named = bound & set(re.findall(r"\w+", complaint))
        wanted = [
            line
            for line in lines[2:]
            if not named or _BRANCH.match(line) or named & set(re.findall(r"\w+", line))
        ]
        kept = lines[:2] + wanted[:_DIFF_LINES]
        if len(kept) < len(lines):
            lines = [*kept, f"[{len(lines) - len(kept)} more lines]"]
    return "\n".join(
        line if len(line) <= _DIFF_WIDTH else line[: _DIFF_WIDTH - 3] + "..." for line in lines
    )


def _text(function: Any) -> list[str]:
    if function is None:
        return []
    text = None
    for options in ({"show_all_ty": False}, {"show_all_struct_info": False}, {}):
        with suppress(Exception):
            text = text or function.script(**options)
    lines = str(text or function).splitlines()
    return [line for line in lines if line.strip() and not line.startswith("# ")]
