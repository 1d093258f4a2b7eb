"""Keep the models that a script gives TVM's frontends, and the inputs that it runs them on."""

from __future__ import annotations

import json
import os
import pickle
import sys
from contextlib import suppress
from functools import partial
from typing import Any, Callable, List, NamedTuple, Optional

from tvmrepro.guest import raised, references
from tvmrepro.guest.imports import after_import
from tvmrepro.guest.models import attempt, frontend_stack
from tvmrepro.guest.models.attempt import Attempt
from tvmrepro.guest.models.network import Network
from tvmrepro.guest.models.reply import Reporter, Stop
from tvmrepro.guest.models.request import Options
from tvmrepro.guest.patching import Call, Layer, patch

_ONNX_OPTIONS = ("opset", "keep_params_in_input")
# The others only shape the function's parameters and result.
_TORCH_OPTIONS = ("run_ep_decomposition", "default_image_layout")
_MOST = 64
_MOST_RUNS = 16
"""Of one model."""
_OWNER = "_tvmrepro_model"

_Keep = Callable[[str, Optional[List[Any]]], None]
"""Writes a model to this path, with these inputs or with none."""


class _Model(NamedTuple):
    frontend: str
    keep: _Keep
    attempts: list[Attempt]
    parameters: list[Any]
    """Those of its Relax function, which passes leave as they are."""


class _Recorder:
    def __init__(self, folder: str, script: str) -> None:
        self._folder, self._script = folder, script
        self._models: list[_Model] = []
        self._built: _Model | None = None
        self._count = self._calls = 0

    def importing(self, keeper: Callable[..., _Keep], original: Any, call: Call) -> Any:
        model = _Model(original.__name__, lambda *_: None, [], [])
        with suppress(Exception):
            stem = os.path.join(self._folder, f"{os.getpid()}-model{self._count}")
            if self._count < _MOST:
                model = model._replace(keep=keeper(stem, dict(call.arguments)))
        self._models.append(model)
        current = self._begin(model)
        with suppress(Exception):
            current.only_node = frontend_stack.only_node(dict(call.arguments))
        self._keep(model, current, None)
        try:
            module = original(*call.args, **call.kwargs)
        except Exception as error:
            with suppress(Exception):
                current.error = raised.describe(error, self._script)
                current.unsupported = frontend_stack.unsupported(error)
                current.converting = frontend_stack.converting(error)
            self._tell(current)
            self._models.pop()
            raise
        model.parameters.extend(_parameters(module))
        return module

    def building(self, original: Any, call: Call) -> Any:
        given = _parameters(call.args[0])[:1]
        owners = [m for m in self._models if any(a.same_as(b) for a in m.parameters for b in given)]
        model = self._built = next(iter(owners or self._models[-1:]), None)
        if model:
            self._tell(model.attempts[-1])
        executable = original(*call.args, **call.kwargs)
        with suppress(Exception):
            setattr(executable, _OWNER, model)
        return executable

    def loading(self, original: Any, call: Call) -> Any:
        """What comes back from a file is taken for the last that was built."""
        vars(call.args[0])[_OWNER] = getattr(call.args[1], _OWNER, self._built)
        return original(*call.args, **call.kwargs)

    def running(self, vm: Any, arguments: Any, call: Callable[[], Any]) -> Any:
        model, number = vars(vm).get(_OWNER), self._calls
        self._calls += 1
        if model is None:
            return call()
        current = model.attempts[-1]
        if current.call is not None and len(model.attempts) < _MOST_RUNS:
            current = self._begin(model)
        current.call, current.returned, current.file = number, False, ""
        with suppress(Exception):
            self._keep(model, current, references.arrays_in(arguments))
        result = call()
        current.returned = True
        self._tell(current)
        return result

    def _begin(self, model: _Model) -> Attempt:
        self._count += 1
        only = model.attempts[0].only_node if model.attempts else None
        name = f"{os.getpid()}-{self._count}"
        model.attempts.append(Attempt(name, model.frontend, only_node=only))
        return model.attempts[-1]

    def _keep(self, model: _Model, current: Attempt, arrays: list[Any] | None) -> None:
        name = f"{current.id}-{current.call}"
        with suppress(Exception):
            model.keep(os.path.join(self._folder, name), arrays)
        current.file = name if os.path.exists(os.path.join(self._folder, name)) else ""
        self._tell(current)

    def _tell(self, current: Attempt) -> None:
        with open(os.path.join(self._folder, attempt.LOG), "a", encoding="utf-8") as file:
            file.write(json.dumps(current, default=vars) + "\n")


