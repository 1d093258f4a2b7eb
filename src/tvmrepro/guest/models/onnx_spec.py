"""What ONNX's specification says of an operator's inputs, and what it leaves open."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

import numpy as np
from onnx import defs, helper

from tvmrepro.guest.compare import holds, is_float
from tvmrepro.guest.models.network import Arrays

_STANDARD = ("", "ai.onnx")
_RANDOM = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
# Their results rest on an order among values, in which NaN has no place.
_ORDERING = """
    ArgMax ArgMin Celu Clip DynamicQuantizeLinear GlobalMaxPool HardSigmoid HardSwish Hardmax
    Max MaxPool MaxRoiPool Min NonMaxSuppression QuantizeLinear ReduceMax ReduceMin Relu Shrink
    Sign ThresholdedRelu TopK Unique
"""
_SAME_VALUES = (
    "Cast",
    "Expand",
    "Flatten",
    "Identity",
    "Reshape",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
)
_INDEXED = ("Gather", "GatherElements", "ScatterElements")
# By operator and place among its inputs.
_BOUNDS = {
    ("BatchNormalization", 4): (0.1, 1.0),
    ("DequantizeLinear", 1): (0.01, 0.1),
    ("Div", 1): (1, 4),
    ("Dropout", 1): (0.1, 0.9),
    ("Dropout", 2): (0, 1),
    ("Mod", 1): (1, 4),
    ("QuantizeLinear", 1): (0.01, 0.1),
    ("Resize", 2): (1, 1),
    ("Slice", 1): (0, 1),
    ("Slice", 2): (1, 3),
    ("Slice", 4): (1, 2),
    ("Tile", 1): (1, 3),
    ("TopK", 1): (1, 2),
}
_GIVES_SHAPE = (("ConstantOfShape", 0), ("Expand", 1), ("Reshape", 1), ("Resize", 3))


def opset_of(model: Any) -> int:
    return int(next((each.version for each in model.opset_import if each.domain in _STANDARD), 1))


def subgraphs(node: Any) -> list[Any]:
    own = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return own + [graph for attribute in node.attribute for graph in attribute.graphs]


def _attribute(node: Any, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def is_random(node: Any, functions: Any, constant: Callable[[str], Any]) -> bool:
    """`functions` are its model's, and `constant` gives a tensor's values by its name."""

    def draws(node: Any) -> bool:
        if node.op_type == "Dropout":
            ratio, training = (*node.input[1:], "", "")[:2]
            return bool(training and np.any(constant(training)) and (not ratio or constant(ratio)))
        inner = [each for graph in subgraphs(node) for each in graph.node]
        inner += [n for f in functions if f.name == node.op_type for n in f.node]
        return node.op_type in _RANDOM or any(map(draws, inner))

    return draws(node)


def unspecified(node: Any, values: Arrays, opset: int) -> str:
    """Words to follow the node's name."""
    given = [values[name] for name in node.input if name in values]
    return (
        _open_value(node, given) or _open_arithmetic(node, given, opset) or _open_order(node, given)
    )


def _floats(given: list[Any]) -> list[Any]:
    return [each.astype("float64") for each in given if is_float(each) and each.dtype.kind != "c"]


def _open_value(node: Any, given: list[Any]) -> str:
    kind, floats = node.op_type, _floats(given)
    if kind in _ORDERING.split() and any(np.isnan(each).any() for each in floats):
        return "is given NaN, for which ONNX does not specify its result"
    if kind in ("Cast", "CastLike") and floats and is_float(given[0]):
        to = _attribute(node, "to", None)
        dtype = given[-1].dtype if to is None else helper.tensor_dtype_to_np_dtype(to)
        if not holds(dtype, floats[0]):
            return f"is given a value that {dtype} cannot hold, for which ONNX specifies nothing"
    if kind == "ReduceMean" and given and not given[0].size:
        return "is given no values, for which ONNX does not specify its result"
    return ""


def _open_arithmetic(node: Any, given: list[Any], opset: int) -> str:
    kind, floats = node.op_type, _floats(given)
    if kind in ("Div", "Mod") and given[1:] and not is_float(given[1]) and not given[1].all():
        return "divides an integer by zero, for which ONNX does not specify its result"
    if kind == "Mod" and floats[1:] and _nearly_divides(*floats):
        return "has a quotient so near a whole number that rounding decides its result"
    if kind == "BitShift" and opset < 28 and (given[1] >= 8 * given[0].itemsize).any():
        return "shifts by the whole width, for which ONNX does not specify its result"
    if given and given[0].dtype.kind in "iu" and any(each.f % 1 for each in node.attribute):
        return "applies a fraction to integers, and ONNX does not say when it is rounded"
    return ""


