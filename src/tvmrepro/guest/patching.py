"""Standing in for TVM's functions, whichever of them this era has."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from contextlib import suppress
from typing import Any, Callable

Call = inspect.BoundArguments
StandIn = Callable[[Callable[..., Any], Call], Any]


def find(path: str) -> Any:
    """What a dotted name under `tvm` means here, or None."""
    with suppress(Exception):
        found = importlib.import_module("tvm")
        for name in path.split(".")[1:]:
            if not hasattr(found, name):
                importlib.import_module(f"{found.__name__}.{name}")
            found = getattr(found, name)
        return found
    return None


def stand_in_for_function(path: str, stand_in: StandIn) -> None:
    """Under each name that TVM has imported it by."""
    original = find(path)
    if not inspect.isfunction(original) or original.__code__.co_filename == __file__:
        return
    replacement, name = _replacement(original, stand_in), original.__name__
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] == "tvm" and vars(module).get(name) is original:
            setattr(module, name, replacement)


def stand_in_for_method(path: str, name: str, stand_in: StandIn) -> None:
    owner = find(path)
    original = getattr(owner, name, None)
    if inspect.isfunction(original) and original.__code__.co_filename != __file__:
        setattr(owner, name, _replacement(original, stand_in))


def _replacement(original: Any, stand_in: StandIn) -> Any:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        try:
            call = signature.bind(*arguments, **keywords)
        except TypeError:
            call = None
        # A wrong call must fail in TVM's own words.
        return stand_in(original, call) if call else original(*arguments, **keywords)

    return replacement
