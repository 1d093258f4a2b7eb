"""A module that a script traced for `from_fx`. Its parts are traced again, with the same calls."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tvmrepro.guest import patching
from tvmrepro.guest.models import inputs
from tvmrepro.guest.models.code import Code
from tvmrepro.guest.models.inputs import Declared
from tvmrepro.guest.models.network import Arrays, Network, require_frontend
from tvmrepro.guest.models.reply import Reporter, Stop
from tvmrepro.guest.models.request import Options
from tvmrepro.guest.models.torch_network import (
    Call,
    Derived,
    Ref,
    Setting,
    TorchNetwork,
    to_numpy,
    to_torch,
)

_IMPORT = Code(
    ["module = from_fx(traced, info, **options)"], ["from tvm.relax.frontend.torch import from_fx"]
)


def operator_of(node: Any) -> str:
    """The name by which its user knows the target of a node, in a traced or an exported graph."""
    target = node.target
    if node.op == "call_module":
        kind = type(node.graph.owning_module.get_submodule(target))
        public = getattr(torch.nn, kind.__name__, None) is kind
        return f"{'torch.nn' if public else kind.__module__}.{kind.__name__}"
    if node.op == "call_method":
        return f"torch.Tensor.{target}"
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.__name__}"
    if hasattr(target, "_schema"):
        return str(target)
    path = str(torch.fx.node._get_qualified_name(target))
    if path.startswith("torch._C.") and hasattr(torch.nn.functional, target.__name__):
        return f"torch.nn.functional.{target.__name__}"
    return path.lstrip("_")


class FxNetwork(TorchNetwork):
    def _like(
        self, calls: Sequence[Call], inputs: Arrays, constants: Arrays, outputs: Sequence[str]
    ) -> TorchNetwork:
        return self.inheriting(FxNetwork(calls, inputs, constants, outputs, self.setting))

    def _module(self) -> Any:
        model = super()._module()
        for call in self.calls:
            if call.module is not None:
                setattr(model, _attribute(call.name), copy.deepcopy(call.module))
        # The tracer works out by itself whatever needs no input and no parameter.
        for name, tensor in list(model.named_buffers(recurse=False)):
            if tensor.dtype in (torch.float32, torch.float16):
                delattr(model, name)
                setattr(model, name, torch.nn.Parameter(tensor))
        return model

    def imported(self) -> Any:
        require_frontend("torch", _IMPORT)
        try:
            traced = torch.fx.symbolic_trace(self._module())
            traced.graph.eliminate_dead_code()
        except Exception as error:
            raise Stop("invalid", f"torch cannot trace this part: {error}") from error
        variable = patching.find("tvm.tirx.Var") or patching.find("tvm.tir.Var")
        symbols: dict[str, Any] = {}
        info = []
        for name, array in self.inputs.items():
            sizes = list(array.shape)
            for axis, symbol in self.setting.dynamic.get(name, {}).items():
                sizes[axis] = symbols.setdefault(symbol, variable(symbol, "int64"))
            info.append((sizes, array.dtype.name))
        return _IMPORT.run(traced=traced, info=info, options=self.setting.options)["module"]

    def code(self, file: str) -> Code:
        raise Stop("unsupported", "A traced module is not written out")


def read(traced: Any, info: Any, arrays: list[Any] | None, options: dict[str, Any]) -> Network:
    """With the arguments that TVM's function was given, or else seeded ones."""
    names = [node.name for node in traced.graph.nodes if node.op == "placeholder"]
    wanted = [
        Declared(name, _dtype(dtype), tuple(map(_size, sizes)))
        for name, (sizes, dtype) in zip(names, info)
    ]

    def network_for(values: Arrays) -> Network:
        return _Reader(copy.deepcopy(traced), wanted).read(values, options)

    if arrays is not None:
        return network_for({each.name: array for each, array in zip(wanted, arrays)})
    return next(inputs.choose(wanted, Options(), network_for, Reporter(lambda _: None)))


def _dtype(given: Any) -> Any:
    return to_numpy(torch.empty(0, dtype=getattr(torch, str(given).rpartition(".")[2]))).dtype


def _size(given: Any) -> int | str:
    try:
        return int(given)
    except (TypeError, ValueError):
        return "".join(str(given))  # TVM's own kind of string does not survive pickling.


def _attribute(node_name: str) -> str:
    return f"module_{node_name}"


