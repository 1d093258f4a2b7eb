"""What is special about a model, and the same model without it. A failure needs some of these."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from string import ascii_lowercase
from typing import Any, Callable, Tuple

import numpy as np
from onnx import defs

from tvmrepro.guest.compare import is_float
from tvmrepro.guest.models.cases import edits
from tvmrepro.guest.models.onnx_network import OnnxNetwork, drop_input
from tvmrepro.guest.models.reply import Trait

_Found = Iterator[Tuple[Trait, Callable[[], OnnxNetwork]]]
_EXPORTERS_OPSET = 21
"""Later ones add little but types, and onnxruntime lags behind the newest."""


def traits(network: OnnxNetwork) -> dict[Trait, Callable[[], OnnxNetwork]]:
    """Each with what takes it away. That may raise, or leave a model that is not valid."""
    finders = (_of_model, _of_sources, _of_opset, _of_types, _of_shapes, _of_values, _of_options)
    return {trait: without for find in finders for trait, without in find(network)}


def _of_model(network: OnnxNetwork) -> _Found:
    if network.pipeline:
        yield Trait("pipeline", network.pipeline), partial(edits.with_pipeline, network, "")
    declared = network.open_axes()
    if declared:
        yield Trait("symbolic"), partial(edits.with_sizes, network, int)
    if not all(declared.values()):
        lengths = dict.fromkeys(network.inputs[name].shape[axis] for name, axis in declared)
        names = dict(zip(lengths, ascii_lowercase))
        yield Trait("unnamed"), partial(edits.with_sizes, network, lambda n: names.get(n, n))


def _of_sources(network: OnnxNetwork) -> _Found:
    formals, settings = edits.formals_of(network), edits.settings_of(network)
    constant = [name for name in formals if name in network.constants() and name not in settings]
    if constant:
        yield Trait("constant"), partial(edits.with_inputs, network, constant)
    for name in filter(network.inputs.__contains__, settings):
        yield Trait("run-time", formals[name].name), partial(edits.with_constants, network, [name])


def _of_opset(network: OnnxNetwork) -> _Found:
    own = edits.schema_of(network)
    if (
        own.since_version
        < defs.get_schema(own.name, max(_EXPORTERS_OPSET, own.since_version)).since_version
    ):
        yield Trait("opset"), partial(edits.with_opset, network, _EXPORTERS_OPSET)


def _of_types(network: OnnxNetwork) -> _Found:
    formals, arrays = edits.formals_of(network), edits.arrays_of(network)
    for kind in ("float16", "float64") if network.nodes[1:] else ():
        floats = {n: a.astype("float32") for n, a in arrays.items() if a.dtype == kind}
        if floats:
            yield Trait("type", kind), partial(edits.with_arrays, network, floats)
    for constraint in edits.schema_of(network).type_constraints:
        usual = "float32" if "tensor(float)" in constraint.allowed_type_strs else "int64"
        own = (name for name in formals if formals[name].type_str == constraint.type_param_str)
        other = {n: arrays[n] for n in own if n in arrays and arrays[n].dtype != usual}
        if other:
            plain = {name: array.astype(usual) for name, array in other.items()}
            kind = next(iter(other.values())).dtype.name
            yield Trait("type", kind), partial(edits.with_arrays, network, plain)


def _of_shapes(network: OnnxNetwork) -> _Found:
    data = edits.data_of(network)

    def reshaped(shape_for: Callable[[tuple[int, ...]], Any]) -> OnnxNetwork:
        # Not zeros, with which a wrong result may look right.
        full = {n: a if a.size else np.arange(1, 4).astype(a.dtype) for n, a in data.items()}
        return edits.with_arrays(
            network, {name: np.resize(full[name], shape_for(a.shape)) for name, a in data.items()}
        )

    shapes = [array.shape for array in data.values()]
    if any(0 in shape for shape in shapes):
        yield Trait("empty"), partial(reshaped, lambda shape: [size or 2 for size in shape])
    if any(size > 1024 for shape in shapes for size in shape):
        yield Trait("long"), partial(reshaped, lambda shape: [min(size, 8) for size in shape])
    if () in shapes:
        yield Trait("scalar"), partial(reshaped, lambda shape: shape or (1,))
    if len(set(shapes)) > 1 and "broadcast" in edits.schema_of(network).doc.lower():
        yield Trait("broadcast"), partial(reshaped, lambda _: np.broadcast_shapes(*shapes))


def _of_values(network: OnnxNetwork) -> _Found:
    data = edits.data_of(network).items()
    odd = {name: a for name, a in data if is_float(a) and not np.isfinite(a).all()}
    if odd:
        finite = {name: np.where(np.isfinite(a), a, 1).astype(a.dtype) for name, a in odd.items()}
        yield Trait("not-finite"), partial(edits.with_arrays, network, finite)


def _of_options(network: OnnxNetwork) -> _Found:
    node, schema = edits.last_node(network), edits.schema_of(network)
    for attribute in node.attribute:
        formal = schema.attributes[attribute.name]
        if not formal.required:
            without = partial(edits.with_attribute, network, attribute.name, None)
            yield Trait("attribute", attribute.name), without
    for place, (name, formal) in enumerate(zip(node.input, schema.inputs)):
        if name and formal.option == formal.option.Optional:
            without = partial(edits.with_node, network, partial(drop_input, place=place))
            yield Trait("input", formal.name), without
