"""Reading an ONNX model or a folder of test data."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from tvmrepro.guest.models import inputs, samples
from tvmrepro.guest.models.inputs import Declared
from tvmrepro.guest.models.network import Arrays, Network
from tvmrepro.guest.models.onnx_network import OnnxNetwork, held_inputs
from tvmrepro.guest.models.onnx_spec import Uses
from tvmrepro.guest.models.reply import Reporter, Stop, gist
from tvmrepro.guest.models.request import Options


def load(path: str, data_set: str, options: Options, reporter: Reporter) -> Iterator[Network]:
    """At each size that it is checked at. `data_set` is a folder beside the model, or empty."""
    model = _read(path)
    folder = os.path.join(os.path.dirname(path), data_set)
    held = _test_data(folder, "input", real_inputs(model)) if data_set else held_inputs(model)
    importing = {"shape_dict": True} if options.fixed_shapes else {}
    networks = with_inputs(model, held, options, importing, reporter)
    network = next(networks)
    if data_set and (held or not network.inputs) and not (options.inputs or options.shapes):
        outputs = _test_data(folder, "output", model.graph.output)
        _check_test_data(model, held, data_set)
        if outputs:
            network.given = [outputs[name] for name in network.outputs]
    elif data_set:
        reporter.warn(
            f"The inputs are not those of {data_set}, so no outputs from there were used."
        )
    yield network
    yield from networks


def with_inputs(
    model: Any, held: Arrays, options: Options, importing: dict[str, Any], reporter: Reporter
) -> Iterator[Network]:
    """`held` came with the model, and `importing` is for `from_onnx`."""
    uses = Uses(model.graph)
    wanted = [_wanted(info, uses, held.get(info.name)) for info in real_inputs(model)]
    fixed = "shape_dict" in importing
    reporter.reply.sizes = inputs.treatment(wanted, fixed)
    if not (options.inputs or options.shapes) and all(each.name in held for each in wanted):
        return iter([OnnxNetwork(model, {e.name: held[e.name] for e in wanted}, importing)])
    return inputs.choose(
        wanted, options, lambda arrays: OnnxNetwork(model, arrays, importing), reporter
    )


def _read(path: str) -> Any:
    name = os.path.basename(path)
    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError as error:
        reason = f"{name} is cut short, or is not an ONNX model: {gist(error)}"
        raise Stop("bad-input", reason, "export or download it again") from error
    # A file that ends between two fields still parses, and the operator sets come last.
    if not (model.graph.output and (model.opset_import or model.ir_version < 3)):
        lacks = "operator set" if model.graph.output else "graph with outputs"
        reason = f"{name} is cut short, or is not an ONNX model: it has no {lacks}"
        raise Stop("bad-input", reason, "export or download it again")
    try:
        # onnx opens them in native code, which the run's list of files would miss.
        entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
        for location in {entry.value for entry in entries if entry.key == "location"}:
            open(os.path.join(os.path.dirname(path), location), "rb").close()
        onnx.load_external_data_for_model(model, os.path.dirname(path))
        for tensor in model.graph.initializer:
            numpy_helper.to_array(tensor)
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        reason = f"The weights of {name} cannot be read whole: {gist(error)}"
        raise Stop("bad-input", reason, "copy the model again, with its weight files") from error
    return model


def real_inputs(model: Any) -> list[Any]:
    weights = {each.name for each in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in weights]


def _wanted(info: Any, uses: Uses, value: Any) -> Declared:
    kind = info.type.tensor_type
    if kind.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise Stop("unsupported", f"The input {info.name} is not a tensor of numbers, as TVM needs")
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
    sizes = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param
        for size in kind.shape.dim
    )
    bounds = uses.bounds(info.name, whole=dtype.kind in "iub")
    value = uses.shape_value(info.name) if value is None else value
    return Declared(info.name, dtype, sizes if kind.HasField("shape") else None, bounds, value)


def _test_data(folder: str, role: str, infos: Sequence[Any]) -> Arrays:
    paths = glob.glob(os.path.join(glob.escape(folder), f"{role}_[0-9]*.pb"))
    paths.sort(key=lambda path: int(re.findall(r"\d+", path)[-1]))
    name = os.path.basename(folder)
    if paths and len(paths) != len(infos):
        reason = f"{name} has {len(paths)} {role} files, and the model has {len(infos)} {role}s"
        raise Stop("bad-input", reason, f"give it one {role}_N.pb for each")
    if not all(info.type.HasField("tensor_type") for info in infos if paths):
        raise Stop("unsupported", f"An {role} in {name} is not a plain tensor")
    found = []
    for path in paths:
        relative = f"{name}/{os.path.basename(path)}"
        try:
            tensor = onnx.load_tensor(path)
            expression = f'onnx.numpy_helper.to_array(onnx.load_tensor("{relative}"))'
            found.append((tensor.name, samples.remember(numpy_helper.to_array(tensor), expression)))
        except (DecodeError, TypeError, ValueError) as error:
            reason = f"{relative} is cut short, or is not a tensor: {gist(error)}"
            raise Stop("bad-input", reason, "write it again with onnx.save_tensor") from error
    names = [info.name for info in infos]
    by_name = sorted(name for name, _ in found) == sorted(names)
    return dict(found) if by_name else {name: array for name, (_, array) in zip(names, found)}


def _check_test_data(model: Any, held: Arrays, data_set: str) -> None:
    for info in real_inputs(model):
        wanted, array = _wanted(info, Uses(onnx.GraphProto()), None), held[info.name]
        if array.dtype != wanted.dtype or not wanted.takes(array.shape):
            reason = f"{data_set} holds {array.dtype}{list(array.shape)} for the input {wanted}"
            raise Stop("bad-input", reason, "put the model's own test data beside it")
