"""Keep the ONNX models that a script gives TVM, and the inputs that it then runs them on."""

from __future__ import annotations

import json
import os
import pickle
from contextlib import suppress
from typing import Any

from tvmrepro.guest import references
from tvmrepro.guest.imports import after_import
from tvmrepro.guest.models.network import Network
from tvmrepro.guest.models.reply import Reporter
from tvmrepro.guest.models.request import Options
from tvmrepro.guest.patching import Call, Layer, patch

_OPTIONS = ("opset", "keep_params_in_input")
_MOST = 20


def install(request: dict[str, Any]) -> None:
    """Model N becomes `N.onnx` in the folder `request["models"]`, with two files beside it.

    `latest` there lists the models that the script may have been busy with last.
    """
    folder = request["models"]
    os.makedirs(folder)
    declared: list[list[list[int]]] = []
    settled: set[int] = set()

    def busy_with(numbers: list[int]) -> None:
        with open(os.path.join(folder, "latest"), "w") as file:
            file.write(" ".join(map(str, numbers)))

    def from_onnx(original: Any, call: Call) -> Any:
        busy_with([])
        with suppress(Exception):
            if len(declared) < _MOST:
                _save_model(os.path.join(folder, str(len(declared))), call.arguments)
                busy_with([len(declared)])
                declared.append(_input_sizes(call.arguments["model"]))
        return original(*call.args, **call.kwargs)

    def called(arguments: Any, call: Any) -> Any:
        # Nothing ties a VM to its model. Scripts run theirs in order, and may leave some out.
        with suppress(Exception):
            arrays = references.arrays_in(arguments)
            fitting = [n for n, sizes in enumerate(declared) if _fit(sizes, arrays)]
            numbers = [number for number in fitting if number not in settled] or fitting[-1:]
            settled.update(numbers[:1])
            busy_with(numbers)
            for number in numbers:
                with open(os.path.join(folder, f"{number}.inputs"), "wb") as file:
                    pickle.dump(arrays, file)
        return call()

    name = "tvm.relax.frontend.onnx"
    after_import(name, lambda: patch(Layer.CAPTURE, name + ".from_onnx", from_onnx))
    after_import("tvm.relax", lambda: references.watch_vm(Layer.CAPTURE, called))


def _input_sizes(model: Any) -> list[list[int]]:
    """Zero for a dynamic one."""
    from tvmrepro.guest.models.onnx_file import real_inputs

    shapes = (info.type.tensor_type.shape for info in real_inputs(model))
    return [[max(size.dim_value, 0) for size in shape.dim] for shape in shapes]


def _fit(declared: list[list[int]], arrays: list[Any]) -> bool:
    """Weights may follow the inputs."""
    return len(arrays) >= len(declared) and all(
        size in (0, given)
        for sizes, array in zip(declared, arrays)
        for size, given in zip(sizes, array.shape)
    )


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


def load(path: str, reporter: Reporter) -> Network:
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
    return next(onnx_file.with_inputs(model, held, Options(shapes=shapes), options, reporter))
