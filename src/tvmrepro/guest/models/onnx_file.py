"""Reading an ONNX model or a folder of test data."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, numpy_helper

from tvmrepro.guest.models import inputs, samples
from tvmrepro.guest.models.code import Code, joined
from tvmrepro.guest.models.inputs import Declared
from tvmrepro.guest.models.network import Arrays, Network
from tvmrepro.guest.models.onnx_network import OnnxNetwork, held_inputs
from tvmrepro.guest.models.onnx_spec import Uses
from tvmrepro.guest.models.reply import Reporter, Stop, gist
from tvmrepro.guest.models.request import Options

_TEXT = "model = onnx.parser.parse_model(open({!r}, encoding={!r}).read())"
_WEIGHTS = Code(
    [
        "# onnx.load refuses weights that are behind a link.",
        "for tensor in onnx.external_data_helper._get_all_tensors(model):",
        "    if tensor.data_location == tensor.EXTERNAL:",
        "        place = {entry.key: entry.value for entry in tensor.external_data}",
        '        with open(place.get("location", ""), "rb") as file:',
        '            file.seek(int(place.get("offset", 0)))',
        '            tensor.raw_data = file.read(int(place.get("length", -1)))',
        "        tensor.data_location = tensor.DEFAULT",
        "        del tensor.external_data[:]",
    ],
    ["import onnx"],
)


def load(path: str, data_set: str, options: Options, reporter: Reporter) -> Iterator[Network]:
    """At each size that it is checked at. `data_set` is a folder beside the model, or empty."""
    model, loader = _read(path, options.weights)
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
    for each in chain([network], networks):
        each.loader = loader
        yield each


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


def _read(path: str, weights: Sequence[str]) -> tuple[Any, Code | None]:
    """With what loads it in a script, where `onnx.load` would not."""
    folder, name = os.path.split(path)
    encoding = _text_encoding(path)
    loader = Code([_TEXT.format(name, encoding)], ["import onnx"]) if encoding else None
    try:
        if encoding:
            model = Code([_TEXT.format(path, encoding)], ["import onnx"]).run()["model"]
        else:
            model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        reason = f"{name} is cut short, or is not an ONNX model: {gist(error)}"
        raise Stop("bad-input", reason, "export or download it again") from error
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        said = error.args[0] if error.args and isinstance(error.args[0], bytes) else None
        cause = gist(ValueError(said.decode(errors="replace")) if said else error)
        hint = "correct it there; onnx.printer.to_text shows the form"
        raise Stop("bad-input", f"{name} is not in ONNX's text form: {cause}", hint) from error
    # A file that ends between two fields still parses, and the operator sets come last.
    if not (model.graph.output and (model.opset_import or 0 < model.ir_version < 3)):
        lacks = "operator set" if model.graph.output else "graph with outputs"
        reason = f"{name} is cut short, or is not an ONNX model: it has no {lacks}"
        header = 'start it with <ir_version: 9, opset_import: ["" : 20]>'
        raise Stop("bad-input", reason, header if encoding else "export or download it again")
    try:
        _read_weights(model, folder, weights)
        for tensor in model.graph.initializer:
            numpy_helper.to_array(tensor)
    except (OSError, ValueError, OverflowError, MemoryError, onnx.checker.ValidationError) as error:
        reason = f"The weights of {name} cannot be read whole: {gist(error)}"
        raise Stop("bad-input", reason, "copy the model again, with its weight files") from error
    files = [os.path.join(folder, each) for each in weights]
    if any(os.path.islink(each) or os.stat(each).st_nlink > 1 for each in files):
        first = f"model = onnx.load({name!r}, load_external_data=False)"
        return model, joined(Code([first]), _WEIGHTS)
    return model, loader


def _text_encoding(path: str) -> str:
    """Empty for a model in binary form."""
    with open(path, "rb") as file:
        start = file.read(200)
    encoding = "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    headed = re.match(r"\s*<\s*[a-z_]+\s*:", start.decode(encoding, "replace"))
    return encoding if headed or not path.lower().endswith(".onnx") else ""


def _read_weights(model: Any, folder: str, allowed: Sequence[str]) -> None:
    """Only from files that the host has found to be the model's own, wherever they are linked."""
    for tensor in external_data_helper._get_all_tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location" and entry.value not in allowed:
                raise ValueError(f"{entry.value!r} is not a file of weights beside a binary model")
    start = os.getcwd()
    os.chdir(folder or start)
    try:
        _WEIGHTS.run(model=model)
    finally:
        os.chdir(start)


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
