"""Bare TVM on a model with some nodes cut out. It needs only TVM, onnx and onnxruntime.

    python benchmarks/model_without.py MODEL.onnx NODE...

What they made is taken from onnxruntime: as an input if it depends on the model's, and else as a
constant. Dynamic sizes stay symbolic, unless FIXED is set in the environment.
"""

import copy
import os
import sys

import numpy as np
import onnx
import onnxruntime
import tvm
from onnx import helper, numpy_helper
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

LENGTHS = (16, 11, 13, 19)
model, cut = onnx.load(sys.argv[1]), set(sys.argv[2:])
graph = model.graph
gone = [node for node in graph.node if (node.name or node.output[0]) in cut]
every = {name for node in graph.node for name in node.output if name}
made = every & {name for node in gone for name in (*node.input, *node.output)}
# TVM has a name of its own for the size of what `NonZero` finds, which no input can declare.
counted = [n.output[0] for n in graph.node if n.op_type == "NonZero" and n.name not in cut]
made.update(counted)
outputs = [each.name for each in graph.output]
dims = {each.name: each.type.tensor_type.shape.dim for each in graph.input}
length = next((d.dim_param for each in dims.values() for d in each[1:] if d.dim_param), "")


def inputs_at(size):
    """A batch of one. Whole numbers are indices, but for a vector, which holds the length."""
    found, draw = {}, np.random.RandomState(0)
    for each in graph.input:
        shape = [d.dim_value or (size if axis else 1) for axis, d in enumerate(dims[each.name])]
        dtype = helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        whole = np.full(shape, size) if len(shape) == 1 else draw.randint(1, 50, shape)
        whole = np.ones(shape) if "mask" in each.name else whole
        found[each.name] = (draw.uniform(0.5, 1, shape) if dtype.kind == "f" else whole).astype(
            dtype
        )
    return found


graph.output.extend(helper.make_empty_tensor_value_info(n) for n in made if n not in outputs)
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
symbolic = length and "FIXED" not in os.environ
fed = [inputs_at(size) for size in LENGTHS[: 4 if symbolic else 1]]
runs = [dict(zip([e.name for e in graph.output], session.run(None, x), strict=True)) for x in fed]
del graph.output[len(outputs) :], graph.value_info[:], session


def declared(sizes):
    """A number, a polynomial of the length as TVM reads one, or a name of its own."""
    if len(set(sizes)) == 1:
        return sizes[0]
    a, b, c = np.polyfit(LENGTHS, sizes, 2).round().astype(int)
    if tuple(a * n * n + b * n + c for n in LENGTHS) != sizes:
        return "size_" + "_".join(map(str, sizes))
    start = f"{length}*{a}{b:+}*{length}" if a else length if b == 1 else f"{length}*{b}"
    return start + (f"{c:+}" if c else "")


varying = set(dims)
for node in graph.node:
    if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(node.input):
        varying.update(node.output)
inputs = dict(fed[0])
for each in graph.input:
    for axis, dim in enumerate(dims[each.name]):
        if not (symbolic and dim.dim_param == length):
            dim.dim_value = inputs[each.name].shape[axis]


def stand_in(node, name):
    """The nodes that take its place. An axis that it shares with an input stays that input's."""
    array, shapes = runs[0][name], [run[name].shape for run in runs]
    shape = [declared(sizes) for sizes in zip(*shapes, strict=True)]
    if name not in varying and shape == list(array.shape):
        changes = not all(np.array_equal(array, run[name]) for run in runs)
        if changes and array.ndim == 1 and array.dtype == np.int64 and array.min() > 0:
            return sizes_in(name)
        graph.initializer.append(numpy_helper.from_array(array, name))
        return []
    kind, given = helper.np_dtype_to_tensor_dtype(array.dtype), f"given{len(inputs)}"
    graph.input.append(helper.make_tensor_value_info(given, kind, shape))
    inputs[given] = array
    parts, near = [], counted if node.op_type == "NonZero" else node.input
    for axis in range(array.ndim):
        alike = (other for other in near if lengths(other, axis) == lengths(name, axis))
        source = given if isinstance(shape[axis], int) else next(alike, given)
        parts.append(
            helper.make_node("Shape", [source], [f"{given}.{axis}"], start=axis, end=axis + 1)
        )
    if all(each.input[0] == given for each in parts):
        return [helper.make_node("Identity", [given], [name])]
    sizes = helper.make_node("Concat", [each.output[0] for each in parts], [f"{given}."], axis=0)
    return [*parts, sizes, helper.make_node("Reshape", [given, *sizes.output], [name])]


def sizes_in(name):
    """A vector of sizes, as the shape of an input. A constant would fix them."""
    given, values = f"given{len(inputs)}", zip(*(run[name].tolist() for run in runs), strict=True)
    shape = list(map(declared, values))
    graph.input.append(helper.make_tensor_value_info(given, onnx.TensorProto.INT8, shape))
    inputs[given] = np.zeros(runs[0][name], "int8")
    return [helper.make_node("Shape", [given], [name])]


def lengths(name, axis):
    return [run[name].shape[axis : axis + 1] for run in runs if name in run]


nodes = []
for node in graph.node:
    is_cut = (node.name or node.output[0]) in cut
    nodes += [new for name in node.output for new in stand_in(node, name)] if is_cut else [node]
nodes = list(map(copy.deepcopy, nodes))
del graph.node[:]
graph.node.extend(nodes)

module = from_onnx(model)
print("imported", flush=True)
machine = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
result = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
got = [result] if len(outputs) == 1 else result
gaps = [np.abs(x.numpy() - runs[0][name]).max() for x, name in zip(got, outputs, strict=True)]
print(f"Without {len(gone)} nodes, bare TVM runs it, to within {max(gaps):.2g} of onnxruntime")