def install(request: dict[str, Any]) -> None:
    """The folder `request["models"]` gets the log of attempts, and their files."""
    os.makedirs(request["models"])
    recorder = _Recorder(request["models"], request["script"])

    def watch_import(frontend: str, function: str, keeper: Callable[..., _Keep]) -> None:
        name, stand_in = f"tvm.relax.frontend.{frontend}", partial(recorder.importing, keeper)
        after_import(name, lambda: patch(Layer.CAPTURE, f"{name}.{function}", stand_in))

    def watch_runs() -> None:
        patch(Layer.CAPTURE, "tvm.relax.build", recorder.building)
        patch(Layer.CAPTURE, "tvm.relax.VirtualMachine.__init__", recorder.loading)
        references.watch_vm(Layer.CAPTURE, recorder.running)

    watch_import("onnx", "from_onnx", _onnx_keeper)
    watch_import("torch", "from_exported_program", _torch_keeper)
    watch_import("torch", "from_fx", _torch_keeper)
    after_import("tvm.relax", watch_runs)


def _parameters(module: Any) -> list[Any]:
    with suppress(Exception):
        return list(module["main"].params)
    return []


class _Onnx(NamedTuple):
    path: str
    options: dict[str, Any]
    shapes: dict[str, list[int]]
    arrays: list[Any] | None = None


def _onnx_keeper(stem: str, arguments: dict[str, Any]) -> _Keep:
    options = {name: arguments[name] for name in _ONNX_OPTIONS if arguments.get(name)}
    shapes = {}
    with suppress(TypeError, ValueError):  # A size may be a symbol of TVM's.
        shapes = {
            n: list(map(int, sizes)) for n, sizes in (arguments.get("shape_dict") or {}).items()
        }
    with open(stem, "wb") as file:
        file.write(arguments["model"].SerializeToString())
    return lambda path, arrays: _write(path, _Onnx(stem, options, shapes, arrays))


def _torch_keeper(stem: str, arguments: dict[str, Any]) -> _Keep:
    def keep(path: str, arrays: list[Any] | None) -> None:
        # Its own converters are not in the process that checks it.
        if arguments.get("custom_convert_map"):
            return
        # Reading a model runs it, which must not touch the script's state or random numbers.
        child = os.fork()
        if child == 0:
            try:
                sys.modules["torch"].set_num_threads(1)
                _write(path, _torch_network(arguments, arrays))
            finally:
                os._exit(0)
        os.waitpid(child, 0)

    return keep


def _torch_network(arguments: dict[str, Any], arrays: list[Any] | None) -> Network:
    from tvmrepro.guest.models import fx_network, torch_file

    options = {name: arguments[name] for name in _TORCH_OPTIONS if name in arguments}
    if "input_info" in arguments:
        return fx_network.read(arguments["model"], arguments["input_info"], arrays, options)
    return torch_file.read(arguments["exported_program"], arrays, options)


def _write(path: str, kept: object) -> None:
    data = pickle.dumps(kept)
    with open(path, "wb") as file:
        file.write(data)


def load(path: str, reporter: Reporter) -> Network:
    try:
        with open(path, "rb") as file:
            kept = pickle.load(file)
    except (ImportError, AttributeError) as error:
        raise Stop("unsupported", f"It needs the script's own code: {error}") from error
    return kept if isinstance(kept, Network) else _onnx_network(kept, reporter)


def _onnx_network(kept: _Onnx, reporter: Reporter) -> Network:
    import onnx

    from tvmrepro.guest.models import onnx_file

    with open(kept.path, "rb") as file:
        model = onnx.ModelProto.FromString(file.read())
    names = [info.name for info in onnx_file.real_inputs(model)]
    held = dict(zip(names, kept.arrays or ()))
    shapes = {} if held else {n: sizes for n, sizes in kept.shapes.items() if n in names}
    options = dict(kept.options, shape_dict=True) if kept.shapes else kept.options
    network = next(onnx_file.with_inputs(model, held, Options(shapes=shapes), options, reporter))
    # People declare an output's shape or type carelessly, and TVM reads neither.
    network = network.with_outputs(network.outputs) if network.complaint() else network
    network.needs_reference = not held
    return network
