"""`reduce` beside `polygraphy debug reduce`, on one model, one after the other.

    python benchmarks/reduce_vs_polygraphy.py [MODEL.onnx]

The default model is a network of 38 nodes with one Resize that TVM gets wrong. Polygraphy gets a
model with its shapes inferred and no omitted input, and a check that is written for it; preparing
those is not timed. Each tool runs twice, and its second run counts.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from model_tools import beside_tvm, onnx_case, variables

NETWORK = """
import sys
import numpy as np, onnx

weights, lines = {"grow": np.float32([1, 1, 1.5, 1.5])}, []
draw = np.random.RandomState(0).normal

def add(operator, *inputs):
    names = []
    for each in inputs:
        if isinstance(each, tuple):
            weights[f"w{len(weights)}"] = draw(0, 0.2, each).astype("float32")
        names.append(list(weights)[-1] if isinstance(each, tuple) else each)
    lines.append(f"t{len(lines)} = {operator} ({', '.join(names)})")
    return f"t{len(lines) - 1}"

def blocks(x):
    for _ in range(2):
        y = add("Relu", add("Conv <pads=[1,1,1,1]>", x, (4, 4, 3, 3), (4,)))
        y = add("Conv", y, (4, 4, 1, 1))
        x = add("Tanh", add("Add", x, add("Mul", y, add("Sigmoid", y))))
    return x

pool = "Pool <kernel_shape=[2,2], strides=[2,2]>"
x = blocks(add("Max" + pool, add("Conv <pads=[1,1,1,1]>", "x", (4, 3, 3, 3))))
x = add("Average" + pool, blocks(add('Resize <mode="linear">', x, '""', "grow")))
x = add("Relu", add("Gemm", add("Flatten", x), (100, 16), (16,)))
x = add("Softmax", add("Add", add("MatMul", x, (16, 5)), (5,)))
head = f'<ir_version: 9, opset_import: ["" : 19]> net (float[1,3,14,14] x) => (float[1,5] {x})'
model = onnx.parser.parse_model(head + " {" + "\\n".join(lines) + "}")
model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
onnx.save(model, sys.argv[1])
"""
PREPARE = """
import sys
import numpy as np, onnx

model = onnx.shape_inference.infer_shapes(onnx.load(sys.argv[1]))
model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([]), "nothing"))
for node in model.graph.node:
    node.input[:] = [name or "nothing" for name in node.input]
onnx.save(model, sys.argv[2])
"""
CHECK = """
import numpy as np, onnx, onnxruntime, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.load("polygraphy_debug.onnx")
session = onnxruntime.InferenceSession(model.SerializeToString())
draw = np.random.RandomState(0).uniform
inputs = {each.name: draw(-1, 1, each.shape).astype("float32") for each in session.get_inputs()}
expected = session.run(None, inputs)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())
result = vm["main"](*map(tvm.runtime.tensor, inputs.values()))
for got, wanted in zip(result if expected[1:] else [result], expected):
    np.testing.assert_allclose(got.numpy(), wanted, rtol=1e-3, atol=1e-5)
"""
SIZE = """
import sys
import numpy as np, onnx

graph = onnx.load(sys.argv[1]).graph
sizes = [[size.dim_value for size in each.type.tensor_type.shape.dim] for each in graph.input]
sizes += [each.dims for each in graph.initializer]
print(f"{len(graph.node)} nodes, {sum(int(np.prod(each)) for each in sizes)} values")
"""
POLYGRAPHY = "import sys; from polygraphy.tools._main import main; sys.exit(main())"


def timed(words, folder, env=None):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    for _ in range(2):
        started, used = time.monotonic(), cpu()
        done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return time.monotonic() - started, cpu() - used


def main(folder):
    model = Path(sys.argv[1]).absolute() if sys.argv[1:] else folder / "model.onnx"
    if not sys.argv[1:]:
        beside_tvm(NETWORK, model)
    beside_tvm(PREPARE, model, folder / "prepared.onnx")
    (folder / "check.py").write_text(CHECK)
    peer = onnx_case("latest", "polygraphy", "onnx-graphsurgeon")
    python, env = peer.install.python, variables(peer)
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    words = ["debug", "reduce", "prepared.onnx", "-o", "theirs.onnx", "--check", python, "check.py"]
    times = {
        "theirs": timed([python, "-c", POLYGRAPHY, *words], folder, env),
        "ours": timed(
            [sys.executable, "-m", "tvmrepro", "reduce", model, "-o", "ours.onnx"], folder
        ),
    }
    for name, (wall, cpu) in times.items():
        size = beside_tvm(SIZE, folder / f"{name}.onnx").strip()
        print(f"{name:7} {wall:5.1f} s, {cpu:5.1f} s of CPU: {size}")
    print(f"ratio   {times['ours'][0] / times['theirs'][0]:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
