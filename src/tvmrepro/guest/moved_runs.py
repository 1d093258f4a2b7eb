"""A script's VMs and kernels, run on the device though it names the CPU.

`tvm.cpu()` keeps its meaning, because the compiler needs constants there. Tensors cross to the
device when they are passed to something that runs there, and results stay on it.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Iterator

from tvmrepro.guest.device_use import DeviceUse, decode
from tvmrepro.guest.patching import Call, Layer, find, patch
from tvmrepro.guest.placement import Placement

_VMS = ("tvm.relax.VirtualMachine", "tvm.runtime.vm.VirtualMachine")
_GRAPH_EXECUTORS = ("tvm.contrib.graph_executor.create", "tvm.contrib.graph_runtime.create")
_UNKNOWN_FUNCTION = re.compile(r"[Cc]annot find (?:\S*Func\w*|global function|function) ([\w.]+)")
_MARK = "_tvmrepro_mark"


@dataclass
class _Mark:
    """What is known of one runtime module."""

    movable: bool
    arrived: bool = False
    """Whether it is on the device, rather than the output of a build."""
    upload: Any = None


class MovedRuns:
    def __init__(self, placement: Placement, use: DeviceUse, move: bool) -> None:
        import tvm

        self._placement = placement
        self._use = use
        self._move = move
        self._owner = os.getpid()
        self._device = placement.device()
        self._module = tvm.runtime.Module
        self._tensor = find("tvm.runtime.Tensor") or tvm.runtime.NDArray
        self._without_dict: dict[int, tuple[Any, _Mark]] = {}
        self._has_movable_build = False

    def install(self) -> None:
        for path in _VMS:
            patch(Layer.MOVE, f"{path}.__init__", self._start)
        for path in _GRAPH_EXECUTORS:
            patch(Layer.MOVE, path, self._start)
        patch(Layer.MOVE, "tvm.runtime.Module.get_function", self._get_function)
        patch(Layer.MOVE, "tvm.rpc.RPCSession.load_module", self._load_in_server)
        if self._move:
            patch(Layer.MOVE, "tvm.runtime.Module.time_evaluator", self._timer)
            patch(Layer.MOVE, "tvm.runtime.load_module", self._load_module)
        if self._move and self._placement.session is not None:
            patch(Layer.MOVE, f"{_VMS[0]}.__getitem__", self._relax_function)

    def adopt(self, built: Any, *, fits: bool, arrived: bool = False) -> None:
        """Watch what a build or an upload gave, and move it if it `fits` the device."""
        self._has_movable_build |= fits and self._move
        for module in self._modules_in(built):
            mark = _Mark(fits and self._move, arrived or self._placement.session is None)
            try:
                vars(module)[_MARK] = mark
            except TypeError:  # Before tvm-ffi, a module has slots and takes no weak reference.
                self._without_dict[id(module)] = module, mark

    def _modules_in(self, built: Any) -> list[Any]:
        if isinstance(built, self._module):
            return [built]
        parts = (getattr(built, name, None) for name in ("mod", "module", "lib"))
        return [part for part in parts if isinstance(part, self._module)]

    def _mark(self, module: Any) -> _Mark | None:
        if os.getpid() != self._owner:
            return None  # A forked child can share neither a session nor a GPU context.
        try:
            return vars(module).get(_MARK)  # type: ignore[no-any-return]
        except TypeError:
            return self._without_dict.get(id(module), (None, None))[1]

    def _start(self, original: Any, call: Call) -> Any:
        """A VM or a graph executor is made, from a module and a device."""
        (module_name, built), (device_name, device) = list(call.arguments.items())[1:3]
        devices = list(device) if isinstance(device, (list, tuple)) else [device]
        module = next(iter(self._modules_in(built)), None)
        mark = self._mark(module)
        if devices and all(map(self._is_device, devices)):
            if mark and mark.movable and all(map(self._is_ours, devices)):
                if not mark.arrived:
                    call.arguments[module_name] = self._arrived(module, mark)
                devices = [self._device]
                call.arguments[device_name] = self._device
                if isinstance(call.arguments.get("memory_cfg"), dict):
                    allocators = call.arguments["memory_cfg"].items()
                    call.arguments["memory_cfg"] = {self._moved(d, {}): a for d, a in allocators}
                self._use.note(moved_runs="yes")
            self._use.ran_on(devices[0])
        with self._blaming_the_move():
            return original(*call.args, **call.kwargs)

    def _load_module(self, original: Any, call: Call) -> Any:
        """What the script built for the device is still for it after a trip through a file."""
        path = os.fspath(call.args[0])
        if not (self._has_movable_build and os.getpid() == self._owner and os.path.isfile(path)):
            return original(*call.args, **call.kwargs)
        if self._placement.session is not None:
            with self._uploading():
                return self._placement.upload(path)
        module = original(*call.args, **call.kwargs)
        self.adopt(module, fits=True, arrived=True)
        return module

    def _load_in_server(self, original: Any, call: Call) -> Any:
        module = original(*call.args, **call.kwargs)
        self.adopt(module, fits=call.args[0] is self._placement.session, arrived=True)
        return module

    def _get_function(self, original: Any, call: Call) -> Any:
        function = original(*call.args, **call.kwargs)
        module, mark = call.args[0], self._mark(call.args[0])
        if mark is None:
            return function
        held: list[Any] = []

        def run(*arguments: Any) -> Any:
            if not mark.movable or os.getpid() != self._owner:
                self._note_devices(arguments)
                return function(*arguments)
            if mark.arrived:
                return self._run(function, arguments, held)
            if not any(self._is_data(each) or self._is_device(each) for each in arguments):
                return function(*arguments)
            there = original(self._arrived(module, mark), *call.args[1:], **call.kwargs)
            return self._run(there, arguments, held)

        return run

    def _timer(self, original: Any, call: Call) -> Any:
        mark, device_name = self._mark(call.args[0]), list(call.signature.parameters)[2]
        if not (mark and mark.movable and self._is_ours(call.arguments[device_name])):
            return original(*call.args, **call.kwargs)
        call.arguments["self"] = self._arrived(call.args[0], mark)
        call.arguments[device_name] = self._device
        timer = original(*call.args, **call.kwargs)
        return lambda *arguments: self._run(timer, arguments, [])

    def _relax_function(self, original: Any, call: Call) -> Any:
        vm, name = call.args
        function, mark = original(vm, name), self._mark(vm.module)
        if not (mark and mark.movable):
            return function
        try:
            vm.module["get_function_arity"](name)
        except Exception:  # A saved function, or one of the VM's own.
            return function
        return partial(self._call_statefully, vm, name)

    def _call_statefully(self, vm: Any, name: str, *arguments: Any) -> Any:
        """RPC passes bare views to a direct call, and cannot bring back a tuple or an argument."""
        import tvm

        vm._set_input(name, *arguments)  # `set_input` would turn numbers into tensors.
        vm.invoke_stateful(name)
        result = vm.get_outputs(name)
        # A direct call gives an `Array`, and scripts ask whether they got one.
        return tvm.runtime.convert(result) if type(result) is tuple else result

    def _run(self, function: Any, arguments: tuple[Any, ...], held: list[Any]) -> Any:
        copies: dict[int, tuple[Any, Any]] = {}
        moved = [self._moved(each, copies) for each in arguments]
        # An older VM keeps only a pointer to what `set_input` was given.
        held[:] = moved
        if self._note_devices(moved):
            self._use.note(moved_runs="yes")
        with self._blaming_the_move():
            result = function(*moved)
        # A kernel writes its results into its arguments.
        for tensor, copy in copies.values():
            copy.copyto(tensor)
        if isinstance(result, self._module):
            self.adopt(result, fits=True, arrived=True)
        return self._fetched(result) if "RPCObjectRef" in _type_name(result) else result

    def _moved(self, value: Any, copies: dict[int, tuple[Any, Any]]) -> Any:
        import tvm

        if self._is_device(value):
            return self._device if self._is_ours(value) else value
        if self._is_data(value):
            return self._moved_tensor(value, copies)
        session, kind = self._placement.session, type(value).__name__
        if kind in ("Shape", "ShapeTuple") and session is not None:
            maker = "ffi.Shape" if kind == "Shape" else "runtime.ShapeTuple"
            return session.get_function(maker)(*value)
        if kind in ("tuple", "list", "Array", "ADT"):
            if session is not None:
                self._use.give_up("TVM's RPC cannot send a tuple as an argument")
            items = [self._moved(each, copies) for each in value]
            return tvm.runtime.container.ADT(value.tag, items) if kind == "ADT" else items
        if session is not None and callable(value) and not isinstance(value, self._module):
            self._use.give_up("TVM's RPC cannot send a Python function to the server")
        return value

    def _moved_tensor(self, value: Any, copies: dict[int, tuple[Any, Any]]) -> Any:
        """Arguments that share memory share a copy, or copying one back would undo the other."""
        import tvm

        tensor = value if isinstance(value, self._tensor) else _ffi().from_dlpack(value)
        if decode(_device_of(tensor))[:2] != (0, "cpu"):
            return value
        make = getattr(tvm.runtime, "empty", None) or tvm.nd.empty
        if 0 in tuple(tensor.shape):
            return make(tensor.shape, tensor.dtype, self._device)
        if hasattr(tensor, "is_contiguous") and not tensor.is_contiguous():
            self._use.give_up("TVM cannot copy an argument that is not contiguous")
        start = tensor.data_ptr() if hasattr(tensor, "data_ptr") else id(value)
        if start not in copies:
            copies[start] = tensor, tensor.copyto(make(tensor.shape, tensor.dtype, self._device))
        copy = copies[start][1]
        if (tuple(copy.shape), copy.dtype) != (tuple(tensor.shape), tensor.dtype):
            self._use.give_up("two arguments are different views of the same memory")
        return copy

    def _fetched(self, reference: Any) -> Any:
        """Of the objects that stay in the server, only a shape can be read from here."""
        ask = self._placement.session.get_function
        with suppress(Exception):
            size = ask("rpc.testing.GetShapeSize")(reference)
            shape = find("tvm.runtime.ShapeTuple") or _ffi().Shape
            return shape([ask("rpc.testing.GetShapeElem")(reference, i) for i in range(size)])
        self._use.give_up("TVM's RPC cannot bring back a result of this type")

    def _arrived(self, module: Any, mark: _Mark) -> Any:
        if not mark.arrived and mark.upload is None:
            with self._uploading():
                mark.upload = self._placement.load(module)
        return module if mark.arrived else mark.upload

    @contextmanager
    def _uploading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = str(error).strip().rpartition("\n")[2][:300]
            self._use.give_up(f"its library could not be linked and loaded there ({cause})")

    @contextmanager
    def _blaming_the_move(self) -> Iterator[None]:
        import tvm

        try:
            yield
        except Exception as error:
            if self._placement.link is None:
                raise
            self._placement.link.raise_if_fatal(error)
            found = _UNKNOWN_FUNCTION.search(str(error))
            if found and self._move and tvm.get_global_func(found[1], True) is not None:
                self._use.give_up(f"it calls {found[1]}, which the server does not have")
            raise

    def _note_devices(self, arguments: Any) -> bool:
        """Where a call runs shows in its tensors and devices. Whether it has any."""
        tensors = (_device_of(each) for each in arguments if isinstance(each, self._tensor))
        devices = [*tensors, *filter(self._is_device, arguments)]
        for device in devices:
            self._use.ran_on(device)
        return bool(devices)

    def _is_ours(self, device: Any) -> bool:
        """Whether it is the CPU that is to be left, or the device itself."""
        return decode(device)[:2] == (0, "cpu") or decode(device) == decode(self._device)

    def _is_device(self, value: Any) -> bool:
        return isinstance(value, type(self._device))

    def _is_data(self, value: Any) -> bool:
        # tvm-ffi takes NumPy's and torch's arrays as they are.
        foreign = hasattr(type(value), "__dlpack__") and _ffi() is not None
        return foreign or isinstance(value, self._tensor)


def _ffi() -> Any:
    return sys.modules.get("tvm_ffi")


def _device_of(tensor: Any) -> Any:
    return getattr(tensor, "device", None) or tensor.ctx


def _type_name(value: Any) -> str:
    """Before tvm-ffi, a type with no Python class is a bare `Object` that only prints its name."""
    name = type(value).__name__
    return repr(value) if name == "Object" else name
