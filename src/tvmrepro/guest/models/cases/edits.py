"""Small changes to a model. Those to a node are to its last, which is the one on trial."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import Any, Callable

import numpy as np
from onnx import defs, helper, numpy_helper

from tvmrepro.guest.models.network import Arrays
from tvmrepro.guest.models.onnx_network import OnnxNetwork
from tvmrepro.guest.models.onnx_spec import opset_of

IR_VERSION = 10
MOST_VALUES = 4096
"""In one tensor. TVM's default kernels can be so slow on more that they seem to hang."""


def last_node(network: OnnxNetwork) -> Any:
    return network.model.graph.node[-1]


def schema_of(network: OnnxNetwork) -> Any:
    return defs.get_schema(last_node(network).op_type, opset_of(network.model))


def arrays_of(network: OnnxNetwork) -> Arrays:
    return {**network.inputs, **network.constants()}


def formals_of(network: OnnxNetwork) -> dict[str, Any]:
    """What the schema says of each input that the node has, by the tensor's name."""
    formals = schema_of(network).inputs
    given = enumerate(last_node(network).input)
    return {name: formals[min(place, len(formals) - 1)] for place, name in given if name}


def settings_of(network: OnnxNetwork) -> list[str]:
    """The node's inputs that say what to do, as `axes` does, and are not what it is done to."""
    arrays, formals = arrays_of(network), list(formals_of(network).items())
    whole = (name for name, array in arrays.items() if array.dtype.kind in "iu")
    sizes = {name for name in whole if arrays[name].ndim <= 1}
    return [
        name
        for place, (name, formal) in enumerate(formals)
        if name in arrays
        and (place or formal.type_str.startswith("tensor(int"))
        and (
            (name in sizes and (not place or formal.type_str != formals[0][1].type_str))
            or (arrays[name].ndim <= 1 and formal.option == formal.option.Optional)
        )
    ]


def data_of(network: OnnxNetwork) -> Arrays:
    """Its other inputs, unless another node makes them."""
    settings, arrays = settings_of(network), arrays_of(network)
    own = (name for name in last_node(network).input if name not in settings)
    return {name: arrays[name] for name in own if name in arrays}


def with_constants(network: OnnxNetwork, names: Collection[str]) -> OnnxNetwork:
    inputs = {name: array for name, array in network.inputs.items() if name not in names}
    constants = {name: array for name, array in network.inputs.items() if name in names}
    return network.rebuilt(range(len(network.nodes)), inputs, constants, network.outputs)


def with_inputs(network: OnnxNetwork, names: Collection[str]) -> OnnxNetwork:
    freed = {name: array for name, array in network.constants().items() if name in names}
    inputs = {**network.inputs, **freed}
    return network.rebuilt(range(len(network.nodes)), inputs, {}, network.outputs)


def with_arrays(network: OnnxNetwork, arrays: Arrays) -> OnnxNetwork:
    made = network.with_arrays({name: np.array(each, order="C") for name, each in arrays.items()})
    assert isinstance(made, OnnxNetwork)
    return made


def with_node(network: OnnxNetwork, edit: Callable[[Any], object]) -> OnnxNetwork:
    return network.edited(len(network.nodes) - 1, edit)


def with_attribute(network: OnnxNetwork, name: str, value: Any) -> OnnxNetwork:
    """A `value` of None leaves it out."""

    def edit(node: Any) -> None:
        kept = [copy.deepcopy(each) for each in node.attribute if each.name != name]
        del node.attribute[:]
        node.attribute.extend(
            kept if value is None else [*kept, helper.make_attribute(name, value)]
        )

    return with_node(network, edit)


def with_sizes(network: OnnxNetwork, declare: Callable[[int], int | str | None]) -> OnnxNetwork:
    """`declare` is given each length of each input, and gives a number, a name or nothing."""
    model = copy.deepcopy(network.model)
    for info in model.graph.input:
        kind, shape = info.type.tensor_type.elem_type, network.inputs[info.name].shape
        info.CopyFrom(helper.make_tensor_value_info(info.name, kind, list(map(declare, shape))))
    return network.inheriting(OnnxNetwork(model, network.inputs, network.options))


def with_pipeline(network: OnnxNetwork, name: str) -> OnnxNetwork:
    made = with_arrays(network, {})
    made.pipeline = name
    return made


def with_opset(network: OnnxNetwork, opset: int) -> OnnxNetwork:
    """A setting that is an attribute in one opset and an input in the other moves over."""
    made, node = with_arrays(network, {}), last_node(network)
    schema, constants = defs.get_schema(node.op_type, opset), network.constants()
    given = {formal.name: name for name, formal in formals_of(network).items()}
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    inputs = [each.name for each in schema.inputs]
    if inputs != [each.name for each in schema_of(network).inputs]:
        for key in (given.keys() - inputs) & schema.attributes.keys():
            attributes[key] = constants[given.pop(key)].tolist()
        for key in sorted((attributes.keys() - schema.attributes.keys()).intersection(inputs)):
            given[key] = f"{key}_input"
            value = numpy_helper.from_array(np.array(attributes.pop(key)), given[key])
            made.model.graph.initializer.append(value)
        names = _in_order(given, inputs)
    else:
        names = list(node.input)
    last_node(made).CopyFrom(helper.make_node(node.op_type, names, node.output, **attributes))
    made.model.opset_import[0].CopyFrom(helper.make_opsetid("", opset))
    return with_node(made, lambda _: None)


def _in_order(given: Mapping[str, str], formals: list[str]) -> list[str]:
    """A KeyError if one has no place."""
    places = {formal: place for place, formal in enumerate(formals)}
    names = [""] * (max(places[formal] for formal in given) + 1)
    for formal, name in given.items():
        names[places[formal]] = name
    return names