class _Reader(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs the graph and notes its calls. One that changes a tensor in place is given a copy."""

    def __init__(self, traced: Any, declared: Sequence[Declared]) -> None:
        super().__init__(traced, garbage_collect_values=False)
        self._declared = declared
        self._stands_for: dict[Any, Any] = {}
        self._calls: list[Call] = []
        self._constants: Arrays = {}
        self._shapes: dict[str, Sequence[int]] = {}

    def read(self, arrays: Arrays, options: dict[str, Any]) -> FxNetwork:
        with torch.inference_mode(False), torch.no_grad():
            self.run(*map(to_torch, arrays.values()))
        (last,) = (node for node in self.graph.nodes if node.op == "output")
        ends = pytree.tree_leaves(torch.fx.node.map_arg(last.args[0], self._stands_for.get))
        outputs = [ref.name for ref in ends if isinstance(ref, Ref)]
        setting = Setting(self._dynamic(arrays), options)
        return FxNetwork(self._calls, arrays, self._constants, outputs, setting)

    def _dynamic(self, arrays: Arrays) -> dict[str, dict[int, str]]:
        """A trace has no shapes, so an axis that matches an input's dynamic one is taken for it."""
        of_inputs = {
            each.name: {a: s for a, s in enumerate(each.sizes or ()) if isinstance(s, str)}
            for each in self._declared
        }
        symbols = {
            (axis, arrays[name].shape[axis]): symbol
            for name, axes in of_inputs.items()
            for axis, symbol in axes.items()
        }
        made = {
            name: {each[0]: symbols[each] for each in enumerate(shape) if each in symbols}
            for name, shape in self._shapes.items()
        }
        return {**made, **of_inputs}

    def run_node(self, node: Any) -> Any:
        module = copy.deepcopy(self.fetch_attr(node.target)) if node.op == "call_module" else None
        given = [each for each in node.all_input_nodes if torch.is_tensor(self.env[each])]
        versions, state = [self.env[each]._version for each in given], torch.get_rng_state()
        value = super().run_node(node)
        if not node.op.startswith("call_"):
            self._stands_for[node] = Ref(node.name) if torch.is_tensor(value) else value
            if node.op == "get_attr":
                self._constants[node.name] = to_numpy(value)
            return value
        if node.target in (operator.getitem, getattr) and self._picks(node, value):
            return value
        changed = [n for n, old in zip(given, versions) if self.env[n]._version != old]
        for each in changed:
            self._stands_for[each] = Derived("{}.clone()", [self._stands_for[each]])
        self._note(node, value, module, random=not torch.equal(state, torch.get_rng_state()))
        for each in (each for each in self.env if changed and self.env[each] is value):
            self._stands_for[each] = self._stands_for[node]
        return value

    def _picks(self, node: Any, value: Any) -> bool:
        """Whether it only takes one of a call's results."""
        several = self._stands_for.get(node.args[0])
        if isinstance(several, list):
            for ref, each in zip(several, self.env[node.args[0]]):
                if each is value:
                    self._stands_for[node] = ref
        return node in self._stands_for

    def _note(self, node: Any, value: Any, module: Any, *, random: bool) -> None:
        arguments = {f"arg{n}": self._plain(each) for n, each in enumerate(node.args)}
        arguments.update((name, self._plain(each)) for name, each in node.kwargs.items())
        kind, outputs = operator_of(node), []  # type: str, list[str]
        if node.op == "call_function":
            callee = f"torch.ops.{kind}" if hasattr(node.target, "_schema") else kind
        else:
            callee = f".{node.target}" if module is None else f"self.{_attribute(node.name)}"
        stands_for, unpacking = self._results(value, node.name, outputs)
        call = Call(node.name, kind, arguments, len(node.args), tuple(outputs), random=random)
        call = call._replace(callee=callee, unpacking=unpacking, module=module)
        if outputs:
            self._calls.append(call)
        self._stands_for[node] = stands_for if outputs else call.expression

    def _results(self, value: Any, name: str, outputs: list[str]) -> tuple[Any, str]:
        """What stands for it, and the target of an assignment that takes it apart."""
        if torch.is_tensor(value):
            outputs.append(name)
            self._shapes[name] = value.shape
            return Ref(name), "{}"
        if not isinstance(value, (list, tuple)):
            return value, "_"
        parts = [self._results(each, f"{name}.{n}", outputs) for n, each in enumerate(value)]
        return [ref for ref, _ in parts], f"({''.join(f'{text}, ' for _, text in parts)})"

    def _plain(self, value: Any) -> Any:
        if isinstance(value, slice):
            ends = value.start, value.stop, value.step
            return Derived("slice({}, {}, {})", list(map(self._plain, ends)))
        if isinstance(value, tuple):
            text = ", ".join(["{}"] * len(value)) + "," * (len(value) == 1)
            return Derived(f"({text})", list(map(self._plain, value)))
        if isinstance(value, list):
            return list(map(self._plain, value))
        return self._stands_for[value] if isinstance(value, torch.fx.Node) else value
