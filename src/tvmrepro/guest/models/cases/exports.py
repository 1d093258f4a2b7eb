"""Chains of layers, with the shape arithmetic that exporters write for a tensor's sizes."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tvmrepro.guest.models import samples
from tvmrepro.guest.models.cases import edits
from tvmrepro.guest.models.cases.chain import Chain
from tvmrepro.guest.models.cases.variations import Dice
from tvmrepro.guest.models.onnx_network import OnnxNetwork

_OPSETS = (14, 17, 18, 20)
_NAMES = ("b", "m", "n", "k")
_TO_THE_END = 2**63 - 1
_INT, _FLOAT = TensorProto.INT64, TensorProto.FLOAT


def chain(dice: Dice) -> OnnxNetwork:
    random = dice.random
    graph = Chain(random, random.choice(_OPSETS))
    shape = random.sample([2, 3, 4, 5, 6], random.choice([2, 3, 3, 4]))
    share = random.choice([0, 0.5, 1])
    declared = [name if random.random() < share else size for name, size in zip(_NAMES, shape)]
    x = graph.input(graph.weights(*shape), declared)
    for _ in range(random.choice([1, 1, 2, 2, 3])):
        with graph.attempt():
            x = _node_case(graph, x, dice) if random.random() < 0.15 else _any(graph, _LAYERS, x)
    if random.random() < 0.2:
        x = _size(graph, x, _axis(graph, x))
    network = graph.network(x)
    return edits.with_pipeline(network, "zero") if random.random() < 0.2 else network


def _any(graph: Chain, ways: tuple[Callable[..., str], ...], *given: Any) -> str:
    return graph.random.choice(ways)(graph, *given)


def _either(graph: Chain, *ways: Callable[[], Any]) -> Any:
    return graph.random.choice(ways)()


def _axis(graph: Chain, x: str) -> int:
    return graph.random.randrange(len(graph.shape(x)))


def _length(graph: Chain, x: str, axis: int) -> str:
    """One of its sizes, as a tensor of one value."""
    if graph.opset >= 15 and graph.has_habit("a part of Shape", 0.25):
        return graph.add("Shape", x, start=axis, end=axis + 1)
    shape, backwards = graph.shape_of(x), axis - len(graph.shape(x))
    if graph.has_habit("Gather for a list", 0.3):
        return graph.add("Gather", shape, [axis])
    if graph.has_habit("from the end", 0.3):
        return graph.add("Slice", shape, [backwards], [backwards + 1 or _TO_THE_END], [0])
    return graph.add("Slice", shape, [axis], [axis + 1], [0])


def _size(graph: Chain, x: str, axis: int) -> str:
    """The same as a scalar."""
    index = axis - len(graph.shape(x)) * graph.has_habit("from the end", 0.3)
    if graph.has_habit("Gather for a scalar", 0.7):
        size = graph.add("Gather", graph.shape_of(x), index)
    else:
        size = graph.add("Squeeze", _length(graph, x, axis), *[[0]] * graph.has_habit("axes", 0.5))
    return graph.add("Cast", size, to=_INT) if graph.has_habit("Cast", 0.15) else size


def _listed(graph: Chain, size: str) -> str:
    if graph.has_habit("Unsqueeze", 0.8):
        return graph.add("Unsqueeze", size, [0])
    return graph.add("Reshape", size, [graph.random.choice([1, -1])])


def _entry(graph: Chain, x: str, axis: int) -> Any:
    """For a list of sizes. An exporter writes those that it takes for fixed as numbers."""
    if graph.random.random() < 0.3:
        return [graph.shape(x)[axis]]
    if graph.has_habit("lists", 0.35):
        return _length(graph, x, axis)
    return _listed(graph, _size(graph, x, axis))


def _sizes(graph: Chain, x: str, start: int, stop: int, *instead: Any) -> str:
    """Its shape, with `instead` in place of the sizes from `start` to `stop`."""

    def kept(first: int, end: int) -> list[Any]:
        if first < end and graph.has_habit("slices", 0.3):
            return [graph.add("Slice", graph.shape_of(x), [first], [end], [0])]
        return [_entry(graph, x, axis) for axis in range(first, end)]

    parts = (*kept(0, start), *instead, *kept(stop, len(graph.shape(x))))
    return graph.add("Concat", *parts, axis=0)


def _computed(graph: Chain, x: str, axis: int) -> str:
    """A scalar from 1 to that size."""
    size = _size(graph, x, axis)
    operator, other = graph.random.choice([("Sub", 1), ("Div", 2), ("Min", 2), ("Mul", 1)])
    if operator == "Div" and graph.random.random() < 0.3:
        half = graph.add("Mul", graph.add("Cast", size, to=_FLOAT), 0.5)
        return graph.add("Cast", graph.add("Floor", half), to=_INT)
    return graph.add(operator, size, other)


def _merge_axes(graph: Chain, x: str) -> str:
    axis = graph.random.randrange(len(graph.shape(x)) - 1)

    def product() -> str:
        return _listed(graph, graph.add("Mul", _size(graph, x, axis), _size(graph, x, axis + 1)))

    merged = _either(graph, product, lambda: [-1])
    return graph.add("Reshape", x, _sizes(graph, x, axis, axis + 2, merged))


def _split_axis(graph: Chain, x: str) -> str:
    axis = _axis(graph, x)
    heads = 2 if graph.shape(x)[axis] % 2 == 0 else 1
    each = _either(
        graph, lambda: _listed(graph, graph.add("Div", _size(graph, x, axis), heads)), lambda: [-1]
    )
    return graph.add("Reshape", x, _sizes(graph, x, axis, axis + 1, [heads], each))


def _linear(graph: Chain, x: str) -> str:
    """Flattened to a matrix, and given its leading sizes back."""
    *leading, width = graph.shape(x)
    rows = graph.add("Concat", [-1], _entry(graph, x, len(leading)), axis=0)
    flat = graph.add("Reshape", x, graph.random.choice([rows, [-1, width]]))
    made = graph.add("Gemm", flat, graph.weights(width, 4), graph.weights(4))
    return graph.add("Reshape", made, _sizes(graph, x, len(leading), len(leading) + 1, [4]))


def _filled(graph: Chain, shape: str, value: Any) -> str:
    return graph.add("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([value])))


def _expand(graph: Chain, x: str) -> str:
    """A size of -1 stands for the tensor's own, which ONNX spells as 1."""
    axis = _axis(graph, x)
    thin = graph.add("Slice", x, [0], [1], [axis])
    if graph.random.random() < 0.5:
        return graph.add("Expand", thin, _sizes(graph, x, 0, 0))
    other = (axis + 1) % len(graph.shape(x))
    sizes = _sizes(graph, x, other, other + 1, [-1])
    ones = _filled(graph, graph.add("Shape", sizes), 1)
    open_ones = graph.add("Equal", sizes, graph.add("Mul", ones, -1))
    return graph.add("Expand", thin, graph.add("Where", open_ones, ones, sizes))


