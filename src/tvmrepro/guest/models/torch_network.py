"""A torch program as a `Network`. A part of one is Python text, which is what a script prints."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable, NamedTuple

import numpy as np
import torch

from tvmrepro.guest.compare import holds, is_float
from tvmrepro.guest.models.code import Code, joined
from tvmrepro.guest.models.network import Arrays, Network, Node, Results, require_frontend
from tvmrepro.guest.models.reply import Stop
from tvmrepro.guest.models.samples import inputs_lines, literal


def import_code(options: Mapping[str, Any] | None = None) -> Code:
    given = "".join(f", {name}={value!r}" for name, value in (options or {}).items())
    imports = ["from tvm.relax.frontend.torch import from_exported_program"]
    return Code([f"module = from_exported_program(program{given})"], imports)


def be_deterministic() -> None:
    """It makes `empty` give NaN, and not whatever was there. A script must not inherit that."""
    torch.use_deterministic_algorithms(True, warn_only=True)


class Setting(NamedTuple):
    """How a network goes to the frontend, as its parts do too."""

    dynamic: Mapping[str, Mapping[int, str]] = {}
    """By tensor, the symbol of each axis whose size is open."""
    options: Mapping[str, Any] = {}


class Ref:
    """A tensor among a call's arguments."""

    def __init__(self, name: str) -> None:
        self.name = name


class Derived(NamedTuple):
    """An argument that is computed where it stands, such as a tensor's size."""

    text: str
    parts: list[Any]
    """One for each `{}`."""


class Call(NamedTuple):
    name: str
    operator: str
    """Its path under `torch.ops`, unless it has a `callee`."""
    arguments: dict[str, Any]
    """By the names in its schema."""
    positional: int
    outputs: tuple[str, ...]
    several: bool = False
    random: bool = False
    writable: bool = True
    """False for control flow, which holds graphs of its own."""
    callee: str = ""
    """In a traced module: a function's path, a submodule's, or a method's name after a dot."""
    unpacking: str = ""
    """There, the target of its assignment, with a `{}` for each output."""
    module: Any = None

    @property
    def expression(self) -> Derived:
        words = ["{}" if n < self.positional else f"{k}={{}}" for n, k in enumerate(self.arguments)]
        receiver = words.pop(0) if self.callee.startswith(".") else ""
        callee = self.callee or f"torch.ops.{self.operator}"
        return Derived(f"{receiver}{callee}({', '.join(words)})", list(self.arguments.values()))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(ref.name for ref in _refs(list(self.arguments.values())))


def to_numpy(tensor: Any) -> Any:
    tensor = torch.as_tensor(tensor).detach().cpu()
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return np.array(tensor.resolve_conj().numpy(), order="C")


def to_torch(array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype("float32")).bfloat16()
    return torch.tensor(array)


def tensor_text(expression: str, array: Any) -> str:
    if array.dtype.name == "bfloat16":
        return f'torch.tensor({expression}.astype("float32")).bfloat16()'
    return f"torch.tensor({expression})"


def import_program(program: Any, options: Mapping[str, Any] | None = None) -> Any:
    require_frontend("torch", import_code())
    return import_code(options).run(program=program)["module"]


