"""An ONNX model as a `Network`, with onnxruntime and onnx.reference as its references."""

from __future__ import annotations

import base64
import copy
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tvmrepro.guest.compare import is_standard
from tvmrepro.guest.models import onnx_spec, onnx_text, sizes
from tvmrepro.guest.models.code import Code, joined
from tvmrepro.guest.models.network import Arrays, Network, Node, Results, require_frontend
from tvmrepro.guest.models.reply import gist
from tvmrepro.guest.models.request import HELD_PIPELINE
from tvmrepro.guest.models.samples import type_name

# onnxruntime refuses a newer file outright, though it reads the same.
_PLAIN_IR = 10
_HELD_INPUT = "tvmrepro.input."
# Its optimiser fuses a quantised model's nodes into kernels that round otherwise than ONNX says.
_OPTIONS = Code(
    [
        "options = onnxruntime.SessionOptions()",
        "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL",
        "options.intra_op_num_threads = 1",
    ],
    ["import onnxruntime"],
)
_SESSION = Code(
    [
        "session = onnxruntime.InferenceSession("
        'model.SerializeToString(), options, ["CPUExecutionProvider"])'
    ],
    ["import onnxruntime"],
)
_RUN_SESSION = Code(["expected = session.run(None, inputs)"])


class OnnxNetwork(Network):
    def __init__(self, model: Any, inputs: Arrays, options: dict[str, Any]) -> None:
        """`options` are `from_onnx`'s. Sizes stay dynamic unless its `shape_dict` is given."""
        self.model = model
        self.inputs = inputs
        self.options = options
        self.takes_weights = bool(options.get("keep_params_in_input"))
        self.outputs = [each.name for each in model.graph.output]
        self.nodes = list(map(node_of, model.graph.node))
        self._inferred: sizes.Axes | None = None

    def references(self) -> list[tuple[str, Callable[[], Results]]]:
        return [("onnxruntime", self._on_onnxruntime), ("onnx.reference", self._on_reference)]

    def _on_onnxruntime(self) -> Results:
        self.refuses_any_input = True
        options, version = _OPTIONS.run()["options"], self.model.ir_version
        # Neither changes a result.
        options.enable_cpu_mem_arena, options.log_severity_level = False, 4
        try:
            session = self._session_code().run(model=self.model, options=options)["session"]
        finally:
            self.model.ir_version = version
        ends = [*self.inputs.values(), *map(_empty_like, session.get_outputs())]
        if any(not is_standard(each.dtype) for each in ends):
            raise TypeError("its Python interface has no such type")
        self.refuses_any_input = False
        results = _RUN_SESSION.run(session=session, inputs=self.inputs)["expected"]
        return list(map(_result, results))

    def _session_code(self) -> Code:
        return joined(self.for_onnxruntime(), _SESSION)

    def for_onnxruntime(self) -> Code:
        return Code([f"model.ir_version = {_PLAIN_IR}"] * (self.model.ir_version > _PLAIN_IR))

    def _on_reference(self) -> Results:
        if self.refusal and not self.refuses_any_input and self.given is None:
            raise ValueError("NumPy would let through the inputs that onnxruntime refused")
        with np.errstate(all="ignore"):
            names = self.reference_code("onnx.reference").run(model=self.model, inputs=self.inputs)
        self.refuses_any_input = False
        return list(map(_result, names["expected"]))

    def reference_code(self, reference: str) -> Code:
        if reference == "onnxruntime":
            return joined(_OPTIONS, self._session_code(), _RUN_SESSION)
        lines = ["expected = ReferenceEvaluator(model).run(None, inputs)"]
        for place, output in enumerate(self.model.graph.output):
            kind = output.type.tensor_type.elem_type
            if kind:  # It is loose about types.
                name = type_name(helper.tensor_dtype_to_np_dtype(kind))
                lines.append(f"expected[{place}] = np.asarray(expected[{place}]).astype({name})")
        return Code(lines, ["from onnx.reference import ReferenceEvaluator"])

    def values(self) -> Arrays:
        names = [name for node in self.nodes for name in node.outputs]
        with suppress(ImportError, AttributeError):
            # So that a part is given the same values each time, after a random node too.
            __import__("onnxruntime").set_seed(0)
        answer = self.with_outputs(names).answer()
        if answer is None:
            return self._values_before_custom_operators()
        pairs = zip(names, answer.results)
        return {n: a for n, a in pairs if isinstance(a, np.ndarray) and a.dtype.kind not in "OU"}

    def _values_before_custom_operators(self) -> Arrays:
        """No reference knows one, and its part need not hold all that comes before it."""
        defined, kept = {each.name for each in self.model.functions}, []
        unknown: set[str] = set()
        for index, (node, proto) in enumerate(zip(self.nodes, self.model.graph.node)):
            known = node.type in defined or onnx.defs.has(node.type, proto.domain)
            if known and unknown.isdisjoint(node.inputs):
                kept.append(index)
            else:
                unknown.update(node.outputs)
        made = [name for index in kept for name in self.nodes[index].outputs]
        return self.rebuilt(kept, self.inputs, {}, made).values() if kept and unknown else {}

    def constants(self) -> Arrays:
        return {each.name: numpy_helper.to_array(each) for each in self.model.graph.initializer}

    def literals(self) -> Arrays:
        found, pending = {}, list(self.model.graph.node)
        while pending:
            node = pending.pop()
            for attribute in node.attribute:
                value = helper.get_attribute_value(attribute)
                if attribute.HasField("t") or attribute.HasField("sparse_tensor"):
                    found[node.output[0]] = numpy_helper.to_array(getattr(value, "values", value))
                elif node.op_type == "Constant" or (node.domain and isinstance(value, list)):
                    found[f"{node.output[0]}.{attribute.name}"] = np.array(value)
            for graph in onnx_spec.subgraphs(node):
                pending += graph.node
                found.update((each.name, numpy_helper.to_array(each)) for each in graph.initializer)
        return found

    def rebuilt(
        self, kept: Sequence[int], inputs: Arrays, constants: Arrays, outputs: Sequence[str]
    ) -> OnnxNetwork:
        old = self.model
        model = onnx.ModelProto(ir_version=max(old.ir_version, 4), opset_import=old.opset_import)
        model.functions.extend(old.functions)
        graph = model.graph
        graph.name = "main"
        graph.node.extend(old.graph.node[index] for index in kept)
        used = {name for index in kept for name in self.nodes[index].inputs}.union(outputs)
        used.difference_update(inputs, constants)
        graph.initializer.extend(each for each in old.graph.initializer if each.name in used)
        graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in constants.items())
        dynamic = {} if "shape_dict" in self.options else self._dynamic_axes(inputs)
        whole = list(inputs) == list(self.inputs)
        for name, declared in sizes.declared(inputs, dynamic, whole).items():
            graph.input.append(_value_info(name, inputs[name], declared))
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return self.inheriting(OnnxNetwork(model, dict(inputs), self.options))

    def _dynamic_axes(self, tensors: Collection[str] = ()) -> sizes.Axes:
        """Of its inputs, and of these tensors too."""
        found = _open_axes(self.model.graph.input)
        if not found or set(tensors) <= set(self.inputs):
            return found
        if self.measured_axes is not None:
            measured = self.measured_axes
            own = {measured[place]: size for place, size in found.items() if place in measured}
            named = {at: own.get(name) or name for at, name in measured.items() if at[0] in tensors}
            return {**named, **found}
        if self._inferred is None:
            self._inferred = {}
            with suppress(Exception):
                graph = onnx.shape_inference.infer_shapes(self.model, data_prop=True).graph
                self._inferred = _open_axes((*graph.value_info, *graph.output))
        unknown = {place: f"n{number}" for number, place in enumerate(self._inferred)}
        named = {place: size for place, size in self._inferred.items() if isinstance(size, str)}
        return {**unknown, **named, **found}

    def _import_options(self) -> dict[str, Any]:
        """`shape_dict` names only the inputs that the model leaves open."""
        options = {name: value for name, value in self.options.items() if name != "shape_dict"}
        declared = {info.name: info.type.tensor_type for info in self.model.graph.input}
        shapes = {
            name: list(array.shape)
            for name, array in self.inputs.items()
            if [size.dim_value for size in declared[name].shape.dim] != list(array.shape)
            # `from_onnx` would take an input of any rank for a scalar.
            and ("shape_dict" in self.options or not declared[name].HasField("shape"))
        }
        return {**options, "shape_dict": shapes} if shapes else options

    def _import_code(self) -> Code:
        given = "".join(f", {name}={value!r}" for name, value in self._import_options().items())
        imports = ["from tvm.relax.frontend.onnx import from_onnx"]
        return Code([f"module = from_onnx(model{given})"], imports)

    def imported(self) -> Any:
        require_frontend("ONNX", self._import_code())
        with warnings.catch_warnings():
            # Of the outputs that `rebuilt` leaves open.
            warnings.filterwarnings("ignore", "Field 'type' of 'value_info'")
            return self._import_code().run(model=self.model)["module"]

    def importer(self) -> Any:
        options = self._import_options()
        with suppress(Exception):
            from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter

            importer = ONNXGraphImporter(options.get("shape_dict"), options.get("dtype_dict"))
            importer.opset = options.get("opset") or onnx_spec.opset_of(self.model)
            inputs = [info for info in self.model.graph.input if info.name in self.inputs]
            importer._parse_graph_input(onnx.GraphProto(input=inputs))
            steps = ("_check_for_unsupported_ops", "_construct_nodes")
            return importer if all(hasattr(importer, name) for name in steps) else None
        return None

    def is_random(self, index: int) -> bool:
        def constant(name: str) -> Any:
            known = {**self.constants(), **self.inputs}
            return known[name] if name in known else self.values().get(name, True)

        return onnx_spec.is_random(self.model.graph.node[index], self.model.functions, constant)

    def unspecified(self, index: int, values: Arrays) -> str:
        node = self.model.graph.node[index]
        if node.op_type != "If" or not set(self.nodes[index].inputs) <= set(values):
            return onnx_spec.unspecified(node, values, onnx_spec.opset_of(self.model))
        taken = "then_branch" if values[node.input[0]].all() else "else_branch"
        graph = next(each.g for each in node.attribute if each.name == taken)
        model = helper.make_model(graph, opset_imports=self.model.opset_import)
        branch = OnnxNetwork(model, {}, self.options)
        fed = {name: values[name] for name in _free_names(graph)}
        branch = branch.rebuilt(range(len(branch.nodes)), fed, {}, branch.outputs)
        return next((f"holds a {kind} that {why}" for kind, why in branch.open_ends()), "")

    def plainer(self) -> Iterator[tuple[str, Network]]:
        for index, node in enumerate(self.model.graph.node):
            for place, name in enumerate(node.input):
                if place and name:
                    without = self.edited(index, lambda n, place=place: drop_input(n, place))
                    yield f"input {place} of node {index}", without
        if self.takes_weights:
            options = {k: v for k, v in self.options.items() if k != "keep_params_in_input"}
            plain = OnnxNetwork(self.model, self.inputs, options)
            yield "weights as constants", self.inheriting(plain)

    def neighbours(self, growth: list[float]) -> Iterator[tuple[str, Network]]:
        for index, node in enumerate(self.model.graph.node):
            for place, attribute in enumerate(node.attribute):
                without = self.edited(index, lambda n, place=place: n.attribute.pop(place))
                yield f"without the attribute {attribute.name}", without
                if attribute.type == attribute.INT and attribute.i in (0, 1):
                    other = self.edited(index, lambda n, place=place: _flip(n.attribute[place]))
                    yield f"with {attribute.name} = {1 - attribute.i}", other

    def edited(self, index: int, edit: Callable[..., object]) -> OnnxNetwork:
        model = copy.deepcopy(self.model)
        edit(model.graph.node[index])
        edited = self.inheriting(OnnxNetwork(model, self.inputs, self.options))
        used = {name for node in edited.nodes for name in node.inputs}
        inputs = {name: array for name, array in self.inputs.items() if name in used}
        return edited.rebuilt(range(len(self.nodes)), inputs, {}, self.outputs)

    def foldable(self) -> tuple[int, ...]:
        varying = self.following(self.inputs)
        fixed = (i for i, node in enumerate(self.nodes) if varying.isdisjoint(node.outputs))
        return tuple(index for index in fixed if self.nodes[index].type != "Constant")

    def open_axes(self) -> sizes.Axes:
        axes = {} if "shape_dict" in self.options else _open_axes(self.model.graph.input)
        return {at: size for at, size in axes.items() if at[0] in self.inputs}

    def has_body(self, index: int) -> bool:
        node = self.model.graph.node[index]
        return onnx_spec.opset_for_body(self.model, node.domain, node.op_type) is not None

    def complaint(self) -> str:
        # Scripts often leave an output's shape out, which no runtime minds.
        graph = self.model.graph
        every = list(map(copy.deepcopy, graph.output))
        del graph.output[:]
        graph.output.extend(each for each in every if each.type.tensor_type.HasField("shape"))
        try:
            if all(each.type.tensor_type.HasField("shape") for each in graph.input):
                onnx.checker.check_model(self.model)
            onnx.shape_inference.infer_shapes(self.model, check_type=True, strict_mode=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return gist(error)
        finally:
            del graph.output[:]
            graph.output.extend(every)
        return ""

    def nameless(self) -> OnnxNetwork:
        model = self.rebuilt(range(len(self.nodes)), self.inputs, {}, self.outputs).model
        answer = self.answer()
        for info, result in zip(model.graph.output, answer.results if answer else ()):
            if isinstance(result, np.ndarray):
                fixed = "shape_dict" in self.options or not _open_axes(model.graph.input)
                declared = None if fixed else [None] * result.ndim
                info.CopyFrom(_value_info(info.name, result, declared))
        names = onnx_text.rename(model)
        inputs = {names[name]: array for name, array in self.inputs.items()}
        return self.inheriting(OnnxNetwork(model, inputs, self.options))

    def write(self, path: str) -> None:
        model = copy.deepcopy(self.model)
        for name, array in self.inputs.items():
            data = numpy_helper.from_array(array, name).SerializeToString()
            model.metadata_props.add(key=_HELD_INPUT + name, value=base64.b64encode(data).decode())
        if self.pipeline:
            model.metadata_props.add(key=HELD_PIPELINE, value=self.pipeline)
        with open(path, "wb") as file:
            file.write(model.SerializeToString())

    def code(self, file: str) -> Code:
        loading = onnx_text.model_code(self.model, self.inputs, file, self.loader)
        return joined(loading, self._import_code())


def held_inputs(model: Any) -> Arrays:
    """Those that `write` put into its metadata."""
    held = (entry.value for entry in model.metadata_props if entry.key.startswith(_HELD_INPUT))
    tensors = (onnx.TensorProto.FromString(base64.b64decode(text)) for text in held)
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def _open_axes(infos: Any) -> sizes.Axes:
    return {
        (info.name, axis): size.dim_param or size.dim_value or None
        for info in infos
        for axis, size in enumerate(info.type.tensor_type.shape.dim)
        if not size.HasField("dim_value") or size.dim_value < 0
    }


def _value_info(name: str, array: Any, shape: Sequence[Any] | None = None) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape if shape is None else shape)


