# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's Range loses a size that comes from Shape"
# credit = "Found by tvmrepro hunt"
# expected = "Positions that are counted along an axis can be added to it."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.27.0.post1"]
# fixed = ["0.25.0", "0.26.0"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# pattern = "(?s)CodeGenVM cannot emit this Relax operator directly.*R\\.add\\("
# ///
"""Even a fixed length gets a new name at Range, and the sum then has no known shape."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[2,3] x) => (float[2,3] y) <int64 zero = {0}, int64 one = {1}> {
    sizes = Shape (x)
    length = Gather (sizes, one)
    steps = Range (zero, length, one)
    positions = Cast <to = 1> (steps)
    y = Add (x, positions)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.ones((2, 3), "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_array_equal(y, x + np.arange(3))
