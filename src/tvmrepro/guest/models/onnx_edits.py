"""Edits that may get an ONNX model past a blocker, as the lines that make them."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from typing import Any

from tvmrepro.guest.models import sizes
from tvmrepro.guest.models.code import Code, joined
from tvmrepro.guest.models.network import Network
from tvmrepro.guest.models.onnx_network import OnnxNetwork
from tvmrepro.guest.models.onnx_spec import opset_for_body, subgraphs
from tvmrepro.guest.models.reply import Stop, gist
from tvmrepro.guest.models.request import Edits

_MOST_NESTED = 4
_FOLD = Code(
    [
        "# Let onnxruntime fold what is constant.",
        "options = onnxruntime.SessionOptions()",
        "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC",
        "with tempfile.TemporaryDirectory() as folder:",
        '    options.optimized_model_filepath = f"{folder}/folded.onnx"',
        '    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])',  # noqa: E501
        "    model = onnx.load(options.optimized_model_filepath)",
    ],
    ["import onnx", "import onnxruntime", "import tempfile"],
)
_SET_SIZES = [
    "for info in model.graph.input:",
    "    for dim, size in zip(info.type.tensor_type.shape.dim, shapes.get(info.name, ())):",
    "        dim.dim_value = size",
]
_SET_NAMES = [
    "for info in model.graph.input:",
    "    for axis, dim in enumerate(info.type.tensor_type.shape.dim):",
    "        if (info.name, axis) in names:",
    "            dim.dim_param = names[info.name, axis]",
]


def edited(network: Network, edits: Edits, file: str, sized: Sequence[Network]) -> OnnxNetwork:
    """Its `loader` loads the `file`, and edits it with the lines that were executed here.

    `sized` is the model at each size that the result must take.
    """
    assert isinstance(network, OnnxNetwork)
    model, done = copy.deepcopy(network.model), []

    def edit(code: Code) -> None:
        nonlocal model
        model = code.run(model=model)["model"]
        done.append(code)

    try:
        if edits.named:
            names = sizes.names_for(network.open_axes(), [each.inputs for each in sized])
            edit(Code(["# Name the sizes.", f"names = {names!r}", *_SET_NAMES]))
        wanted = {_key(node) for node in _nodes(model.graph) if node.op_type in edits.inlined}
        for _ in range(_MOST_NESTED):
            if wanted:
                before = set(map(_key, _nodes(model.graph)))
                edit(_inlining(model, sorted(wanted)))
                wanted = _lacking(model, set(map(_key, _nodes(model.graph))) - before)
        if edits.folded:
            if "shape_dict" in network.options:
                shapes = {name: list(array.shape) for name, array in network.inputs.items()}
                edit(Code(["# Fix the sizes.", f"shapes = {shapes!r}", *_SET_SIZES]))
            edit(joined(network.for_onnxruntime(), _FOLD))
    except Exception as error:
        raise Stop("unchecked", f"The model cannot be changed so: {gist(error)}") from error
    made = network.inheriting(OnnxNetwork(model, network.inputs, network.options))
    made.loader = joined(loading(network, file), *done)
    return made


def loading(network: Network, file: str) -> Code:
    return network.loader or Code([f"model = onnx.load({file!r})"], ["import onnx"])


def _inlining(model: Any, keys: Sequence[tuple[str, str]]) -> Code:
    lines = [f"# Replace {', '.join(repr(name)[1:-1] for _, name in keys)} by ONNX's definition."]
    opset = max(opset_for_body(model, *key) or 0 for key in keys)
    lines += [f"model = onnx.version_converter.convert_version(model, {opset})"] * bool(opset)
    listed = ", ".join(f"({json.dumps(domain)}, {json.dumps(name)})" for domain, name in keys)
    lines += [
        "model = onnx.inliner.inline_selected_functions(",
        f"    onnx.shape_inference.infer_shapes(model), [{listed}], inline_schema_functions=True",
        ")",
    ]
    converter = ["import onnx.version_converter"] * bool(opset)
    return Code(lines, ["import onnx", "import onnx.inliner", *converter])


def _lacking(model: Any, keys: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """A body may use operators that TVM lacks too, and that have bodies of their own."""
    from tvm.relax.frontend.onnx import onnx_frontend

    known = {*onnx_frontend._get_convert_map(), "Constant", "If"}
    return {key for key in keys if key[1] not in known and opset_for_body(model, *key) is not None}


def _key(node: Any) -> tuple[str, str]:
    return node.domain, node.op_type


def _nodes(graph: Any) -> list[Any]:
    inner = (each for node in graph.node for body in subgraphs(node) for each in _nodes(body))
    return [*graph.node, *inner]