def _open_order(node: Any, given: list[Any]) -> str:
    kind = node.op_type
    if kind == "TopK" and not _attribute(node, "sorted", 1):
        return "has sorted=0, so ONNX does not specify the order of its results"
    if kind == "RoiAlign" and _attribute(node, "mode", b"avg") == b"max":
        return "has mode=max, and ONNX does not say whether that is of samples or of their corners"
    if kind == "Pad" and _attribute(node, "mode", b"") in (b"wrap", b"reflect"):
        pads = given[1] if given[1:] else np.array(_attribute(node, "pads", []))
        if (pads < 0).any():
            return "both crops and pads with its own values, and ONNX does not say which is first"
    overwrites = kind.startswith("Scatter") and _attribute(node, "reduction", b"none") == b"none"
    if overwrites or kind == "MaxUnpool":
        places = _scattered_to(node, given[0], given[1])
        if len(np.unique(places, axis=0)) < len(places):
            return "writes one place twice, for which ONNX does not specify its result"
    return ""


def _nearly_divides(dividend: Any, divisor: Any) -> bool:
    with np.errstate(all="ignore"):
        quotient = dividend / divisor
        off = abs(quotient - np.round(quotient))
        return bool(((off > 0) & (off < 1e-5 * abs(quotient))).any())


def _scattered_to(node: Any, data: Any, indices: Any) -> Any:
    if node.op_type == "MaxUnpool":
        return indices.ravel()
    if node.op_type == "ScatterND":
        depth = indices.shape[-1]
        return indices.reshape(-1, depth) % np.array(data.shape[:depth])
    axis, places = _attribute(node, "axis", 0), np.indices(indices.shape)
    places[axis] = indices % data.shape[axis]
    return places.reshape(indices.ndim, -1).T


class Uses:
    """What each input of a graph is used for."""

    def __init__(self, graph: Any) -> None:
        self._users: dict[str, list[tuple[Any, int]]] = {}
        for node in graph.node:
            for place, name in enumerate(node.input):
                self._users.setdefault(name, []).append((node, place))
        self._shapes = {each.name: list(each.dims) for each in graph.initializer}
        for info in (*graph.input, *graph.value_info, *graph.output):
            sizes = [size.dim_value for size in info.type.tensor_type.shape.dim]
            self._shapes.setdefault(info.name, sizes)

    def _of(self, name: str) -> Iterator[tuple[Any, int]]:
        pending, seen = [name], {name}
        while pending:
            for node, place in self._users.get(pending.pop(), ()):
                yield node, place
                if node.op_type in _SAME_VALUES and not place and node.output[0] not in seen:
                    seen.add(node.output[0])
                    pending.append(node.output[0])

    def bounds(self, name: str, *, whole: bool) -> tuple[float, float] | None:
        stops = []
        for node, place in self._of(name):
            if (node.op_type, place) in _BOUNDS:
                return _BOUNDS[node.op_type, place]
            if node.op_type in _INDEXED and place == 1:
                sizes, axis = self._shapes.get(node.input[0], ()), _attribute(node, "axis", 0)
                stops.append(sizes[axis] if -len(sizes) <= axis < len(sizes) else 0)
        if stops and all(stops):
            return 0, min(stops)
        return (1, 2) if whole and "mask" in name.lower() else None

    def shape_value(self, name: str) -> Any:
        """For an input that is an operator's target shape: the shape that is declared for that."""
        for node, place in self._users.get(name, ()):
            sizes = self._shapes.get(node.output[0])
            if (node.op_type, place) in _GIVES_SHAPE and sizes and all(sizes):
                return np.array(sizes, "int64")
        return None


def opset_for_body(model: Any, domain: str, operator: str) -> int | None:
    """The first in which other operators define this one. Zero if the model's own will do."""
    if any((each.domain, each.name) == (domain, operator) for each in model.functions):
        return 0
    own = opset_of(model)
    if domain not in _STANDARD or not defs.has(operator):
        return None
    try:
        schema = defs.get_schema(operator, own)
    except defs.SchemaError:
        return None
    versions = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
    return (min(versions) if min(versions) > own else 0) if versions else None
