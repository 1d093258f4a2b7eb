"""Each command as a typed function. These names are stable; other modules' are not.

They print nothing, and raise only `TvmreproError`. `api.pyi` lists them. Each is imported when it
is first used, because importing them all would add a quarter to a run.
"""

import functools
import importlib
import os
import re
import types
from collections.abc import Callable

from tvmrepro.errors import TvmreproError, explained

with open(os.path.join(os.path.dirname(__file__), "api.pyi"), encoding="utf-8") as _stub:
    _HOMES = {
        name: module for module, name in re.findall(r"(?m)^from (\S+) import (\w+)", _stub.read())
    }
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(_HOMES[name]), name)
    globals()[name] = _guarded(value) if isinstance(value, types.FunctionType) else value
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


def _guarded(function: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        try:
            return function(*arguments, **keywords)
        except TvmreproError:
            raise
        except Exception as error:
            if _is_callers_own(error, (*arguments, *keywords.values())):
                raise
            raise explained(error) from error

    return call


def _is_callers_own(error: Exception, given: tuple[object, ...]) -> bool:
    """A call that does not fit the signature, or an error out of a callback such as `notify`."""
    import traceback

    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    return len(codes) == 1 or any(getattr(each, "__code__", None) in codes for each in given)