class TorchNetwork(Network):
    returns_tuple = True

    def __init__(
        self,
        calls: Sequence[Call],
        inputs: Arrays,
        constants: Arrays,
        outputs: Sequence[str],
        setting: Setting,
    ) -> None:
        self.setting = setting
        self.calls = list(calls)
        self.inputs = inputs
        self._constants = constants
        self.outputs = list(outputs)
        self.nodes = [
            Node(c.operator, c.name, c.inputs, c.outputs, _attributes(c), True, not c.writable)
            for c in calls
        ]

    def _like(
        self, calls: Sequence[Call], inputs: Arrays, constants: Arrays, outputs: Sequence[str]
    ) -> TorchNetwork:
        return self.inheriting(TorchNetwork(calls, inputs, constants, outputs, self.setting))

    def references(self) -> list[tuple[str, Callable[[], Results]]]:
        return [("eager torch", self._eager), ("torch in float64", self._in_double)]

    def _eager(self) -> Results:
        with torch.no_grad():
            return list(map(to_numpy, self._module()(*map(to_torch, self.arguments()))))

    def _in_double(self) -> Results:
        def widened(tensor: Any) -> Any:
            return tensor.double() if tensor.is_floating_point() else tensor

        with torch.no_grad():
            tensors = (widened(to_torch(each)) for each in self.arguments())
            return list(map(to_numpy, self._module().double()(*tensors)))

    def _module(self) -> Any:
        if not all(call.writable for call in self.calls):
            raise NotImplementedError("control flow cannot be cut out of a torch program")
        be_deterministic()
        network = self.nameless()
        constants = {name: to_torch(array) for name, array in network.constants().items()}
        lines = network._class(lambda name: f"constants[{name!r}]")
        code = Code(lines, ["import math", "import operator", "import torch"])
        return code.run(constants=constants)["Model"]()

    def _class(self, constant: Callable[[str], str]) -> list[str]:
        def text(value: Any) -> str:
            if isinstance(value, Ref):
                return f"self.{value.name}" if value.name in self._constants else value.name
            return _text(value, text)

        lines = ["class Model(torch.nn.Module):"]
        if self._constants:
            lines += ["    def __init__(self):", "        super().__init__()"]
            lines += [
                f'        self.register_buffer("{n}", {constant(n)})' for n in self._constants
            ]
            lines.append("")
        lines.append(f"    def forward({', '.join(['self', *self.inputs])}):")
        for call in self.calls:
            made = ", ".join(call.outputs) + "," * (call.several and len(call.outputs) == 1)
            made = call.unpacking.format(*call.outputs) or made
            lines.append(f"        {made} = {text(call.expression)}")
        return [*lines, f"        return [{', '.join(text(Ref(n)) for n in self.outputs)}]"]

    def values(self) -> Arrays:
        names = [name for call in self.calls for name in call.outputs]
        answer = self.with_outputs(names).answer()
        return dict(zip(names, answer.results if answer else ()))

    def constants(self) -> Arrays:
        return self._constants

    def rebuilt(
        self, kept: Sequence[int], inputs: Arrays, constants: Arrays, outputs: Sequence[str]
    ) -> TorchNetwork:
        calls = [self.calls[index] for index in kept]
        used = {name for call in calls for name in call.inputs}.union(outputs)
        own = {name: array for name, array in self._constants.items() if name in used}
        return self._like(calls, dict(inputs), {**own, **constants}, outputs)

    def imported(self) -> Any:
        try:
            tensors = map(to_torch, self.arguments())
            program = self._export_code().run(model=self._module(), tensors=tensors)["program"]
        except Exception as error:
            raise Stop("invalid", f"torch cannot export this part: {error}") from error
        return import_program(program, self.setting.options)

    def _export_code(self) -> Code:
        axes = [dict.fromkeys(self.setting.dynamic.get(name, ()), "AUTO") for name in self.inputs]
        sizes = f", dynamic_shapes={axes}".replace("'AUTO'", "torch.export.Dim.AUTO") * any(axes)
        line = f"program = torch.export.export(model, tuple(tensors){sizes})"
        return Code([line], ["import torch"])

    def is_random(self, index: int) -> bool:
        return self.calls[index].random

    def unspecified(self, index: int, values: Arrays) -> str:
        call = self.calls[index]
        operator = call.operator.split(".")[-1 if call.callee else 1]
        given = [values[name] for name in call.inputs if name in values]
        if "empty" in operator:
            return "leaves its values open"
        to = call.arguments.get("dtype")
        if operator in ("to", "_to_copy") and to is not None and is_float(given[0]):
            dtype = to_numpy(torch.zeros(0, dtype=to)).dtype
            if not holds(dtype, given[0]):
                return (
                    f"is given a value that {dtype} cannot hold, for which torch specifies nothing"
                )
        if operator in ("sort", "argsort", "topk") and not call.arguments.get("stable"):
            axis = call.arguments.get("dim", -1)
            if not call.arguments.get("sorted", True):
                return "has sorted=False, so torch does not specify the order of its results"
            if given[0].ndim and (np.diff(np.sort(given[0], axis), axis=axis) == 0).any():
                return "is given equal values, whose order torch does not specify"
        if operator in ("scatter", "index_put", "index_copy", "put") and not (
            call.arguments.get("accumulate") or call.arguments.get("reduce")
        ):
            places = [each.ravel() for each in given[1:] if each.dtype == np.int64][:1]
            if places and len(np.unique(places[0])) < places[0].size:
                return "may write one place twice, for which torch does not specify its result"
        return ""

    def plainer(self) -> Iterator[tuple[str, Network]]:
        for index, call in enumerate(self.calls):
            for name, value in list(call.arguments.items())[1:]:
                if isinstance(value, Ref):
                    fewer = call._replace(arguments={**call.arguments, name: None})
                    yield f"{name} of node {index}", self._with_call(index, fewer)

    def neighbours(self, growth: list[float]) -> Iterator[tuple[str, Network]]:
        for index, call in enumerate(self.calls):
            for place, (name, value) in enumerate(call.arguments.items()):
                others: list[Any] = [not value] if isinstance(value, bool) else []
                if isinstance(value, list) and value and isinstance(value[0], float):
                    others.append(growth[-len(value) :])
                for other in others:
                    changed = call._replace(arguments={**call.arguments, name: other})
                    shown = np.round(other, 4).tolist() if isinstance(other, list) else other
                    yield f"with {name} = {shown}", self._with_call(index, changed)
                rest = {n: each for n, each in call.arguments.items() if n != name}
                without = call._replace(arguments=rest, positional=min(place, call.positional))
                yield f"without {name}", self._with_call(index, without)

    def _with_call(self, index: int, call: Call) -> Network:
        calls = [*self.calls[:index], call, *self.calls[index + 1 :]]
        used = {name for each in calls for name in each.inputs}
        inputs = {name: array for name, array in self.inputs.items() if name in used}
        return self._like(calls, inputs, self._constants, self.outputs).with_arrays({})

    def nameless(self) -> TorchNetwork:
        made = [name for call in self.calls for name in call.outputs]
        names = {
            name: f"{letter}{number or ''}"
            for letter, group in (("x", self.inputs), ("c", self._constants), ("y", made))
            for number, name in enumerate(group)
        }

        def renamed(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(renamed, value))
            if isinstance(value, Derived):
                return value._replace(parts=renamed(value.parts))
            return Ref(names[value.name]) if isinstance(value, Ref) else value

        calls = [
            call._replace(
                arguments={name: renamed(value) for name, value in call.arguments.items()},
                outputs=tuple(names[name] for name in call.outputs),
            )
            for call in self.calls
        ]
        inputs, constants = (
            {names[name]: array for name, array in table.items()}
            for table in (self.inputs, self._constants)
        )
        network = self._like(calls, inputs, constants, [names[name] for name in self.outputs])
        dynamic = {names[n]: axes for n, axes in self.setting.dynamic.items() if n in names}
        network.setting = self.setting._replace(dynamic=dynamic)
        return network

    def code(self, file: str) -> Code:
        constants = self._constants
        lines = self._class(lambda name: tensor_text(literal(constants[name]), constants[name]))
        lines += ["", "", "model = Model()", *inputs_lines(self.inputs)]
        lines.append(f"tensors = [{', '.join(self._tensor_texts().values())}]")
        return joined(Code(["", *lines]), self._export_code(), import_code(self.setting.options))

    def reference_code(self, reference: str) -> Code:
        return Code([f"expected = [{self._as_array()} for each in model(*tensors)]"])

    def _tensor_texts(self) -> dict[str, str]:
        return {name: tensor_text(f'inputs["{name}"]', a) for name, a in self.inputs.items()}

    def _as_array(self) -> str:
        answer = self.answer()
        if answer and any(each.dtype.name == "bfloat16" for each in answer.results):
            return "each.detach().double().numpy().astype(str(each.dtype)[6:])"
        return "each.detach().numpy()"


def _refs(value: Any) -> list[Ref]:
    if isinstance(value, Derived):
        return _refs(value.parts)
    if isinstance(value, list):
        return [ref for each in value for ref in _refs(each)]
    return [value] if isinstance(value, Ref) else []


def _text(value: Any, inner: Callable[[Any], str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(inner, value))}]"
    if isinstance(value, Derived):
        return value.text.format(*map(inner, value.parts))
    if isinstance(value, torch.device):
        return '"cpu"'
    return (
        f'float("{value}")'
        if isinstance(value, float) and not math.isfinite(value)
        else repr(value)
    )


def _attributes(call: Call) -> dict[str, str]:
    def text(value: Any) -> str:
        return _text(value, text)

    # A module's settings are those that it lists as constant.
    own = {n: getattr(call.module, n, None) for n in getattr(call.module, "__constants__", ())}
    return {n: text(each)[:200] for n, each in {**own, **call.arguments}.items() if not _refs(each)}