def node_of(node: Any) -> Node:
    outputs = tuple(filter(None, node.output))
    inner = (name for graph in onnx_spec.subgraphs(node) for name in _free_names(graph))
    attributes = {
        each.name: helper.printable_attribute(each).partition(" = ")[2][:200]
        for each in node.attribute
    }
    inputs = tuple(filter(None, (*node.input, *inner)))
    name = node.name or next(iter(outputs), "")
    reads_values = node.op_type not in ("Shape", "Size")
    holds_graphs = bool(onnx_spec.subgraphs(node))
    return Node(node.op_type, name, inputs, outputs, attributes, reads_values, holds_graphs)


def _free_names(graph: Any) -> list[str]:
    nodes = list(map(node_of, graph.node))
    own = {each.name for each in (*graph.input, *graph.initializer)}
    own.update(name for node in nodes for name in node.outputs)
    used = (*(name for node in nodes for name in node.inputs), *(o.name for o in graph.output))
    return [name for name in used if name not in own]


def _result(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_result, value))
    return [] if value is None else np.asarray(value)


def _empty_like(output: Any) -> Any:
    """onnxruntime hands 8-bit floats back as bytes, without a word."""
    name = output.type.partition("tensor(")[2].rstrip(")").upper()
    kind = getattr(onnx.TensorProto, name, onnx.TensorProto.FLOAT)
    return np.empty(0, helper.tensor_dtype_to_np_dtype(kind))


def drop_input(node: Any, place: int) -> None:
    node.input[place] = ""
    while not node.input[-1]:
        node.input.pop()


def _flip(attribute: Any) -> None:
    attribute.i = 1 - attribute.i
