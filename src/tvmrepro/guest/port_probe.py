"""Tell the porter which names, keywords and attributes this TVM has."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import pkgutil
import sys
from typing import Any

_ABSENT = object()
_REGISTRIES = (
    "tvm.transform.PassContext.list_configs()",
    "tvm.ir.Op.list_op_names()",
    "sys.modules['tvm_ffi'].registry.list_global_func_names()",
    "tvm._ffi.registry.list_global_func_names()",
)


def main(request: dict[str, Any]) -> dict[str, Any]:
    """Answer the request's questions; any of its keys may be left out."""
    importlib.import_module("tvm")
    loaded = set(sys.modules)
    has_pytest = importlib.util.find_spec("pytest") is not None
    if not has_pytest:
        # tvm.testing cannot be listed without pytest, which the script's own run may well have.
        from unittest import mock

        sys.modules["pytest"] = mock.MagicMock()

    found = {name: _find(name) for name in request.get("names", ())}
    present = {name: value for name, value in found.items() if value is not _ABSENT}
    modules = {name: value for name, value in present.items() if inspect.ismodule(value)}
    prefixes = tuple(request.get("key_prefixes", ()))
    return {
        "names": {name: name in present for name in found},
        "modules": {name: _contents(module) for name, module in modules.items()},
        "unloaded": [name for name, module in modules.items() if module.__name__ not in loaded],
        "has_pytest": has_pytest,
        "parameters": {
            name: _parameters(present[name])
            for name in request.get("signatures", ())
            if name in present
        },
        "members": {
            sample: _members(sample, names) for sample, names in request.get("members", {}).items()
        },
        "checks": [check for check in request.get("checks", ()) if _evaluate(check)],
        "keys": sorted(
            str(key)
            for registry in _REGISTRIES
            for key in _evaluate(registry) or ()
            if str(key).startswith(prefixes)
        ),
    }


def _find(name: str) -> Any:
    value: Any = None
    parts = name.split(".")
    for count, part in enumerate(parts, 1):
        try:
            value = getattr(value, part)
        except Exception:
            if count > 1 and not inspect.ismodule(value):
                return _ABSENT
            try:
                value = importlib.import_module(".".join(parts[:count]))
            except ModuleNotFoundError as error:
                # A module that only lacks a third-party package is still TVM's API.
                ours = (error.name or "").partition(".")[0] == parts[0]
                return _ABSENT if ours else None
            except (Exception, SystemExit):
                return None
    return value


def _contents(module: Any) -> str:
    names = set(dir(module))
    names.update(found.name for found in pkgutil.iter_modules(vars(module).get("__path__", [])))
    return " ".join(sorted(names))


def _parameters(function: Any) -> list[str]:
    # A metaclass's __call__ can hide the signature of a class.
    target = function.__init__ if inspect.isclass(function) else function
    try:
        return list(inspect.signature(target).parameters)
    except (TypeError, ValueError):
        return []


def _members(sample: str, names: list[str]) -> list[str]:
    value = _evaluate(sample)
    return [name for name in names if _evaluate("hasattr(value, name)", value=value, name=name)]


def _evaluate(expression: str, **names: Any) -> Any:
    try:
        return eval(expression, {"tvm": sys.modules["tvm"], "sys": sys, **names})
    except Exception:
        return None
