"""Keep the ONNX models that a script gives TVM, and the inputs that it then runs them on."""

from __future__ import annotations

import json
import os
import pickle
from contextlib import suppress
from typing import Any

from tvmrepro.guest import patching, references
from tvmrepro.guest.imports import after_import

_OPTIONS = ("opset", "keep_params_in_input")
_MOST = 20


def install(request: dict[str, Any]) -> None:
    """Model N becomes `N.onnx` in the folder `request["models"]`, with two files beside it."""
    stems: list[str] = []
    os.makedirs(request["models"])

    def from_onnx(original: Any, call: patching.Call) -> Any:
        with suppress(Exception):
            if len(stems) < _MOST:
                stem = os.path.join(request["models"], str(len(stems)))
                _save_model(stem, call.arguments)
                stems.append(stem)
        return original(*call.args, **call.kwargs)

    def called(arguments: Any, call: Any) -> Any:
        # Of several calls, the last is where a script that fails stopped.
        with suppress(Exception), open(stems[-1] + ".inputs", "wb") as file:
            pickle.dump(references.arrays_in(arguments), file)
        return call()

    name = "tvm.relax.frontend.onnx"
    after_import(name, lambda: patching.stand_in_for_function(name + ".from_onnx", from_onnx))
    after_import("tvm.relax", lambda: references.watch_vm(called))


def _save_model(stem: str, arguments: dict[str, Any]) -> None:
    options = {name: arguments[name] for name in _OPTIONS if arguments.get(name)}
    shapes = {}
    with suppress(TypeError, ValueError):  # A size may be a symbol of TVM's.
        shapes = {
            n: list(map(int, sizes)) for n, sizes in (arguments.get("shape_dict") or {}).items()
        }
    with open(stem + ".json", "w", encoding="utf-8") as file:
        json.dump({"options": options, "shapes": shapes}, file)
    with open(stem + ".onnx", "wb") as model:
        model.write(arguments["model"].SerializeToString())


def load(path: str) -> Any:
    import onnx

    from tvmrepro.guest.models import onnx_file

    stem, model = path[: -len(".onnx")], onnx.load(path, load_external_data=False)
    with open(stem + ".json", encoding="utf-8") as file:
        call = json.load(file)
    names = [info.name for info in onnx_file.real_inputs(model)]
    held = {}
    with suppress(OSError, EOFError), open(stem + ".inputs", "rb") as inputs:
        held = dict(zip(names, pickle.load(inputs)))
    shapes = {} if held else {n: sizes for n, sizes in call["shapes"].items() if n in names}
    options = dict(call["options"], shape_dict=True) if call["shapes"] else call["options"]
    return onnx_file.with_inputs(model, held, {}, shapes, options)