def _positions(graph: Chain, x: str, axis: int) -> str:
    """Counted along that axis, and shaped to broadcast."""
    steps, after = graph.add("Range", 0, _size(graph, x, axis), 1), len(graph.shape(x)) - axis - 1
    axes = [*range(axis), *range(axis + 1, axis + 1 + after)] if axis % 2 else range(1, 1 + after)
    return graph.add("Unsqueeze", steps, list(axes)) if axes else steps


def _masked(graph: Chain, x: str, keep: str) -> str:
    if graph.random.random() < 0.5:
        return graph.add("Where", keep, x, -1.0)
    return graph.add("Mul", x, graph.add("Cast", keep, to=_FLOAT))


def _padding_mask(graph: Chain, x: str) -> str:
    axis = _axis(graph, x)
    given = graph.input(samples.whole(0, 1, 3, (1,), "int64"), [1])
    limit = _either(graph, lambda: given, lambda: _computed(graph, x, axis))
    return _masked(graph, x, graph.add("Less", _positions(graph, x, axis), limit))


def _causal_mask(graph: Chain, x: str) -> str:
    rank = len(graph.shape(x))
    if graph.random.random() < 0.5:
        rows, columns = _positions(graph, x, rank - 2), _positions(graph, x, rank - 1)
        return _masked(graph, x, graph.add("LessOrEqual", columns, rows))
    ones = _filled(graph, _sizes(graph, x, 0, rank - 2), np.float32(1))
    return graph.add("Add", x, graph.add("Trilu", ones, upper=0))


def _position_embedding(graph: Chain, x: str) -> str:
    *_, length, width = graph.shape(x)
    axis, table = len(graph.shape(x)) - 2, graph.weights(length + 2, width)
    rows = _either(
        graph,
        lambda: graph.add("Gather", table, graph.add("Range", 0, _size(graph, x, axis), 1)),
        lambda: graph.add("Slice", table, [0], _listed(graph, _size(graph, x, axis)), [0]),
        lambda: graph.add("Cast", _positions(graph, x, axis), to=_FLOAT),
    )
    return graph.add("Add", x, rows)


