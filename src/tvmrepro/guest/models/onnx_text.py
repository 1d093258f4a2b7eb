"""An ONNX model as lines of a script."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tvmrepro.guest.models.code import Code
from tvmrepro.guest.models.network import Arrays
from tvmrepro.guest.models.onnx_spec import subgraphs
from tvmrepro.guest.models.samples import inputs_lines, literal
from tvmrepro.guest.models.sizes import renamed

_IN_TEXT = 16
"""The most values that a constant has there."""


def rename(model: Any) -> dict[str, str]:
    """Give each tensor and size a short name, and drop all notes. Returns the new names."""
    names: dict[str, str] = {"": ""}
    sizes: dict[str, str] = {}
    counts: Counter[str] = Counter()
    domains = {""}
    functions = {(f.domain, f.name, getattr(f, "overload", "")): f for f in model.functions}
    called: list[Any] = []

    def named(old: str, letter: str) -> str:
        if old not in names:
            names[old] = f"{letter}{counts[letter] or ''}"
            counts[letter] += 1
        return names[old]

    def walk(graph: Any, title: str) -> None:
        _clear(graph, "doc_string", "metadata_props", "value_info")
        graph.name = title
        for letter, infos in (("x", graph.input), ("c", graph.initializer), ("y", graph.output)):
            for info in infos:
                _clear(info, "doc_string", "metadata_props")
                info.name = named(info.name, letter)
        for info in (*graph.input, *graph.output):
            for size in info.type.tensor_type.shape.dim:
                if size.dim_param:
                    size.dim_param = renamed(size.dim_param, sizes)
        walk_nodes(graph.node)

    def walk_function(function: Any) -> None:
        called.append(function)
        _clear(function, "doc_string", "metadata_props", "value_info")
        function.input[:] = [named(name, "t") for name in function.input]
        function.output[:] = [named(name, "t") for name in function.output]
        walk_nodes(function.node)

    def walk_nodes(nodes: Any) -> None:
        for node in nodes:
            _clear(node, "name", "doc_string", "metadata_props")
            domains.add(node.domain)
            node.input[:] = [named(name, "t") for name in node.input]
            node.output[:] = [named(name, "t") for name in node.output]
            for attribute in node.attribute:
                _clear(attribute, "doc_string")
                if attribute.HasField("t"):
                    _clear(attribute.t, "name", "doc_string", "metadata_props")
            for inner in subgraphs(node):
                walk(inner, "branch")
            callee = node.domain, node.op_type, getattr(node, "overload", "")
            if callee in functions:
                walk_function(functions.pop(callee))

    walk(model.graph, "main")
    used = [copy.deepcopy(o) for o in model.opset_import if o.domain in {*domains, "ai.onnx"}]
    kept = copy.deepcopy(called)
    _clear(model, "opset_import", "functions")
    model.opset_import.extend(used)
    model.functions.extend(kept)
    return names


def _clear(message: Any, *fields: str) -> None:
    for field in set(fields) & set(message.DESCRIPTOR.fields_by_name):
        message.ClearField(field)


def model_code(model: Any, inputs: Arrays, file: str, loader: Code | None = None) -> Code:
    """What makes `model` and `inputs`."""
    lines = [f"model = onnx.load({file!r})"] if file else _held(model)
    lines = list(loader.lines) if file and loader else lines
    return Code(
        [*lines, *inputs_lines(inputs)],
        ["import onnx", *(loader.imports if file and loader else ())],
    )


def _held(model: Any) -> list[str]:
    """Its text form. A constant that is large, or that the text would round, is added after."""
    model, added = copy.deepcopy(model), []
    arrays = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    del model.graph.initializer[:]
    for name, array in arrays.items():
        tensor = _printable(name, array)
        if tensor is None:
            made = f'onnx.numpy_helper.from_array({literal(array)}, "{name}")'
            added.append(f"model.graph.initializer.append({made})")
        else:
            model.graph.initializer.append(tensor)
    for attribute in (a for node in model.graph.node for a in node.attribute if a.HasField("t")):
        attribute.t.CopyFrom(_printable("", numpy_helper.to_array(attribute.t)) or attribute.t)
    head, _, graph = onnx.printer.to_text(model).partition("\n>\n")
    text = f"<{' '.join(head[1:].split())}>\n{graph}".replace("\\", "\\\\").replace('"""', '\\"""')
    return [
        'model = onnx.parser.parse_model("""',
        *map(str.rstrip, text.splitlines()),
        '""")',
        *added,
    ]


def _printable(name: str, array: Any) -> Any:
    if array.size > _IN_TEXT or array.dtype.name not in ("float32", "float64", "int32", "int64"):
        return None
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = helper.make_tensor(name, kind, array.shape, array.ravel().tolist())
    graph = helper.make_graph([], "g", [], [], [tensor])
    graph.initializer[0].name = "c"
    try:
        back = onnx.parser.parse_graph(onnx.printer.to_text(graph)).initializer[0]
    except (onnx.parser.ParseError, IndexError, RuntimeError):
        return None
    return tensor if np.array_equal(numpy_helper.to_array(back), array) else None
