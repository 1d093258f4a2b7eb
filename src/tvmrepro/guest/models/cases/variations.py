"""The ways in which exporters' nodes differ from ONNX's own cases. A result need not be valid."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from string import ascii_lowercase
from typing import Any, Callable, NamedTuple

import numpy as np
from onnx import defs, helper

from tvmrepro.guest.compare import is_float
from tvmrepro.guest.models import samples
from tvmrepro.guest.models.cases import edits
from tvmrepro.guest.models.cases.node_cases import NodeCases
from tvmrepro.guest.models.onnx_network import OnnxNetwork

_OLDEST_OPSET = 9
_TYPES = ("float16", "float64", "int32", "int64", "int8", "uint8", "uint32", "bool")
_SPELT = {"float64": "double"}
_ONE_FOR_EACH_AXIS = {"strides": (1, 3), "dilations": (1, 2), "pads": (0, 1)}
_TALL = 70_000
"""More blocks than a GPU launches along any axis but its first."""


class Dice(NamedTuple):
    random: Random
    cases: NodeCases


Variation = Callable[[OnnxNetwork, Dice], OnnxNetwork]


def _borrowed_attribute(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    attribute = dice.random.choice(list(dice.cases.attributes(network.nodes[-1].type)))
    return edits.with_attribute(network, attribute.name, helper.get_attribute_value(attribute))


def _other_attribute(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    """Within what the specification allows, which the references do not always hold a model to."""
    random, schema = dice.random, edits.schema_of(network)
    name = random.choice(sorted(schema.attributes))
    own = (each for each in edits.last_node(network).attribute if each.name == name)
    value = helper.get_attribute_value(next(own, schema.attributes[name].default_value))
    rank = next(iter(edits.data_of(network).values())).ndim
    if name == "axis":
        value = random.randrange(-rank, rank)
    elif name == "auto_pad":
        network = edits.with_attribute(network, "pads", None)
        value = random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    elif name in _ONE_FOR_EACH_AXIS and "auto_pad" in schema.attributes:
        count = (rank - 2) * (2 if name == "pads" else 1)
        value = [random.randint(*_ONE_FOR_EACH_AXIS[name]) for _ in range(count)]
    elif isinstance(value, float):
        value /= 2  # More could be past a limit that goes without saying.
    elif value in (0, 1) and schema.attributes[name].default_value.i in (0, 1):
        value = 1 - value
    else:
        value = None
    return edits.with_attribute(network, name, value)


def _from_the_end(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    """Axes and indices, counted backwards. Either may name another place than before."""
    arrays, formals = edits.arrays_of(network), edits.formals_of(network)
    name = dice.random.choice([n for n, f in formals.items() if f.name in ("axes", "indices")])
    return edits.with_arrays(network, {name: -1 - arrays[name]})


def _other_opset(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    operator, own = network.nodes[-1].type, edits.schema_of(network).since_version
    known = (each for each in defs.get_all_schemas_with_history() if each.name == operator)
    versions = {max(each.since_version, _OLDEST_OPSET) for each in known if not each.domain}
    return edits.with_opset(network, dice.random.choice(sorted(versions - {own})))


def _other_type(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    formals, arrays = edits.formals_of(network), edits.arrays_of(network)
    constraint = dice.random.choice(edits.schema_of(network).type_constraints)
    allowed = [t for t in _TYPES if f"tensor({_SPELT.get(t, t)})" in constraint.allowed_type_strs]
    dtype = np.dtype(dice.random.choice(allowed))
    names = [name for name in formals if formals[name].type_str == constraint.type_param_str]
    return edits.with_arrays(network, {name: _as_type(arrays[name], dtype) for name in names})


def _as_type(array: Any, dtype: Any) -> Any:
    if is_float(array) and dtype.kind != "f":
        # Few of the values would differ from each other, or from zero.
        array = np.nan_to_num(array).clip(-30, 30) * (1 if array.size == 1 else 3)
    if dtype.kind == "b":
        return array > np.median(array)
    return (abs(array) if dtype.kind == "u" else array).astype(dtype)


def _other_values(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    """Of both signs, which many of ONNX's cases lack."""
    name, array = next(iter(edits.data_of(network).items()))
    seed = dice.random.randrange(8)
    if is_float(array):
        values = samples.uniform(seed, -4, 4, array.shape, array.dtype)
    else:
        values = samples.whole(seed, -9 * (array.dtype.kind == "i"), 10, array.shape, array.dtype)
    return edits.with_arrays(network, {name: values})