def _cut(graph: Chain, x: str) -> str:
    axis = _axis(graph, x)
    place = _listed(graph, _computed(graph, x, axis))
    ends = graph.random.choice([([0], place), (place, [_TO_THE_END]), ([-2], [_TO_THE_END])])
    return graph.add("Slice", x, *ends, [axis], *graph.random.choice([[], [[1]], [[2]]]))


def _pick_last(graph: Chain, x: str) -> str:
    axis = _axis(graph, x)
    return graph.add("Gather", x, graph.add("Sub", _size(graph, x, axis), 1), axis=axis)


def _append(graph: Chain, x: str) -> str:
    axis = _axis(graph, x)
    zeros = _filled(graph, _sizes(graph, x, axis, axis + 1, [1]), np.float32(0))
    return graph.add("Concat", graph.random.choice([zeros, x]), x, axis=axis)


def _pad(graph: Chain, x: str) -> str:
    """At the end of its last axis, up to a multiple."""
    rank = len(graph.shape(x))
    missing = graph.add("Sub", 4, graph.add("Mod", _size(graph, x, rank - 1), 4))
    return graph.add(
        "Pad", x, graph.add("Concat", [0] * (2 * rank - 1), _listed(graph, missing), axis=0)
    )


def _repeat(graph: Chain, x: str) -> str:
    rank = len(graph.shape(x))
    times = graph.add("Concat", _entry(graph, x, 0), [1] * (rank - 1), axis=0)
    return graph.add("Tile", graph.add("Slice", x, [0], [1], [0]), times)


def _upsample(graph: Chain, x: str) -> str:
    rank = len(graph.shape(x))
    twice = _listed(graph, graph.add("Mul", _size(graph, x, rank - 1), 2))
    sizes = _sizes(graph, x, rank - 1, rank, twice)
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.add("Resize", x, "", "", sizes, **how)


def _scale(graph: Chain, x: str) -> str:
    size = graph.add("Cast", _size(graph, x, _axis(graph, x)), to=_FLOAT)
    root = _either(graph, lambda: graph.add("Sqrt", size), lambda: graph.add("Pow", size, 0.5))
    return graph.add("Div", x, root)


def _halves(graph: Chain, x: str) -> str:
    """Swapped, as for rotary positions."""
    axis = _axis(graph, x)
    first = _computed(graph, x, axis)
    rest = graph.add("Sub", _size(graph, x, axis), first)
    sizes = graph.add("Concat", _listed(graph, first), _listed(graph, rest), axis=0)
    one, other = graph.add_several(2, "Split", x, sizes, axis=axis)
    return graph.add("Concat", graph.add("Neg", other), one, axis=axis)


def _plain_layer(graph: Chain, x: str) -> str:
    shape = graph.shape(x)
    order = graph.random.sample(range(len(shape)), len(shape))
    kernel = [3] * (len(shape) - 2)
    return _either(  # type: ignore[no-any-return]
        graph,
        lambda: graph.add("Transpose", x, perm=order),
        lambda: graph.add("Softmax", x, axis=_axis(graph, x)),
        lambda: graph.add("MatMul", x, graph.weights(shape[-1], 4)),
        lambda: graph.add(
            "Conv", x, graph.weights(2, shape[1], *kernel), pads=[1] * 2 * len(kernel)
        ),
        lambda: graph.add("Add", x, graph.add("Tanh", x)),
    )


def _node_case(graph: Chain, x: str, dice: Dice) -> str:
    """One of ONNX's cases, given `x` for each input that is shaped like its first."""
    case = dice.cases.of(dice.cases.operator(dice.random), dice.random)
    node, arrays = edits.last_node(case), edits.arrays_of(case)
    first = arrays[node.input[0]]
    like = [name for name, a in arrays.items() if (a.shape, a.dtype) == (first.shape, "float32")]
    inputs = [x if name in like else arrays.get(name, "") for name in node.input]
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    made = graph.add(node.op_type, *inputs, **attributes)
    if not like or graph.values[made].dtype != "float32" or not graph.shape(made):
        raise ValueError("no layer could follow it")
    return made


_LAYERS = (
    *(_merge_axes, _split_axis, _linear, _expand, _padding_mask, _causal_mask),
    *(_position_embedding, _cut, _pick_last, _append, _pad, _repeat, _upsample, _scale, _halves),
    *[_plain_layer] * 5,
)
