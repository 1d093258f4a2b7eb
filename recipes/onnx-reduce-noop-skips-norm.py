# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's ReduceL2 returns its input when it has no axes to reduce"
# credit = "Found by tvmrepro hunt"
# expected = "Only the sum is left out, so each value becomes its magnitude."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "a norm came out negative"
# ///
"""With noop_with_empty_axes, the frontend also leaves out the square and the root."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[3] x) => (float[3] y) {
    y = ReduceL2 <noop_with_empty_axes = 1> (x)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.array([-3, 0, 4], "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_allclose(y, abs(x), 1e-5, err_msg="a norm came out negative")
