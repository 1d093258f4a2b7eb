# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's Equal finds no match between a shape and a constant"
# credit = "Found by tvmrepro hunt"
# expected = "A size equals a constant of the same value."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "equal sizes were called different"
# ///
"""The two sides are compared as expressions, and not as numbers."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[2,3] x) => (bool[2] y) <int64[2] sizes = {2, 7}> {
    shape = Shape (x)
    y = Equal (shape, sizes)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.zeros((2, 3), "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_array_equal(y, [True, False], err_msg="equal sizes were called different")
