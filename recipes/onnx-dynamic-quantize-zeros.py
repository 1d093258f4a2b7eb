# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's DynamicQuantizeLinear turns zeros into 255"
# credit = "Found by tvmrepro hunt"
# expected = "A tensor of zeros has the scale 1, and is quantised to zeros."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "zeros were not quantised to zero"
# ///
"""The range is empty, so the frontend divides by a scale of zero."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[3] x) => (uint8[3] y) {
    y, scale, zero_point = DynamicQuantizeLinear (x)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.zeros(3, "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_array_equal(y, 0, err_msg="zeros were not quantised to zero")