def _reshaped(network: OnnxNetwork, shape_for: Callable[[Any], Sequence[int]]) -> OnnxNetwork:
    data = edits.data_of(network).items()
    return edits.with_arrays(network, {n: np.resize(a, tuple(shape_for(a.shape))) for n, a in data})


def _resized(*lengths: int) -> Variation:
    """One length gives way to another, in every tensor that has it."""

    def vary(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
        old = dice.random.choice(next(iter(edits.data_of(network).values())).shape)
        new = dice.random.choice(lengths)
        return _reshaped(network, lambda shape: [new if each == old else each for each in shape])

    return vary


def _other_rank(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    first = next(iter(edits.data_of(network).values())).shape
    other = dice.random.choice([(), first[1:], first[-1:], (2, *first)])
    return _reshaped(network, lambda shape: other if shape == first else shape)


def _broadcast(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    if "broadcast" not in edits.schema_of(network).doc.lower():
        return network
    name, array = dice.random.choice(list(edits.data_of(network).items()))
    shape = [dice.random.choice([1, size]) for size in array.shape]
    fewer = shape[dice.random.randint(0, len(shape)) :]
    return edits.with_arrays(network, {name: np.resize(array, fewer)})


def _constant_data(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    """All of it, which a frontend folds, or only the weights."""
    names = list(edits.data_of(network))
    return edits.with_constants(network, names[dice.random.randint(0, 1) :] or names)


def _run_time_settings(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    names = edits.settings_of(network)
    return edits.with_inputs(network, dice.random.choice([names, [dice.random.choice(names)]]))


def _dynamic_sizes(network: OnnxNetwork, dice: Dice) -> OnnxNetwork:
    """Equal lengths share a name."""
    first = next(iter(network.inputs.values())).shape
    chosen = dice.random.choice([first[:1], first, first[-1:], [dice.random.choice(first)]])
    names = dict(zip(dict.fromkeys(chosen), ascii_lowercase[12:]))
    unnamed = dice.random.random() < 0.1
    return edits.with_sizes(
        network, lambda n: n if n not in names else None if unnamed else names[n]
    )


def _pipeline(network: OnnxNetwork, _: Dice) -> OnnxNetwork:
    return edits.with_pipeline(network, "zero")


# With how often each is drawn, and in the order in which they are applied.
_OF_A_NODE: dict[Variation, float] = {
    _borrowed_attribute: 2,
    _other_attribute: 3,
    _from_the_end: 1,
    _other_values: 1,
    _other_type: 3,
    _resized(0): 1,
    _resized(1, 1, 2, 7, 17): 2,
    _other_rank: 2,
    _broadcast: 2,
    _other_opset: 2,
    _constant_data: 3,
    _run_time_settings: 2,
}
_ON_A_GPU: dict[Variation, float] = {_resized(_TALL): 2, _resized(33, 257, 1025): 2}
_OF_ANY_MODEL: dict[Variation, float] = {_dynamic_sizes: 3, _pipeline: 0.5}


def varied(network: OnnxNetwork, dice: Dice, *, for_gpu: bool) -> OnnxNetwork:
    """In up to three ways. Raises whatever comes of one that does not suit the model."""
    own = {} if network.nodes[1:] else {**(_ON_A_GPU if for_gpu else {}), **_OF_A_NODE}
    weights = {**own, **_OF_ANY_MODEL}
    count = dice.random.choice([0, 1, 1, 1, 2, 2, 3])
    drawn = dice.random.choices(list(weights), list(weights.values()), k=count)
    for vary in filter(drawn.__contains__, weights):
        network = vary(network, dice)
    return network
