"""The one registry of stand-ins for TVM's functions, whichever of them this era has."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from contextlib import suppress
from enum import IntEnum, auto
from typing import Any, Callable

Call = inspect.BoundArguments
StandIn = Callable[[Callable[..., Any], Call], Any]
"""It is given the next layer inwards, or TVM's own function, and the call to make."""


class Layer(IntEnum):
    """From the script inwards, whatever the order in which they are installed."""

    CAPTURE = auto()
    """Saves the script's models and inputs, before anything further in can crash."""
    COMPARE = auto()
    """Must see the script's own arguments, and the result as the script gets it."""
    RPC = auto()
    MOVE = auto()
    """Sends builds and runs to the device."""
    NO_CARD = auto()
    """Compiles what is built for CUDA, where TVM would only keep its source."""
    PASSES = auto()
    SYMBOLS = auto()
    """Changes how kernels are loaded, after a move has decided where."""
    PROGRESS = auto()


_installed: dict[Any, tuple[Any, dict[Layer, StandIn]]] = {}
"""For each replacement: TVM's own function, and the stand-ins around it."""


def find(path: str) -> Any:
    """What a dotted name under `tvm` means here, or None."""
    with suppress(Exception):
        found = importlib.import_module("tvm")
        for name in path.split(".")[1:]:
            # A package is not yet an attribute of its parent when `after_import` calls back.
            known = hasattr(found, name)
            found = (
                getattr(found, name)
                if known
                else importlib.import_module(f"{found.__name__}.{name}")
            )
        return found
    return None


def patch(layer: Layer, path: str, stand_in: StandIn) -> None:
    """A method, or a function under each name that TVM has imported it by.

    Where two paths are one function, a layer keeps its first stand-in.
    """
    parent, _, name = path.rpartition(".")
    owner = find(parent)
    if inspect.isfunction(owner):  # As for `tvm.tirx.build`, which hides its own module.
        owner = sys.modules.get(parent)
    if not inspect.isfunction(getattr(owner, name, None)):
        return
    current = getattr(owner, name)
    original, layers = _installed.get(current, (current, {}))
    if layer in layers:
        return
    replacement, layers = original, {**layers, layer: stand_in}
    for each in sorted(layers, reverse=True):
        replacement = _around(replacement, layers[each])
    _installed[replacement] = original, layers
    if inspect.isclass(owner):
        setattr(owner, name, replacement)
        return
    name = current.__name__
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] == "tvm" and vars(module).get(name) is current:
            setattr(module, name, replacement)


def _around(inner: Any, stand_in: StandIn) -> Any:
    signature = inspect.signature(inner)

    @functools.wraps(inner)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        try:
            call = signature.bind(*arguments, **keywords)
        except TypeError:
            call = None
        # A wrong call must fail in TVM's own words.
        return stand_in(inner, call) if call else inner(*arguments, **keywords)

    return replacement
