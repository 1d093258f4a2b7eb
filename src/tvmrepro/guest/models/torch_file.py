"""Reading a `.pt2` file. Loading one can run any code, as a script does."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tvmrepro.guest.models import inputs, samples, torch_archive
from tvmrepro.guest.models.code import Code, joined
from tvmrepro.guest.models.inputs import Declared
from tvmrepro.guest.models.network import Arrays, Network, Results
from tvmrepro.guest.models.reply import Reporter, Stop, gist
from tvmrepro.guest.models.request import Options
from tvmrepro.guest.models.torch_network import (
    Call,
    Derived,
    Ref,
    Setting,
    TorchNetwork,
    be_deterministic,
    import_code,
    import_program,
    tensor_text,
    to_numpy,
    to_torch,
)

_AGAIN = Code(["program = torch.export.export(program.module(), args, kwargs)"], ["import torch"])
_NAME = re.compile(r"[A-Za-z_]\w*")


def load(path: str, options: Options, reporter: Reporter) -> Iterator[Network]:
    """At each size that it is checked at."""
    program, loader = torch_archive.read(path)
    wanted, graph = _wanted(program), _functional(program)
    reporter.reply.sizes = inputs.treatment(wanted, options.fixed_shapes)
    options = replace(options, shapes=torch_archive.by_symbol(options.shapes, wanted, reporter))
    limits = torch_archive.limits_of(program)
    for network in inputs.choose(
        wanted, options, partial(_Program, program, graph), reporter, limits
    ):
        fixed = reporter.reply.sizes == "fixed"
        chosen = _with_sizes_fixed(program, network.inputs) if fixed else network
        again = [_arguments(program, network.inputs), _AGAIN] * fixed
        chosen.loader = joined(loader, Code(samples.inputs_lines(network.inputs)), *again)
        yield chosen


def _with_sizes_fixed(program: Any, arrays: Arrays) -> Network:
    """Exported again, for these inputs alone."""
    try:
        static = joined(_arguments(program, arrays), _AGAIN).run(program=program, inputs=arrays)
    except Exception as error:
        reason = f"torch cannot export the program again for these inputs: {gist(error)}"
        raise Stop("bad-input", reason, "export it with no dynamic shapes") from error
    return _Program(static["program"], _functional(static["program"]), arrays)


def _arguments(program: Any, arrays: Arrays) -> Code:
    """From `inputs` to the `args` and `kwargs` that it is called with."""
    tensors = {name: tensor_text(f'inputs["{name}"]', array) for name, array in arrays.items()}
    leaves = ", ".join(tensors.get(name, repr(v)) for name, v in _user_inputs(program).items())
    return Code(
        [f"args, kwargs = program.call_spec.in_spec.unflatten([{leaves}])"], ["import torch"]
    )


def read(program: Any, arrays: list[Any] | None, options: dict[str, Any]) -> Network:
    """One that a script holds, with the arguments that TVM's function was given, or its own."""
    wanted, graph = _wanted(program), _functional(program)

    def network_for(values: Arrays) -> Network:
        network = _Program(program, graph, values)
        network.setting = network.setting._replace(options=options)
        if network.answer() is None:
            raise Stop("bad-input", network.refusal)
        return network

    if arrays is not None:
        return network_for({each.name: array for each, array in zip(wanted, arrays)})
    return next(inputs.choose(wanted, Options(), network_for, Reporter(lambda _: None)))


def _user_inputs(program: Any) -> dict[str, Any]:
    """Each one's name, and its stand-in tensor or its fixed value."""
    nodes = {node.name: node for node in program.graph.nodes}
    specs = (spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT")
    return {s.arg.name: getattr(s.arg, "value", nodes[s.arg.name].meta.get("val")) for s in specs}


def _wanted(program: Any) -> list[Declared]:
    examples = pytree.tree_leaves(program.example_inputs) if program.example_inputs else []
    found = []
    for place, (name, fake) in enumerate(_user_inputs(program).items()):
        if not isinstance(fake, torch.Tensor):
            continue
        value = to_numpy(examples[place]) if examples else None
        bounds = (1, 2) if "mask" in name and not fake.is_floating_point() else None
        if value is not None:
            leaf = f"torch.utils._pytree.tree_leaves(program.example_inputs)[{place}]"
            wide = value.dtype.name == "bfloat16"
            array = "float().numpy().astype(ml_dtypes.bfloat16)" if wide else "numpy()"
            samples.remember(value, f"{leaf}.detach().{array}")
            if value.size and value.dtype.kind in "iu":
                bounds = (int(value.min()), int(value.max()) + 1)
        sizes = tuple(size if isinstance(size, int) else str(size) for size in fake.shape)
        dtype = to_numpy(torch.empty(0, dtype=fake.dtype)).dtype
        found.append(Declared(name, dtype, sizes, bounds, value))
    return found


def _functional(program: Any) -> Any:
    """With no operator that changes a tensor in place, so that each can be run alone."""
    targets = [node.target for node in program.graph.nodes if node.op == "call_function"]
    schemas = [getattr(each, "_schema", None) for each in targets if each is not operator.getitem]
    plain = all(schema is not None and not schema.is_mutable for schema in schemas)
    if plain:
        return program
    made = program.run_decompositions({})
    # It names an input anew after the class that holds it, which may be a stand-in.
    names = dict(zip(_user_inputs(made), _user_inputs(program)))
    for node in made.graph.find_nodes(op="placeholder"):
        node.name = node.target = names.get(node.name, node.name)
    for spec in made.graph_signature.input_specs:
        spec.arg.name = names.get(spec.arg.name, spec.arg.name)
    return made


class _Program(TorchNetwork):
    """The whole program, which goes to TVM as it was saved."""

    def __init__(self, program: Any, functional: Any, arrays: Arrays) -> None:
        self._program, self._functional = program, functional
        self._failure: Exception | None = None
        reader = _CallReader(functional)
        try:
            self._results = reader.read(arrays)
        except Exception as error:
            self._failure = error
        setting = Setting(reader.dynamic)
        super().__init__(reader.calls, arrays, reader.constants, reader.outputs, setting)

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchNetwork, (self.calls, self.inputs, self.constants(), self.outputs, self.setting)

    def _eager(self) -> Results:
        if self._failure:
            raise self._failure
        return self._results

    def values(self) -> Arrays:
        reader = _CallReader(self._functional, garbage_collect_values=False)
        reader.read(self.inputs)
        return reader.values()

    def imported(self) -> Any:
        return import_program(self._program)

    def code(self, file: str) -> Code:
        return joined(self.loader, import_code()) if self.loader else super().code(file)

    def reference_code(self, reference: str) -> Code:
        lines = [
            "outputs = torch.utils._pytree.tree_leaves(program.module()(*args, **kwargs))",
            f"expected = [{self._as_array()} for each in outputs if torch.is_tensor(each)]",
        ]
        return joined(_arguments(self._program, self.inputs), Code(lines))


class _CallReader(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a program's graph eagerly, and notes its calls."""

    def __init__(self, program: Any, garbage_collect_values: bool = True) -> None:
        super().__init__(program.graph_module, garbage_collect_values)
        self.extra_traceback = False
        self._program = program
        self._stands_for: dict[Any, Any] = {}
        self.calls: list[Call] = []
        self.constants: Arrays = {}
        self.outputs: list[str] = []
        self.dynamic: dict[str, dict[int, str]] = {}

    def read(self, arrays: Arrays) -> Results:
        be_deterministic()
        program, signature = self._program, self._program.graph_signature
        held, fixed = {**program.state_dict, **program.constants}, _user_inputs(program)
        for spec in signature.input_specs:
            if spec.arg.name not in fixed:
                self.constants[spec.arg.name] = to_numpy(held[spec.target])
        known = {**self.constants, **arrays}
        names = (spec.arg.name for spec in signature.input_specs)
        with torch.no_grad():
            results = self.run(*(to_torch(known[n]) if n in known else fixed[n] for n in names))
        (last,) = (node for node in self.graph.nodes if node.op == "output")
        ends = [
            (self._plain(node), result)
            for spec, node, result in zip(signature.output_specs, last.args[0], results)
            if spec.kind.name == "USER_OUTPUT"
        ]
        if not all(isinstance(ref, Ref) for ref, _ in ends):
            raise Stop("unsupported", "An output of the program is not a tensor")
        self.outputs = [ref.name for ref, _ in ends]
        return [to_numpy(result) for _, result in ends]

    def values(self) -> Arrays:
        made = {name for call in self.calls for name in call.outputs}
        named = ((self._stands_for.get(node), value) for node, value in self.env.items())
        return {r.name: to_numpy(v) for r, v in named if isinstance(r, Ref) and r.name in made}

    def run_node(self, node: Any) -> Any:
        state = torch.get_rng_state()
        value = super().run_node(node)
        several = isinstance(value, (list, tuple))
        if node.target is operator.getitem:
            self._stands_for[node] = self._plain(node.args[0])[node.args[1]]
        elif node.op != "output" and (several or isinstance(value, torch.Tensor)):
            names = [f"{node.name}.{i}" for i in range(len(value))] if several else [node.name]
            self._stands_for[node] = list(map(Ref, names)) if several else Ref(node.name)
            if node.op == "call_function":
                # Dropout is random only while it trains.
                random = not torch.equal(state, torch.get_rng_state())
                self.calls.append(self._call(node, tuple(names), several, random))
            fakes = node.meta.get("val")
            for name, fake in zip(names, (fakes or ()) if several else [fakes]):
                sizes = enumerate(getattr(fake, "shape", ()))
                self.dynamic[name] = {axis: str(s) for axis, s in sizes if not str(s).isdigit()}
        else:
            self._stands_for[node] = value if isinstance(value, (int, float)) else None
        return value

    def _call(self, node: Any, outputs: tuple[str, ...], several: bool, random: bool) -> Call:
        schema = getattr(node.target, "_schema", None)
        names = [each.name for each in schema.arguments] if schema else range(len(node.args))
        given = (*zip(names, node.args), *node.kwargs.items())
        arguments = {str(name): self._plain(value, node) for name, value in given}
        path = str(node.target) if schema else f"higher_order.{node.target.__name__}"
        writable = schema is not None
        return Call(node.name, path, arguments, len(node.args), outputs, several, random, writable)

    def _plain(self, value: Any, user: Any = None) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._plain(each, user) for each in value]
        if not isinstance(value, torch.fx.Node):
            return value
        size = value.meta.get("val")
        symbolic = user is not None and isinstance(size, torch.SymInt)
        return (symbolic and self._from_tensors(str(size), user)) or self._stands_for[value]

    def _from_tensors(self, size: str, user: Any) -> Derived | None:
        """A symbolic size by those of tensors, if possible of the ones that its user takes."""
        own = (self._stands_for[each] for each in user.all_input_nodes)
        names = [*(each.name for each in own if isinstance(each, Ref)), *self.dynamic]
        axes = {
            symbol: Derived(f"{{}}.size({axis})", [Ref(name)])
            for name in reversed(names)
            for axis, symbol in self.dynamic.get(name, {}).items()
        }
        words = _NAME.findall(size)
        if size in axes or not set(words) <= set(axes):
            return axes.get(size)
        return Derived(_NAME.sub("{}", size), [axes[word] for word in words])
